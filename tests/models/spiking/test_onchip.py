import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from oddspike import deploy, pipeline, read
from oddspike.deploy.lava.adapter import lava_can_run
from oddspike.deploy.timing import output_lag
from oddspike.detector import Detector
from oddspike.errors import OddspikeError, OddspikeWarning
from oddspike.metrics import auroc
from oddspike.model import FitOptions, TrainingData
from oddspike.models.spiking.encoding import Encoder, Encoding
from oddspike.models.spiking.onchip import crops, features, training
from oddspike.models.spiking.onchip.design import SnnSettings, designs
from oddspike.models.spiking.onchip.model import ALARM, Snn
from oddspike.models.spiking.onchip.module import SnnModule
from oddspike.models.spiking.onchip.sparse_conv import dense_conv, sparse_conv
from oddspike.models.spiking.synthetic import Distortion
from oddspike.models.training.loop import seeded
from oddspike.models.training.muon import orthogonalised
from oddspike.network import GradedLayer, Network
from oddspike.pipeline.backends import backend, chip
from oddspike.recording import make_events
from oddspike.spikes import Spikes

each_target = pytest.mark.parametrize("target", ["loihi2", "loihi1"])


def fitted(normal, target="loihi2", cores=None, effort=0.15, seed=0, **settings):
    size = normal[0].sensor_size
    options = FitOptions(seed, effort, None, settings, chip(target, cores))
    hot = np.zeros(size[1::-1], bool)
    return Detector.fit("snn", Snn, TrainingData(size, normal), hot, options, backend())


@pytest.fixture(scope="module")
def trained(boxes):
    normal = [boxes(seed, 55 + 2 * seed) for seed in range(6)]
    return cache(lambda target: fitted(normal, target).calibrated([boxes(7), boxes(8, 64)]))


def first_design(target, size=(45, 34), **settings):
    return next(designs(SnnSettings(**settings), chip(target, None), Encoding(*size, 8, 20_000)))


def cell_crops(frame, encoding):
    """What each cell sees of a frame, as a batch."""
    padded = np.pad(frame[:-1].transpose(1, 2, 0), ((10, 10), (10, 10), (0, 0)))
    cells = list(np.ndindex(encoding.cells))
    spikes = [np.argwhere(padded[8 * r : 8 * r + 28, 8 * c : 8 * c + 28]) for r, c in cells]
    offsets = np.cumsum([0, *map(len, spikes)])
    centres = 8 * np.array(cells)[:, ::-1] + 4
    return map(torch.from_numpy, (offsets, np.vstack(spikes).astype(np.int8), centres))


@each_target
@pytest.mark.parametrize("bits", [3, 8])
def test_the_integer_network_says_what_the_module_says_in_every_cell(target, bits):
    design = first_design(target, weight_bits=bits)
    with seeded(bits), torch.no_grad():
        module = SnnModule(design)
        module.heads.weight *= 6
        for layer in (module.patterns, module.mixing):
            layer.position.normal_(0, 0.1)
    encoding, rng = design.encoding, np.random.default_rng(0)
    frame = np.zeros(encoding.shape, np.uint8)
    frame[:-1, :34, :45] = rng.random((len(frame) - 1, 34, 45)) < 0.03
    offsets, spikes, centres = cell_crops(frame, encoding)
    with torch.no_grad():
        log_odds = module.log_odds(module.features(offsets, spikes, centres)[1], centres).numpy()
    layers, worth = features.feature_layers(module, design)
    engine = deploy.FastEngine(Network(encoding.shape, layers, ("heads",)))
    found = engine.run(Spikes.from_dense(frame[None]))["heads"].to_dense()[0]
    found = found.reshape(len(found), -1).T
    assert 0.1 < np.mean(found > 0) < 0.9
    for layer in layers:
        assert len(np.unique(layer.projections[0].weight)) < 2**bits
    if target == "loihi2":
        expected = np.maximum(log_odds - features._HINGE, 0)
        np.testing.assert_allclose(found * worth[-1], expected, atol=0.03 * expected.max())
    else:
        expected = np.hstack([log_odds > hinge for hinge in features._BINARY_HINGES])
        assert np.array_equal(found, expected)


def test_the_sparse_convolution_has_the_values_and_gradients_of_torchs():
    torch.manual_seed(0)
    frame = np.random.default_rng(0).random((7, 24, 32)) < 0.05
    offsets, spikes, _ = cell_crops(frame, Encoding(32, 24, 8, 20_000))
    weight, grad = torch.randn(19, 8, 8, 6, requires_grad=True), torch.randn(12, 6, 6, 19)
    found, expected = (conv(weight, offsets, spikes) for conv in (sparse_conv, dense_conv))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    grads = (torch.autograd.grad(sums, weight, grad)[0] for sums in (found, expected))
    torch.testing.assert_close(*grads, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("rate", "speed_px_s"), [(1, 60), (2, 120), (0.5, 30), (-1, -60)])
