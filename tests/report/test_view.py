import io
import tracemalloc

import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence

from oddspike.data import write
from oddspike.errors import OddspikeError
from oddspike.pipeline import detect, train, view
from oddspike.recording import Interval, Recording, Truth, make_events
from oddspike.report import animate
from oddspike.report.animations.frame_buffer import MAX_FRAMES, FrameBuffer
from oddspike.report.animations.pictures import ALARM, BACKDROP, TRUTH
from oddspike.scores import Scores

CLOCK_US = 1_700_000_000_123_456


def noise(seconds=2.0, size=(40, 30), per_s=2000, seed=0):
    rng, n = np.random.default_rng(seed), int(seconds * per_s)
    t_us = np.sort(rng.integers(0, seconds * 1e6, n))
    t_us[0] = 0
    x, y, p = (rng.integers(0, top, n) for top in (*size, 2))
    return Recording(make_events(x, y, t_us + CLOCK_US, p), (*size, 2))


def frames(gif):
    return [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(Image.open(gif))]


def has(pixels, colour):
    return (abs(pixels.astype(int) - ImageColor.getrgb(colour)).max(-1) < 12).any()


def test_events_and_truth_appear_where_and_when_they_are():
    events = make_events([3] * 4 + [30] * 4, [20] * 4 + [5] * 4, [0] * 4 + [60_000] * 4, 1)
    truth = Truth((Interval(50_000, 100_000, "odd"),), anomalous=np.arange(8) >= 4)
    first, second = frames(io.BytesIO(animate(Recording(events, (40, 30, 2), truth=truth)).gif))
    zoom = first.shape[1] // 40
    assert has(first[20 * zoom, 3 * zoom], "#f2f5f9") and has(first[5 * zoom, 30 * zoom], BACKDROP)
    assert has(second[20 * zoom, 3 * zoom], BACKDROP) and has(second[5 * zoom, 30 * zoom], TRUTH)


def test_the_map_glows_at_its_peak_and_only_an_alarm_is_framed():
    maps = np.zeros((2, 4, 5), np.float32)
    maps[:, 1, 3] = 1
    scores = Scores(
        np.array([0, 50_000]), np.array([0.0, 2.0]), np.array([0, 1], bool), None, maps, 8
    )
    recording = Recording(make_events([], [], [], []), (40, 30, 2), 0, 100_000)
    calm, alarmed = frames(io.BytesIO(animate(recording, scores, 1.0).gif))
    zoom = calm.shape[1] // 40
    assert (calm[: 30 * zoom] == calm[0, 0]).all()
    assert has(alarmed[0, 0], ALARM)
    red = alarmed[5 : 29 * zoom, 5:-5, 0]
    np.testing.assert_allclose(
        np.argwhere(red == red.max()).mean(0) + 5, (12 * zoom, 28 * zoom), atol=zoom
    )


def test_another_recordings_scores_are_refused():
    scores = Scores(np.array([CLOCK_US]), np.ones(1), np.ones(1, bool), None, np.ones((1, 1, 1)), 8)
    with pytest.raises(OddspikeError, match="do not cover"):
        animate(noise(), scores)


def test_chunks_change_no_frame():
    recording = noise()
    whole, chunked = (FrameBuffer((40, 30, 2), CLOCK_US, (0, 2_000_000)) for _ in range(2))
    whole.add_events(recording.events)
    for chunk in np.array_split(recording.events, 97):
        chunked.add_events(chunk)
    assert whole.codes.any((1, 2)).all()
    np.testing.assert_array_equal(whole.codes, chunked.codes)


def test_a_time_lapse_skips_no_alarm_and_no_anomaly():
    n, odd = 20_000, 12_345
    buffer = FrameBuffer(
        (8, 8, 2), 0, (0, n * 50_000), [Interval(odd * 50_000, odd * 50_000 + 9, "blip")]
    )
    assert len(buffer) <= MAX_FRAMES
    assert ["blip"] in map(buffer.kinds, range(len(buffer)))
    score = (np.arange(n) == 777).astype(float)
    buffer.add_scores(Scores(np.arange(n) * 50_000, score, score > 0, None, np.zeros((n, 1, 1)), 8))
    assert buffer.shown_us[buffer.alarm].tolist() == [777 * 50_000]


def test_an_hour_of_a_large_sensor_needs_little_memory():
    events = noise(3600, (1280, 720), per_s=20).events
    tracemalloc.start()
    FrameBuffer((1280, 720, 2), CLOCK_US, (0, 3_600_000_000)).add_events(events)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 64e6


def test_the_command_shows_a_datasets_labels_and_a_models_alarms(tmp_path):
    for seed in range(3):
        write(tmp_path / f"data/train/{seed}.npz", noise(4, seed=seed))
    events = np.concatenate([noise(1).events, noise(1, per_s=20_000).events])
    events["t"][2000:] += 1_000_000
    clip, model, out = tmp_path / "data/test/a.npz", tmp_path / "model", tmp_path / "a.gif"
    write(clip, Recording(events, (40, 30, 2)))
    (tmp_path / "data/labels.csv").write_text("file,start_s,end_s,kind\na.npz,1,2,burst\n")
    train(tmp_path / "data", model, "event-rate")
    detect(model, clip, scores=tmp_path / "scores.csv")
    alarms = np.loadtxt(tmp_path / "scores.csv", delimiter=",", skiprows=1)[10:, 3]
    assert view(clip, out, model, start_s=0.5)["frames"] == 30
    assert [has(frame[0, 0], ALARM) for frame in frames(out)] == alarms.tolist()
    assert 0 < alarms.mean() < 1
    assert has(frames(out)[0], TRUTH)

    write(tmp_path / "big.npz", noise(1, (80, 45)))
    with pytest.raises(OddspikeError, match="--resize"):
        view(tmp_path / "big.npz", out, model, force=True)
    assert view(tmp_path / "big.npz", out, model, resize=True, force=True)["frames"] == 20


def test_a_brief_recording_plays_in_slow_motion(tmp_path):
    write(tmp_path / "a.npz", noise(0.01, per_s=1e5))
    assert view(tmp_path / "a.npz", tmp_path / "a.gif")["frames"] == 20


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"out": "a.npz"}, "GIF"),
        ({"out": "mine.gif"}, "already exists"),
        ({"start_s": 9}, "cannot start"),
        ({"start_s": float("nan")}, "cannot start"),
        ({"duration_s": 0}, "duration"),
        ({"frame_ms": -1}, "frame-ms"),
        ({"file": "empty.npz"}, "no events"),
    ],
)
def test_mistakes_are_named_and_cost_nothing(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    write("a.npz", noise(1))
    write("empty.npz", Recording(make_events([], [], [], []), (4, 4, 2)))
    (tmp_path / "mine.gif").write_text("mine")
    with pytest.raises(OddspikeError, match=cause):
        view(**{"file": "a.npz", "out": "a.gif"} | options)
    assert (tmp_path / "mine.gif").read_text() == "mine"
    assert not (tmp_path / "a.gif").exists()
