import tracemalloc

import numpy as np
import pytest

from oddspike.errors import OddspikeError
from oddspike.recording import NOISE_ID
from oddspike.simulator import (
    BUILT_IN,
    SHAPES,
    Clip,
    load_scenario,
    plan,
    record,
    recorder,
    shape_clips,
    stream,
)

EVERYTHING = ["frames", "masks", "ids", "depth", "boxes", "tracks", "p_view", "objects"]


@pytest.fixture(scope="module")
def watched():
    extras = {"extras": {"keep": EVERYTHING, "every_us": 1}, "camera.frame_us": 10_000}
    return record(load_scenario("conveyor", extras), Clip("reverse"))


@pytest.mark.parametrize(
    ("name", "kind", "n_events", "span_ms"),
    [
        ("conveyor", "fast", 103_674, (1361, 2219)),
        ("plaza", "fall", 181_599, (558, 2958)),
        ("lanes", "lane-change", 285_079, (891, 2041)),
        ("swarm", "scale", 507_112, (510, 3589)),
    ],
)
def test_the_benchmark_stays_as_it_was_published(name, kind, n_events, span_ms):
    recording = record(load_scenario(name), Clip(kind, split="val"))
    first, last = recording.truth.intervals[0], recording.truth.intervals[-1]
    assert len(recording.events) == pytest.approx(n_events, rel=1e-3)
    assert (first.start_us / 1e3, last.end_us / 1e3) == pytest.approx(span_ms, abs=2)


def test_the_benchmark_has_its_stated_amounts():
    clips = plan(load_scenario("conveyor"), val=True)
    assert sum(clip.duration_s for clip in clips if clip.split == "train") == 120
    assert sum(clip.split == "test" for clip in clips) == 7 * 12 + 24
    assert len({clip.name for clip in clips}) == len(clips) == 30 + 2 * 108


def test_counting_a_behaviour_is_enough_to_get_freely_drawn_clips(lone):
    assert {clip.kind for clip in plan(lone())} == {"normal"}
    counting = lone(scale={"sd": 0.1, "counted": [False, True, False]})
    assert sum(clip.kind == "free" for clip in plan(counting)) == 12


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_seed_fixes_every_event_and_splits_differ(name):
    small = {"camera.width": 64, "camera.height": 48, "dataset.clip_s": 0.03}
    scenario = load_scenario(name, small)
    events = record(scenario).events
    assert len(events) > 10
    assert (np.diff(events["t"]) >= 0).all()
    assert 0 <= events["t"][0] <= events["t"][-1] < 30_000
    assert record(scenario).events.tobytes() == events.tobytes()
    assert record(scenario, Clip(split="val")).events.tobytes() != events.tobytes()
    assert record(load_scenario(scenario, ["seed=1"])).events.tobytes() != events.tobytes()


@pytest.mark.parametrize(("name", "kind"), [("conveyor", "slow"), ("street", "fall")])
def test_chunks_and_extras_change_nothing(monkeypatch, name, kind):
    small = {"camera.width": 64, "camera.height": 64, "camera.frame_us": 7000}
    scenario = load_scenario(name, small | {"sensor.preset": "noisy", "dataset.clip_s": 1.3})
    whole = record(scenario, Clip(kind))
    monkeypatch.setattr(recorder, "_MAX_CHUNK_FRAMES", 11)
    cut = record(load_scenario(scenario, {"extras.keep": ["masks"]}), Clip(kind))
    assert cut.events.tobytes() == whole.events.tobytes()
    assert cut.truth.intervals == whole.truth.intervals != ()
    np.testing.assert_array_equal(cut.truth.anomalous, whole.truth.anomalous)


