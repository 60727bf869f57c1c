"""NIR and ONNX, against their own libraries and against snnTorch."""

from dataclasses import replace

import nir
import numpy as np
import onnx
import pytest
import snntorch as snn
import torch
from onnx.reference import ReferenceEvaluator
from snntorch.export_nir import export_to_nir
from torch import nn

from oddspike.deploy import FastEngine, compile_module, convert, from_nir, to_nir, to_onnx
from oddspike.deploy.engines.onnx_engine import open_session
from oddspike.deploy.profiling.dense_twin import dense_twin
from oddspike.errors import OddspikeError
from oddspike.network import Layer
from oddspike.registers import column
from oddspike.spikes import Spikes


def test_nir_round_trips_through_a_file(random_case, by_the_book, tmp_path):
    for seed in range(60):
        network, inputs, _ = random_case(seed)
        if not all(isinstance(layer, Layer) for layer in network.layers):
            continue
        unshifted = (
            replace(a, projections=tuple(replace(p, shift=0) for p in a.projections))
            for a in network.layers
        )
        network = replace(network, layers=tuple(unshifted))
        spikes, _, _ = by_the_book(network, inputs)
        nir.write(tmp_path / "a.nir", to_nir(network, 12_500))
        read = from_nir(tmp_path / "a.nir")
        assert set(read.outputs) == set(network.outputs)
        for name, found in FastEngine(read).run(inputs).items():
            assert np.array_equal(found.to_dense(), spikes[name]), seed
        for layer in network.layers:
            (twin,) = (other for other in read.layers if other.name == layer.name)
            for field in ("du", "dv", "vth", "bias"):
                assert np.all(column(twin, field) == column(layer, field)), (seed, field)


def leaky(*shape):
    constants = torch.full(shape, 0.8), torch.full(shape, 0.5)
    return snn.Leaky(*constants, init_hidden=True, reset_mechanism="zero")


def test_snntorchs_own_nir_export_imports_and_ours_passes_nirs_checks(tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(
        *(nn.Conv2d(2, 4, 3), leaky(4, 6, 6), nn.AvgPool2d(2), nn.Flatten()),
        *(nn.Linear(36, 20), leaky(20)),
    )
    sample = (torch.rand(200, 1, 2, 8, 8) < 0.4).float()
    nir.write(tmp_path / "theirs.nir", export_to_nir(module, sample[0], ignore_dims=[0]))
    with pytest.raises(OddspikeError, match="Give step_us"):
        from_nir(tmp_path / "theirs.nir")
    network = from_nir(tmp_path / "theirs.nir", step_us=100)
    for part in module:
        getattr(part, "reset_mem", list)()
    expected = sum(module(x) for x in sample).detach().numpy().ravel()
    (found,) = FastEngine(network).run(Spikes.from_dense(sample[:, 0].numpy())).values()
    assert np.abs(found.to_dense().sum(0).ravel() - expected).sum() < 0.05 * expected.sum()
    nir.write(tmp_path / "ours.nir", to_nir(network, 100))
    assert nir.read(tmp_path / "ours.nir").check_types()


def test_a_converted_network_round_trips_with_its_resets_and_biases(tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(8, 20), snn.Leaky(0.9, 0.5, init_hidden=True))
    sample = (torch.rand(50, 1, 8) < 0.4).float()
    network, inputs = (
        convert(module, sample),
        Spikes.from_dense(sample[:, 0, :, None, None].numpy()),
    )
    nir.write(tmp_path / "a.nir", to_nir(network, 1000))
    ours, read = (FastEngine(n).run(inputs)["1"] for n in (network, from_nir(tmp_path / "a.nir")))
    assert len(ours.index) and np.array_equal(ours.to_dense(), read.to_dense())


def lif(n, **changes):
    constants = {"tau": 2e-3, "r": 2.0, "v_leak": 0.0, "v_threshold": 0.5} | changes
    return nir.LIF(**{key: np.full(n, value) for key, value in constants.items()})


def test_a_recurrent_subgraph_takes_one_step_around_its_loop():
    inner = nir.NIRGraph(
        {
            "in": nir.Input([2]),
            "lif": lif(2),
            "w": nir.Linear(np.eye(2)[::-1]),
            "out": nir.Output([2]),
        },
        [("in", "lif"), ("lif", "w"), ("w", "lif"), ("lif", "out")],
    )
    graph = nir.NIRGraph(
        {"in": nir.Input([2]), "ring": inner, "out": nir.Output([2])},
        [("in", "ring"), ("ring", "out")],
    )
    kick = np.zeros((4, 2, 1, 1))
    kick[0, 0] = 1
    (found,) = FastEngine(from_nir(graph, 1000)).run(Spikes.from_dense(kick)).values()
    assert found.index.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (nir.LI(np.ones(2), np.ones(2), np.zeros(2)), "'li'.*no LI node"),
        (nir.Linear(np.ones((2, 2))), "only spikes leave"),
        (lif(2, v_reset=0.1), "'lif_1'.*resets to zero"),
        (lif(2, tau=1e-5), "'lif_1'.*shorter than a step"),
    ],
)
def test_nir_that_the_chip_cannot_run_is_refused_by_name(last, message):
    with pytest.raises(OddspikeError, match=message):
        from_nir(nir.NIRGraph.from_list(lif(2), last), 1000)