def test_crops_played_at_another_rate_look_like_recordings_at_that_speed(
    boxes, monkeypatch, rate, speed_px_s
):
    def age_slope(sampler):
        """How age changes along x, among the ON spikes of the anomalous crops."""
        batch, slopes = sampler.draw(np.random.default_rng(0), 400), []
        for spikes in np.split(batch.spikes.astype(float), batch.offsets[1:-1])[200:]:
            _, x, channel = spikes[spikes[:, 2] % 2 == 1].T
            slopes += [np.polyfit(x, channel // 2, 1)[0]] if len(set(x)) > 1 else []
        return np.median(slopes)

    monkeypatch.setattr(crops, "slight", lambda *_: Distortion())
    monkeypatch.setattr(
        crops, "_DRAWS", dict.fromkeys(crops.KINDS, lambda _: Distortion(rate=rate))
    )
    sampler = crops.CropSampler([boxes(0)], first_design("loihi2", (56, 40)).encoding, 0)
    half_bins_per_px = 1e6 / speed_px_s / 10_000
    assert age_slope(sampler) == pytest.approx(-half_bins_per_px, rel=0.15)


def test_a_muon_step_keeps_the_singular_vectors_and_evens_out_their_values():
    torch.manual_seed(0)
    matrix = torch.randn(40, 12) * torch.linspace(0.3, 3, 12)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    found = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(found, found.diag().diag(), atol=1e-4, rtol=0)
    assert 0.6 < found.diag().min() <= found.diag().max() < 1.25


@each_target
def test_the_alarm_is_a_spike_of_the_chip_at_the_calibrated_threshold(trained, boxes, target):
    recording = boxes(3, -70, noise_hz=1)
    scores = trained(target).score(recording).score
    for threshold in (*np.quantile(scores[5:], [0.3, 0.8], method="lower"), scores.max() - 0.01):
        threshold = min(threshold, 63.9)  # the most that binary neurons tell
        levels = replace(trained(target).calibration, threshold=threshold, release=threshold)
        model = replace(trained(target), calibration=levels).model
        fired = deploy.FastEngine(model.network).run(model.encode(recording))[ALARM].to_dense()
        assert np.array_equal(fired.reshape(len(scores), -1).any(axis=1), scores > threshold)
    assert trained(target).score(recording).alarm.any()
    silenced = replace(trained(target))
    silenced.model.network.layers[-1].vth[:] = 2**16
    assert not silenced.score(recording).alarm.any()


def test_full_evidence_raises_the_alarm_where_the_threshold_is_out_of_reach(trained):
    model = trained("loihi1").model.with_threshold(1000.0)
    *_, evidence, alarm = model.network.layers
    assert 2 * (evidence.shape[0] - 1) < alarm.vth[0] < 2 * evidence.shape[0]


@each_target
@pytest.mark.parametrize("engine", ["torch", "onnx", "lava"])
def test_every_engine_gives_the_same_scores_and_alarms(trained, boxes, target, engine):
    if engine == "lava" and not lava_can_run():
        pytest.skip("Lava is not installed")
    recording = boxes(3, -70, duration_s=0.5)
    expected = trained(target).score(recording)
    found = replace(trained(target), backend=backend(engine)).score(recording)
    assert expected.alarm.any()
    assert np.array_equal(found.maps, expected.maps) and np.array_equal(found.alarm, expected.alarm)


@pytest.mark.skipif(not lava_can_run(), reason="Lava is not installed")
def test_the_graph_for_hardware_with_its_convolutions_gives_the_same_messages(trained, boxes):
    model = trained("loihi2").model
    inputs = model.encode(boxes(3, -70, duration_s=0.3))
    expected = deploy.FastEngine(model.network).run(inputs)
    found = deploy.run_to_end(deploy.LavaEngine(model.network, unroll_convolutions=False), inputs)
    for name, spikes in expected.items():
        assert len(spikes.index) and np.array_equal(found[name].to_dense(), spikes.to_dense())


@each_target
def test_reversed_motion_and_a_scene_that_stops_raise_the_alarm(trained, boxes, target):
    normal, reversed_ = (trained(target).score(boxes(20, v)).score[5:] for v in (60, -60))
    assert reversed_.min() > normal.max()
    recording = boxes(40, duration_s=3)
    stopped = replace(recording, events=recording.events[recording.events["t"] < 2_000_000])
    alarm = trained(target).score(stopped).alarm
    assert not alarm[:40].any() and alarm[47:].all()


def test_a_burst_of_noise_counts_for_less_than_an_anomaly(trained, boxes):
    recording, rng = boxes(41), np.random.default_rng(0)
    x, y, t_us = rng.integers((0, 14, 1_000_000), (56, 26, 1_500_000), (400, 3)).T
    events = np.concatenate([recording.events, make_events(x, y, t_us, 0)])
    noisy = replace(recording, events=events[np.argsort(events["t"], kind="stable")])
    score = trained("loihi2").score
    assert score(noisy).score.max() < score(boxes(41, -60)).score[5:].min() / 2


def test_the_novelty_neuron_alone_notices_what_is_new(boxes):
    detector = fitted([boxes(seed, 55 + 2 * seed) for seed in range(6)], without="distortions")
    normal, new = (detector.score(boxes(20, side=side)).score[5:] for side in (8, 15))
    assert auroc(np.repeat([False, True], len(new)), np.concatenate([normal, new])) > 0.8


@pytest.mark.parametrize(
    ("target", "cores", "size", "most"),
    [
        ("loihi2", None, (128, 128), 16),
        ("loihi2", None, (1280, 720), 16),
        ("loihi2", 9, (128, 128), 9),
        ("loihi2", 16, (346, 260), 16),
        ("loihi1", None, (128, 128), 128),
        ("loihi1", 40, (128, 128), 40),
    ],
)
@pytest.mark.filterwarnings("ignore:to fit")
def test_the_network_fits_its_cores_and_answers_within_a_frame(boxes, target, cores, size, most):
    model = fitted([boxes(0, size=size)], target, cores, effort=0.001).model
    placed = deploy.fit(model.network, target)
    assert placed.fits and most / 2 < placed.cores <= most
    assert output_lag(model.network) <= model.flush_steps
    graded = any(isinstance(layer, GradedLayer) for layer in model.network.layers)
    assert graded == (target == "loihi2")


def test_shrinking_is_told_and_too_few_cores_are_refused():
    scene, options = Encoding(128, 128, 8, 25_000), FitOptions(chip=chip("loihi2", 10))
    with pytest.warns(OddspikeWarning, match="to fit 10 cores of loihi2"):
        training._largest_design(SnnSettings(), options, scene)
    with pytest.raises(OddspikeError, match="more --cores"):
        training._largest_design(SnnSettings(), FitOptions(chip=chip("loihi2", 3)), scene)


def test_width_and_time_step_are_settings(boxes):
    detector = fitted([boxes(0)], effort=0.001, width=0.5, time_step_ms=25)
    assert [layer.shape[0] for layer in detector.model.network.layers[:3]] == [7, 31, 31]
    assert detector.model.step_us * (1 + detector.model.flush_steps) == 25_000
    assert len(detector.score(boxes(1))) == 40


def test_a_fast_scene_gets_frames_that_miss_no_onset(boxes):
    recording = boxes(0, 600, duration_s=1)
    encoding = fitted([recording], effort=0.001).model.encoding
    assert encoding.frames_per_window > 1
    assert encoding.frames_per_window * encoding.memory_us >= 50_000
    assert Encoder(encoding)(recording.events, 0, 20).n_steps == 20 * encoding.steps_per_window


@pytest.mark.parametrize("setting", [{"patterns": 8}, {"without": "contour"}])
def test_a_setting_of_the_hybrid_names_that_model(boxes, setting):
    with pytest.raises(OddspikeError, match="--model snn-hybrid"):
        fitted([boxes(0)], **setting)


def test_a_seed_fixes_the_network(boxes):
    first, again, other = (fitted([boxes(0)], effort=0.005, seed=s).model for s in (1, 1, 2))
    first, again, other = (m.network.layers[1].projections[0].weight for m in (first, again, other))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_the_default_detector_is_accurate_on_a_small_simulated_scene(tmp_path):
    sizes = ["camera.width=64", "camera.height=64", "dataset.train_s=24", "dataset.clip_s=3"]
    counts = ["dataset.clips_per_kind=1", "dataset.normal_clips=4"]
    pipeline.simulate("conveyor", tmp_path / "data", overrides=sizes + counts, workers=1)
    pipeline.train(tmp_path / "data", tmp_path / "model", effort=0.4)
    assert pipeline.evaluate(tmp_path / "model", tmp_path / "data")["auroc"] > 0.93


def test_ten_seconds_of_a_real_camera_teach_it_what_is_new(real_recordings, tmp_path):
    (tmp_path / "data/train").mkdir(parents=True)
    for name in ("wave_a1.aedat4", "wave_a2.aedat4"):
        shutil.copy(real_recordings / "waving" / name, tmp_path / "data/train")
    pipeline.train(tmp_path / "data", tmp_path / "model")
    usual, new = (
        pipeline.load(tmp_path / "model").score(read(real_recordings / name)).alarm
        for name in ("waving/wave_a3.aedat4", "people/standing_up.aedat")
    )
    assert usual.mean() < 0.05 and new.mean() > 0.8
