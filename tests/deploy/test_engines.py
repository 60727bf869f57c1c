"""Every engine against the neuron's equations."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from oddspike import deploy
from oddspike.errors import OddspikeError
from oddspike.network import INPUT, Conv, Layer, Network
from oddspike.spikes import Spikes

IN_PROCESS = ["FastEngine", "TorchEngine", "OnnxEngine"]


@pytest.mark.parametrize("engine_name", IN_PROCESS)
def test_random_networks_give_the_spikes_and_counts_of_the_equations(
    engine_name, random_case, run_in_chunks
):
    for seed in range(150 if engine_name == "FastEngine" else 30):
        network, inputs, (spikes, _, synaptic) = random_case(seed)
        engine = getattr(deploy, engine_name)(network)
        found = run_in_chunks(engine, inputs)
        for layer, ops in zip(network.layers, engine.ops(), strict=True):
            expected = spikes[layer.name]
            assert np.array_equal(found[layer.name].index, Spikes.from_dense(expected).index), seed
            assert np.array_equal(found[layer.name].to_dense(), expected), seed
            assert ops.accumulates + ops.multiply_accumulates == synaptic[layer.name], seed
            assert (found[layer.name].values is None) == isinstance(layer, Layer)
            assert ops.spikes == np.count_nonzero(expected)
            assert ops.neuron_updates == expected.size
            assert ops.active_sites == expected.any(axis=1).sum()


def test_fast_engine_gives_the_voltages_of_the_equations(random_case):
    for seed in range(60):
        network, inputs, (_, voltages, _) = random_case(seed)
        engine = deploy.FastEngine(network, keep_voltages=True)
        for step in range(inputs.n_steps):
            engine.run(inputs.steps(step, step + 1))
            for name, found in engine.voltages().items():
                assert np.array_equal(found, voltages[name][step]), (seed, name, step)


def _relay(**changes):
    one = np.ones(1, np.int64)
    conv = Conv(INPUT, np.full((1, 1, 1, 1), 2))
    layer = Layer("a", (1, 3, 3), (conv,), 4095 * one, 4095 * one, one, 0 * one)
    if "conv" in changes:
        changes["projections"] = (replace(conv, **changes.pop("conv")),)
    return Network((1, 3, 3), (replace(layer, **changes),), ("a",))


def test_a_weight_that_is_changed_in_place_reaches_the_next_engine():
    network, inputs = _relay(), Spikes.from_dense(np.ones((1, 1, 3, 3)))
    assert len(deploy.FastEngine(network).run(inputs)["a"].index) == 9
    network.layers[0].projections[0].weight[:] = 0
    assert len(deploy.FastEngine(network).run(inputs)["a"].index) == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"conv": {"weight": np.full((1, 1, 1, 1), 3)}}, "must be even"),
        ({"conv": {"weight": np.full((1, 1, 1, 1), 256)}}, "from -256 to 254"),
        ({"conv": {"weight": np.full((1, 1, 1, 1), 2.0)}}, "must be integers"),
        ({"conv": {"stride": (2, 2)}}, "do not lead from"),
        ({"conv": {"source": "a"}}, "delay from 'a' must lie between 1"),
        ({"conv": {"source": "b"}}, "'b' is not a layer"),
        ({"vth": np.array([2**17])}, "vth must lie between"),
        ({"du": np.array([4096])}, "du must lie between"),
        ({"dv": np.array([4096])}, "dv must lie between 0 and 4095"),
        ({"conv": {"shift": 25}}, "shift from 'input' must be"),
        ({"bias": np.zeros((1, 3, 2), int)}, "bias must hold one integer for each"),
        ({"bias": np.array([4097])}, "power of two"),
    ],
)
def test_what_the_chip_cannot_hold_is_refused(changes, message):
    with pytest.raises(OddspikeError, match=f"layer 'a'.*{message}"):
        deploy.FastEngine(_relay(**changes))


@pytest.mark.parametrize("engine_name", IN_PROCESS)
@pytest.mark.parametrize(
    ("shape", "index"), [((1, 3, 3), 9), ((1, 3, 3), -1), ((1, 4, 3), 0)], ids=str
)
def test_input_outside_the_network_is_refused(engine_name, shape, index):
    engine = getattr(deploy, engine_name)(_relay())
    with pytest.raises(OddspikeError, match="shape"):
        engine.run(Spikes(shape, np.array([0, 1]), np.array([index], np.int32)))


def test_fast_engine_loads_no_heavy_library():
    code = (
        "import sys; from oddspike.pipeline.backends import backend; backend('fast');"
        "from oddspike.deploy import FastEngine;"
        "assert not {'torch', 'lava', 'tonic', 'dask', 'onnx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