def test_nir_whose_shapes_disagree_is_refused():
    with pytest.raises(OddspikeError, match="do not fit together"):
        graph = nir.NIRGraph.from_list(lif(2), nir.Scale(np.ones(5)), lif(2), type_check=False)
        from_nir(graph, 1000)


def test_a_file_that_is_not_nir_is_refused(tmp_path):
    (tmp_path / "a.nir").write_text("not HDF5")
    with pytest.raises(OddspikeError, match=r"cannot read .*a\.nir"):
        from_nir(tmp_path / "a.nir")


@pytest.mark.parametrize("seed", [1, 5, 6])
def test_the_onnx_step_is_valid_and_runs_outside_onnxruntime(seed, random_case):
    network, inputs, (spikes, _, _) = random_case(seed)
    model = to_onnx(network)
    onnx.checker.check_model(model, full_check=True)
    state = {
        slot.name: np.zeros(
            [dim.dim_value for dim in slot.type.tensor_type.shape.dim],
            onnx.helper.tensor_dtype_to_np_dtype(slot.type.tensor_type.elem_type),
        )
        for slot in model.graph.input[1:]
    }
    reference = ReferenceEvaluator(model)
    for step, image in enumerate(inputs.to_dense()[:10].astype(np.float32)):
        results = reference.run(None, {"input": image[None], **state})
        named = dict(zip(reference.output_names, results, strict=True))
        state = {name: named[f"next/{name}"] for name in state}
        assert all(np.array_equal(named[name][0], spikes[name][step]) for name in network.outputs)


@pytest.mark.parametrize("int8", [False, True])
def test_the_dense_twin_has_the_networks_weights_and_shapes(int8, random_case):
    for seed in range(15):
        network, _, _ = random_case(seed)
        model = dense_twin(network, int8)
        sizes = [np.prod(c.dims) for c in model.graph.initializer if len(c.dims) > 1]
        assert sum(sizes) == sum(p.weight.size for a in network.layers for p in a.projections)
        session = open_session(model)
        found = session.run(None, {x.name: np.ones(x.shape, "f") for x in session.get_inputs()})
        assert [x.shape[1:] for x in found] == [layer.shape for layer in network.layers]


def test_a_compiled_module_matches_and_is_exported_once():
    class Pair(nn.Conv2d):
        def forward(self, unused, x):
            return super().forward(x).relu(), x.mean()

    module, examples = Pair(2, 3, 3).eval(), [np.zeros(1, "f"), np.zeros((1, 2, 5, 5), "f")]
    x = torch.randn(1, 2, 5, 5)
    found = compile_module(module, examples)(examples[0], x.numpy())
    for ours, theirs in zip(found, module(None, x), strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)
    assert compile_module(module, examples) is compile_module(module, examples)
