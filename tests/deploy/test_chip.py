"""Chip fit and energy, against counts of every synapse and against sums done by hand."""

from dataclasses import replace

import numpy as np
import pytest

from oddspike.deploy import FastEngine, Target, arithmetic_energy_uj, estimate, fit, load_target
from oddspike.deploy.chip.activity import measure_activity
from oddspike.deploy.rules import shapes
from oddspike.deploy.synapses import synapse_matrix
from oddspike.errors import OddspikeError
from oddspike.network import INPUT, Conv, Dense, GradedLayer, Layer, Network
from oddspike.ops import LayerOps
from oddspike.spikes import Spikes

SMALL = Target(
    name="small", cores=9, neurons_per_core=40, memory_bytes_per_core=9000, axons_in_per_core=900
)


def one_layer(shape, projection, input_shape, vth=1, **options):
    du, dv, vth, bias = (np.broadcast_to(n, shape[0]) for n in (4095, 4095, vth, 0))
    return Network(
        input_shape, (Layer("a", shape, (projection,), du, dv, vth, bias),), ("a",), **options
    )


def copying(channels, side, delay=0, **options):
    conv = Conv(INPUT, np.full((channels, 1, 1, 1), 2), delay=delay)
    return one_layer((channels, side, side), conv, (1, side, side), **options)


def rectifying(weight, shape, bias=0, delay=0, **options):
    conv = Conv(INPUT, weight, padding=(weight.shape[2] // 2,) * 2, delay=delay)
    layer = GradedLayer("a", shape, (conv,), np.asarray(bias))
    return Network((weight.shape[1], *shape[1:]), (layer,), ("a",), **options)


def test_no_core_holds_more_than_is_reported(random_case):
    for seed in range(40):
        network, _, _ = random_case(seed)
        for at in fit(network, SMALL).placements:
            core, axons = at.core_of_neuron(), 0
            assert len(set(core)) == at.cores
            assert np.bincount(core).max() == round(at.load["neurons"] * 40) <= 40
            for p in at.layer.projections:
                source = shapes(network)[p.source]
                matrix = synapse_matrix(p, source, at.layer.shape).tocoo()
                reached = np.zeros((at.cores, matrix.shape[1]), bool)
                reached[core[matrix.row], matrix.col] = True
                assert np.all(reached.sum(axis=0) <= at.messages(p, source))
                axons = axons + reached.sum(axis=1)
            assert np.max(axons) <= round(at.load["axons_in"] * 900)


def test_a_layer_that_is_limited_by_neurons_fills_its_cores():
    network = copying(48, 128)
    assert (fit(network, "loihi2").cores, fit(network, "loihi2").fits) == (256, False)
    placed = fit(network, "LOIHI1")
    assert (placed.cores, placed.chips, placed.fits) == (768, 6, False)
    assert "free 640 cores. Layer 'a' takes 768, limited by neurons" in placed.advice()[0]
    assert placed.summary()["resources"][1] == {
        "name": "neurons",
        "used": 786432,
        "available": 131072,
    }


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (one_layer((2, 1, 1), Dense(INPUT, np.full((2, 5000), 2)), (5000, 1, 1)), "axons in"),
        (copying(1, 2, delay=63), "delay of 63 steps"),
        (copying(1, 2, graded_input=True), "graded"),
        (rectifying(np.full((1, 1, 1, 1), 2), (1, 2, 2)), "`oddspike train --target loihi1`"),
        (one_layer((1, 1, 1), Dense(INPUT, np.full((1, 128), -256)), (128, 1, 1)), "accumulator"),
    ],
)
def test_what_no_number_of_cores_would_mend_does_not_fit(network, message):
    placed = fit(network, "loihi1")
    assert not placed.fits and message in placed.advice()[0]


def test_loihi_2_holds_4095_neurons_on_a_core():
    dense = (
        one_layer((n, 1, 1), Dense(INPUT, np.full((n, 1), 2)), (1, 1, 1)) for n in (4095, 4096)
    )
    assert [fit(network).cores for network in dense] == [1, 2]


def test_a_kernel_is_shared_only_without_a_delay():
    weight = np.full((8, 10, 3, 3), 2)
    shared, unrolled = (fit(rectifying(weight, (8, 16, 16), delay=d)) for d in (0, 1))
    assert shared.cores == 1
    assert shared.placements[0].load["synapse_memory_bytes"] == 720 / 96_000
    # 2,048 neurons of 90 synapses take 442 kB, which halving brings under 96 kB with 8 cores.
    assert (unrolled.cores, unrolled.placements[0].limited_by) == (8, "synapse_memory_bytes")


def test_sums_of_graded_spikes_are_checked_on_the_input():
    network = rectifying(np.full((1, 2, 1, 1), 128), (1, 1, 1), graded_input=True)
    for value, fits in ((2**15 - 1, True), (2**15, False)):
        inputs = Spikes.from_dense(np.full((1, 2, 1, 1), value), graded=True)
        assert fit(network, "loihi2", inputs).fits == fits


