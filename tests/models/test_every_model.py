"""What every model without spikes must do."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from oddspike.detector import Detector
from oddspike.errors import OddspikeError
from oddspike.model import FitOptions, TrainingData
from oddspike.models.registry import MODELS, find_model
from oddspike.pipeline.backends import backend
from oddspike.recording import WINDOW_US, make_events
from oddspike.scores import Scores

NAMES = [name for name, home in MODELS.items() if not home.startswith("spiking.")]
NETWORKS = [name for name in NAMES if name not in ("event-rate", "hats")]
FAMILIES = ["event-rate", "hats", "evan", "future-frame"]
TINY = FitOptions(effort=0.0005)
CLOSE = {"rtol": 1e-4, "atol": 1e-5}


def fit(name, recordings, options=TINY):
    size = recordings[0].sensor_size
    hot_pixels = np.zeros(size[1::-1], bool)
    data = TrainingData(size, recordings)
    return Detector.fit(name, find_model(name), data, hot_pixels, options, backend())


@pytest.fixture(scope="module")
def trained(drifting_squares):
    return cache(lambda name: fit(name, [drifting_squares(seed) for seed in (0, 1)]))


@pytest.fixture(scope="module")
def clip(drifting_squares):
    return drifting_squares(9, duration_s=0.6)


@pytest.mark.parametrize("name", NAMES)
def test_scores_do_not_depend_on_batches_or_on_later_events(name, trained, clip):
    whole, counts = trained(name).measure(clip)
    assert len(whole) == 12 and len(np.unique(whole.score)) > 3
    with trained(name).stream(0) as stream:
        parts = [stream.push(chunk) for chunk in np.array_split(clip.events, 17)]
        streamed = Scores.join([*parts, stream.finish(clip.end_us)])
        assert stream.ops().summary()["ops_per_50ms"] == counts.summary()["ops_per_50ms"] > 0
    assert_allclose(streamed.score, whole.score, **CLOSE)
    assert_allclose(streamed.maps, whole.maps, **CLOSE)
    early = replace(clip, events=clip.events[clip.events["t"] < 7 * WINDOW_US])
    assert_allclose(trained(name).score(early).score[:7], whole.score[:7], **CLOSE)


@pytest.mark.parametrize("name", NAMES)
def test_silence_and_a_flash_give_finite_maps_that_cover_the_sensor(name, trained, clip):
    y, x = np.mgrid[:34, :45].reshape(2, -1)
    flash = make_events(x, y, np.full(len(x), 290_000), 1)
    for events in (flash[:0], flash):
        scores = trained(name).score(replace(clip, events=events))
        assert np.isfinite(scores.score).all() and np.isfinite(scores.maps).all()
        assert scores.maps.shape[1:] == (-(-34 // scores.map_cell_px), -(-45 // scores.map_cell_px))
        assert scores.maps.dtype == np.float32


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_scores_the_same(name, trained, clip, tmp_path):
    trained(name).calibrated([clip]).save(tmp_path / "model")
    opened = Detector.open(tmp_path / "model", find_model, backend())
    assert_array_equal(opened.score(clip).score, trained(name).score(clip).score)


@pytest.mark.parametrize("name", NETWORKS)
def test_the_exported_graph_scores_as_the_model_does(name, trained, clip):
    calls = []

    def compile_module(module, examples):
        def run(*arrays):
            calls.append([a.shape for a in arrays] == [a.shape for a in examples])
            return [out.numpy() for out in module(*map(torch.from_numpy, arrays))]

        return run

    compiled = replace(trained(name), backend=replace(backend(), compile=compile_module))
    assert_allclose(compiled.score(clip).maps, trained(name).score(clip).maps, **CLOSE)
    assert calls == [True] * 12


@pytest.mark.parametrize("name", NETWORKS)
def test_a_predictor_does_not_see_the_present(name, trained):
    module, examples = trained(name).model.graph()
    frames, *rest = map(torch.from_numpy, examples)
    changed = frames.clone()
    changed[:, -1] = 1
    with torch.no_grad():
        unmoved = torch.equal(module(frames, *rest)[1], module(changed, *rest)[1])
    assert unmoved == module.predicts


@pytest.mark.parametrize("name", [*FAMILIES[1:], "anogan-image"])
def test_the_seed_fixes_the_model(name, trained, drifting_squares, clip):
    recordings = [drifting_squares(seed) for seed in (0, 1)]
    again, other = (fit(name, recordings, replace(TINY, seed=s)).score(clip).score for s in (0, 1))
    assert_array_equal(again, trained(name).score(clip).score)
    assert not np.array_equal(again, other)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_large_sensor_trains_and_is_mapped_whole(name, drifting_squares):
    recording = drifting_squares(0, duration_s=1.5, size=(1280, 720), speed_px_s=400, side=70)
    scores = fit(name, [recording]).score(drifting_squares(1, 0.2, (1280, 720)))
    assert scores.maps.shape[1:] == tuple(-(-side // scores.map_cell_px) for side in (720, 1280))


@pytest.mark.parametrize("name", FAMILIES)
def test_mistakes_are_named(name, clip):
    with pytest.raises(OddspikeError, match="stesp"):
        fit(name, [clip], FitOptions(settings={"stesp": 1}))
    with pytest.raises(OddspikeError, match="for longer"):
        fit(name, [replace(clip, events=clip.events[:5], stated_end_us=40_000)])


@pytest.mark.parametrize("settings", [{"steps": 0}, {"crop_px": 20}, {"learning_rate": "nan"}])
def test_a_bad_value_names_its_setting(clip, settings):
    with pytest.raises(OddspikeError, match=f"setting {next(iter(settings))} cannot be"):
        fit("evan", [clip], FitOptions(settings=settings))


def test_a_diverging_model_is_an_error(drifting_squares):
    options = FitOptions(effort=0.005, settings={"learning_rate": 1e12})
    with pytest.raises(OddspikeError, match="diverged"):
        fit("evan-published", [drifting_squares(0)], options)


@pytest.mark.parametrize("name", ["hats", "evan", "future-frame"])
def test_reversed_motion_stands_out(name, drifting_squares):
    settings = {} if name == "hats" else {"crop_px": 32, "batch": 4, "steps": 150}
    detector = fit(name, [drifting_squares(s) for s in range(6)], FitOptions(settings=settings))
    normal, anomalous = (
        detector.score(drifting_squares(9, speed_px_s=v)).score[4:] for v in (60, -60)
    )
    assert np.quantile(anomalous, 0.1) > np.quantile(normal, 0.9)


def test_anogan_rebuilds_normal_tiles_better_than_silence_does(drifting_squares, clip):
    """A collapsed generator leaves all of the error."""
    options = FitOptions(settings={"batch": 8, "steps": 200, "crop_px": 16})
    model = fit("anogan-image", [drifting_squares(s) for s in range(6)], options).model
    frames, _, estimate = next(model.scorer(backend()).estimates(clip.events, 0, clip.n_windows))
    assert (frames - estimate).square().sum() < 0.7 * frames.square().sum()


def test_evan_scores_a_busy_scene_in_smaller_batches(trained, drifting_squares):
    def largest_batch(clip):
        model = trained("evan").model
        steps = model.scorer(backend()).estimates(clip.events, 0, clip.n_windows)
        return max(len(frames) for frames, _, _ in steps)

    quiet = drifting_squares(0)
    busy = drifting_squares(0, speed_px_s=900, side=33)
    assert largest_batch(busy) < largest_batch(quiet) / 2


def test_the_event_rate_is_two_sided(trained, clip):
    usual, few, many = (
        trained("event-rate").score(replace(clip, events=events)).score
        for events in (clip.events, clip.events[::2], clip.events.repeat(2))
    )
    assert min(few.min(), many.min()) > usual.max()
