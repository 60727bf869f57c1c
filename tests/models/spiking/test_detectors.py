from dataclasses import replace

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info

from oddspike.detector import Detector
from oddspike.errors import OddspikeError
from oddspike.metrics import auroc
from oddspike.model import FitOptions, TrainingData
from oddspike.models.registry import find_model
from oddspike.models.spiking.encoding import Encoding
from oddspike.models.spiking.hybrid import training as hybrid_training
from oddspike.models.spiking.layers import TrainedLayer, to_network
from oddspike.pipeline.backends import backend
from oddspike.recording import Interval, Truth, make_events
from oddspike.scores import Scores
from oddspike.spikes import Spikes

NAMES = ["snn", "snn-hybrid", "snn-predictive", "snn-supervised"]


def fitted(name, normal, labelled=(), seed=0):
    data, hot = TrainingData(normal[0].sensor_size, normal, labelled), np.zeros((40, 56), bool)
    options = FitOptions(seed, effort=0.15 if name == "snn" else 0.05)
    return Detector.fit(name, find_model(name), data, hot, options, backend("fast"))


@pytest.fixture(scope="module")
def detectors(boxes):
    normal = [boxes(seed, 55 + 2 * seed) for seed in range(6)]
    labelled = [replace(boxes(9, -60), truth=Truth((Interval(0, 2_000_000, "reverse"),)))]
    return {
        name: fitted(name, normal, labelled).calibrated([boxes(7), boxes(8, 64)]) for name in NAMES
    }


@pytest.fixture(params=NAMES)
def detector(request, detectors):
    return detectors[request.param]


@pytest.mark.parametrize("speed_px_s", [-60, 150])
def test_odd_motion_outscores_normal_motion(detector, boxes, speed_px_s):
    normal, odd = (detector.score(boxes(20, speed)).score[5:] for speed in (60, speed_px_s))
    assert auroc(np.repeat([False, True], len(odd)), np.concatenate([normal, odd])) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_chunks_clock_and_later_events_change_no_score(detector, boxes, seed):
    rng, recording = np.random.default_rng(seed), boxes(seed, -70, noise_hz=1)
    expected = detector.score(recording)
    events, start_us = recording.events[recording.events["t"] < 1_500_000], 1_700_000_000_012_345
    events["t"] += start_us
    with detector.stream(start_us) as stream:
        chunks = np.split(events, np.sort(rng.integers(0, len(events), 25)))
        found = Scores.join(list(stream.follow(chunks)))
    assert np.array_equal(found.score, expected.score[:30])
    assert np.array_equal(found.maps, expected.maps[:30])


def test_a_saved_detector_gives_the_same_scores(detector, boxes, tmp_path):
    detector.save(tmp_path / "model")
    opened = Detector.open(tmp_path / "model", find_model, backend("fast"))
    assert np.array_equal(opened.score(boxes(0, 90)).score, detector.score(boxes(0, 90)).score)


def test_the_map_points_at_the_odd_object(detectors, boxes):
    normal, odd = boxes(30), boxes(31, -60)
    events = np.concatenate(
        [normal.events[normal.events["y"] < 20], odd.events[odd.events["y"] > 20]]
    )
    scores = detectors["snn-hybrid"].score(replace(normal, events=events[np.argsort(events["t"])]))
    assert (scores.place_px[5:, 1] > 20).all()


def test_a_scene_that_stops_raises_the_alarm(detectors, boxes):
    recording = boxes(40, duration_s=3)
    stopped = replace(recording, events=recording.events[recording.events["t"] < 2_000_000])
    alarm = detectors["snn-hybrid"].score(stopped).alarm
    assert not alarm[:40].any()
    assert alarm[47:].all()


def test_a_slow_scene_is_interlaced_in_training_streaming_and_storage(detectors, boxes, tmp_path):
    normal = [boxes(seed, 18 + seed, duration_s=4) for seed in range(4)]
    fitted("snn-hybrid", normal).calibrated([boxes(7, 20)]).save(tmp_path / "model")
    detector = Detector.open(tmp_path / "model", find_model, backend("fast"))
    assert (detector.model.step_us, detectors["snn-hybrid"].model.step_us) == (12_500, 25_000)
    usual, odd = detector.score(boxes(8, 20)).score, detector.score(boxes(8, -20)).score
    assert odd[10:].min() > usual[10:].max()
    with replace(detector, backend=backend("torch")).stream(0) as stream:
        parts = stream.follow(np.array_split(boxes(8, 20).events, 17), 2_000_000)
        assert np.array_equal(Scores.join(list(parts)).score, usual)


def test_the_patterns_are_learned_on_one_thread_and_the_rest_are_given_back(boxes, monkeypatch):
    threads, learn, usual = [], hybrid_training.learn_contrast, torch.get_num_threads()

    def watched(*arguments):
        threads.extend([torch.get_num_threads(), *(p["num_threads"] for p in threadpool_info())])
        return learn(*arguments)

    monkeypatch.setattr(hybrid_training, "learn_contrast", watched)
    torch.set_num_threads(2)
    try:
        fitted("snn-hybrid", [boxes(0)])
        assert (set(threads), torch.get_num_threads()) == ({1}, 2)
    finally:
        torch.set_num_threads(usual)


def test_a_seed_fixes_the_model(boxes):
    first, again, other = (fitted("snn-hybrid", [boxes(0)], seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.score(boxes(1)).score, again.score(boxes(1)).score)
    assert not np.array_equal(first.score(boxes(1)).score, other.score(boxes(1)).score)


@pytest.mark.parametrize("name", NAMES[:3])
def test_a_scene_without_edges_is_refused(boxes, name):
    with pytest.raises(OddspikeError, match="no moving edges"):
        fitted(name, [replace(boxes(0), events=make_events([3, 30], [3, 30], [5, 900_000], 1))])


def test_the_supervised_control_needs_labels(boxes):
    with pytest.raises(OddspikeError, match="val/"):
        fitted("snn-supervised", [boxes(0)])


def test_a_trained_layer_spikes_on_the_chip_as_it_did_in_training():
    torch.manual_seed(0)
    encoding, fast = Encoding(16, 12, 8, 25_000), backend("fast")
    layer, ages = TrainedLayer(8, 16, 4, beta=0.5, gain=4), torch.rand(6, *encoding.shape) < 0.1
    trained = layer(ages.float().movedim(1, 3)[:, None])[:, 0].movedim(3, 1).detach().numpy()
    network = to_network({"layer": layer.for_chip()}, encoding, fast)
    (integer,) = fast.engine(network).run(Spikes.from_dense(ages.numpy())).values()
    assert trained.mean() > 0.05
    assert np.array_equal(integer.to_dense(), trained)