def test_a_bias_for_each_neuron_needs_no_core_but_keeps_its_neurons_active():
    plain, bias = copying(2, 4), np.zeros((2, 4, 4), int)
    bias[0, :3, 0] = -64
    biased = replace(plain, layers=(replace(plain.layers[0], bias=bias),))
    work = measure_activity(biased, fit(biased), Spikes.from_dense(np.zeros((2, 1, 4, 4))))
    assert work["active_neuron"].tolist() == [[3], [3]]


def test_the_estimate_counts_every_step_of_a_window():
    image = np.zeros((8 * 48, 1, 4, 4))
    image[::8, 0, 0, :3] = 1  # 6 synaptic operations in the first of each 8 steps
    found = estimate(
        rectifying(np.full((2, 1, 1, 1), 2), (2, 4, 4)), Spikes.from_dense(image), 6250, "loihi2"
    )
    assert found["energy_parts"][0]["uj_per_50ms"]["value"] == pytest.approx(6 * 24e-6)
    assert "priced as a binary one" in found["note"] and "--target" not in found["note"]


def test_neurons_that_differ_need_more_cores():
    assert fit(copying(32, 2)).cores == 1
    assert fit(copying(32, 2, vth=np.arange(32))).cores == 4


def test_activity_adds_up_to_the_engines_counts(random_case):
    for seed in range(6):
        network, inputs, _ = random_case(seed)
        inputs = inputs.steps(0, 12)
        work, engine = measure_activity(network, fit(network, SMALL), inputs), FastEngine(network)
        engine.run(inputs)
        ops = engine.ops()
        synaptic = sum(a.accumulates + a.multiply_accumulates for a in ops)
        assert (work["conv_synapse"] + work["dense_synapse"]).sum() == pytest.approx(synaptic)
        assert work["spike"].sum() == sum(a.spikes for a in ops)
        assert (work["idle_neuron"] + work["active_neuron"]).sum() == sum(
            a.neuron_updates for a in ops
        )


def test_energy_and_time_by_hand():
    image = np.zeros((10, 1, 4, 4))
    image[:, 0, 0, :3] = 1  # 3 messages, 6 synapses and 6 spikes a step, and 26 idle neurons
    found = estimate(copying(2, 4), Spikes.from_dense(image), 25_000, "loihi2", host_ms=0.1)
    parts = {part["name"]: part["uj_per_50ms"] for part in found["energy_parts"]}
    assert parts["synapses"] == pytest.approx(
        {"low": 12 * 23.6e-6, "value": 12 * 24e-6, "high": 12 * 33.6e-6}
    )
    assert parts["neurons"]["value"] == pytest.approx(2e-6 * (26 * 51.2 + 6 * 72.8))
    assert parts["spikes"]["value"] == pytest.approx(2e-6 * (6 * 69.3 + 3 * 111))
    assert parts["static"] == pytest.approx({"low": 5200 / 128, "value": 5200, "high": 5200})
    assert parts["host"]["value"] == pytest.approx(500)
    assert found["power_mw"]["value"] == pytest.approx(114, abs=0.01)
    assert found["step_time_us"]["value"] == pytest.approx(1.8 + (26 * 6 + 6 * 39.7) / 1e3)
    assert found["chip"] == "loihi1" and "for loihi2" in found["note"]


def test_arithmetic_energy():
    work = [
        LayerOps("a", accumulates=1e6, neuron_updates=1e6),
        LayerOps("b", multiply_accumulates=1e6),
    ]
    assert arithmetic_energy_uj(work) == pytest.approx({"fp32": 6.4, "int8": 0.29})


def test_a_target_from_a_file(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('extends = "loihi1"\ncores = 1000\n', "utf-8-sig")
    assert fit(copying(48, 128), path).fits
    assert load_target(path).name == "mine" and load_target(path).costs


def test_a_target_file_without_the_optional_keys_stores_only_non_zero_weights(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text("cores = 9\nneurons_per_core = 600\nmemory_bytes_per_core = 60\n")
    placed = fit(rectifying(np.eye(3, dtype=int)[None, None] * 2, (1, 40, 45)), path)
    assert (placed.cores, placed.placements[0].load["memory_bytes"]) == (3, 9 / 60)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cores = 4", "neurons_per_core: field required"),
        ('extends = "loihi2"\ncores = 0', "cores: input should be greater than 0"),
        ('extends = "loihi2"\ncore = 3', "core: extra inputs"),
        ('extends = "loihi2"\n[[costs]]\nsource = "x"', "costs.0.conv_synapse"),
        ('extends = "loihi3"', "Did you mean"),
        ("cores = ", "not valid TOML"),
    ],
)
def test_a_bad_target_file_is_named(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(OddspikeError, match=f"mine.toml.*{message}"):
        load_target(tmp_path / "mine.toml")