def test_a_label_needs_twenty_visible_pixels(watched):
    extras, labelled = watched.truth.extras, np.zeros(400, bool)
    for interval in watched.truth.intervals:
        labelled[interval.start_us // 10_000 : interval.end_us // 10_000] = True
    visible = extras["masks"].sum(axis=(1, 2))
    assert ((visible > 0) & (visible < 20)).any()
    np.testing.assert_array_equal(labelled, visible >= 20)


def test_each_event_belongs_to_an_object_that_is_or_just_was_at_its_pixel(watched):
    truth, ids = watched.truth, watched.truth.extras["ids"]
    real = (truth.object_ids != NOISE_ID) & (watched.events["t"] >= 10_000)
    x, y, frame = watched.events["x"][real], watched.events["y"][real], watched.events["t"][real]
    now, before = ids[frame // 10_000, y, x], ids[frame // 10_000 - 1, y, x]
    own = truth.object_ids[real]
    assert own.min() > 0
    assert ((own == now) | (own == before)).mean() > 0.999
    (anomalous_id,) = set(ids[truth.extras["masks"]])
    np.testing.assert_array_equal(truth.anomalous, truth.object_ids == anomalous_id)


def test_boxes_tracks_and_colours_agree_with_the_ids(watched):
    extras = watched.truth.extras
    for box in extras["boxes"][::50]:
        y, x = np.nonzero(extras["ids"][box["t_us"] // 10_000 - 1] == box["id"])
        assert box.tolist()[2:] == (x.min(), y.min(), x.max() + 1, y.max() + 1, len(x))
        tracks = extras["tracks"]
        (track,) = tracks[(tracks["t_us"] == box["t_us"]) & (tracks["id"] == box["id"])]
        assert np.hypot(track["x_px"] - x.mean(), track["y_px"] - y.mean()) < 12
    red, _, blue = extras["p_view"].transpose(3, 0, 1, 2)
    np.testing.assert_array_equal(red > blue, extras["masks"])
    assert set(extras["objects"]["class_id"]) == {0, 1}


def test_a_ten_minute_clip_has_right_timestamps_in_constant_memory(lone):
    camera = {"camera": {"width": 16, "height": 16, "fov_deg": 20, "frame_us": 25_000}}
    scenario = lone(camera, size=20, bounce=True, translation={"mean": [40, 0, 0]})
    period_us = 4 * (64 - 10 * 3**0.5) / 40 * 1e6
    arrivals_us, held = [], []
    for i, chunk in enumerate(stream(scenario, Clip(duration_s=600))):
        events = chunk.events
        arrivals_us += events["t"][(events["x"] == 14) & (events["y"] == 8)].tolist()[:1]
        if i == 900:
            tracemalloc.start()
        if i in (950, 1199):
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert chunk.end_us == 600_000_000
    laps = np.array(arrivals_us)[np.diff(arrivals_us, prepend=-1e9) > period_us / 2]
    assert len(laps) == 129
    np.testing.assert_allclose(laps - laps[0], np.arange(129) * period_us, atol=25_000)
    assert held[1] - held[0] < 30_000


def test_microsecond_frames(lone):
    flow = {"translation": {"mean": [50_000, 0, 0]}, "bounce": True}
    events = record(lone({"camera.frame_us": 1}, **flow), Clip(duration_s=200e-6)).events
    assert np.ptp(events["x"][events["p"] == 1]) == pytest.approx(10, abs=1.5)
    assert events["t"].max() < 200


def test_speed_scales_time_and_nothing_else():
    clean = {"sensor.preset": "clean"}
    usual = record(
        load_scenario("conveyor", clean | {"camera.frame_us": 6000}), Clip("big", 0, "test", 3)
    )
    changes = clean | {"camera.frame_us": 2000, "speed": 3}
    fast = record(load_scenario("conveyor", changes), Clip("big", 0, "test", 1))
    assert len(fast.events) == pytest.approx(len(usual.events), rel=1e-3)
    assert 3 * fast.truth.intervals[0].start_us == usual.truth.intervals[0].start_us


@pytest.mark.parametrize(
    "change",
    [
        {"count": 0},
        {"count": 1024, "size": 2, "spread": 50},
        {"size": 1e6},
        {"translation": {"sd": 1e9}},
        {"translation": {"mean": [0, 0, 9000]}},
        {"initial_position": {"mean": 1e9}},
    ],
)
def test_extreme_scenes_end(lone, change):
    assert record(lone(**change), Clip(duration_s=0.05)).duration_us == 50_000


def test_shape_clips_take_the_classes_in_turn():
    clips = shape_clips(2, overrides={"dataset.clip_s": 0.05, "camera.frame_us": 10_000})
    assert [label for _, label in clips] == [*range(len(SHAPES))] * 2
    for recording, label in clips[:12]:
        assert recording.truth.extras["objects"]["class_id"].tolist() == [label]
        assert (recording.truth.object_ids == 1).sum() > 100
    assert len(clips[0][0].events) != len(clips[12][0].events)


def test_a_wrong_clip_is_explained():
    scenario = load_scenario("conveyor")
    with pytest.raises(OddspikeError, match="Did you mean 'fast'"):
        record(scenario, Clip("fats"))
    with pytest.raises(OddspikeError, match="stereo_baseline"):
        record(scenario, right_eye=True)
