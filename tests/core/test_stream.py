import numpy as np
import pytest

from oddspike.calibration import Calibration
from oddspike.detector import Detector
from oddspike.errors import OddspikeError
from oddspike.model import Model, Scorer
from oddspike.recording import WINDOW_US, Recording, make_events
from oddspike.scores import Alarm, AlarmTracker, Scores


class Counter(Model, Scorer):
    """Scores a window by its number of events."""

    map_cell_px = 4

    @classmethod
    def fit(cls, data, options, backend):
        return cls()

    @classmethod
    def restore(cls, settings, arrays):
        assert arrays["weights"].tolist() == [[0, 2], [1, 3]]
        return cls()

    def state(self):
        return {"size": 1}, {"weights": np.arange(4).reshape(2, 2).T}

    def scorer(self, backend):
        return self

    def ops(self):
        return ()

    def push(self, events, first_window, n_windows):
        maps = np.zeros((n_windows, 2, 3), np.float32)
        window = events["t"] // WINDOW_US - first_window
        assert (window >= 0).all()
        np.add.at(maps, (window, events["y"] // 4, events["x"] // 4), 1)
        return maps.sum(axis=(1, 2)), maps


@pytest.fixture
def detector():
    hot = np.zeros((8, 10), bool)
    hot[2, 3] = True
    return Detector("counter", Counter(), None, hot, Calibration(3.0, 1.0, 1.0, 60.0))


def random_events(rng, n=400, span_us=4_000_000):
    t_us = np.sort(rng.integers(0, span_us, n))
    return make_events(rng.integers(0, 10, n), rng.integers(0, 8, n), t_us, rng.integers(0, 2, n))


def at(*t_us, x=0, y=0):
    return make_events(x, y, t_us, 1)


@pytest.mark.parametrize("seed", range(20))
def test_any_chunks_and_clock_give_a_plain_histogram(detector, seed):
    rng = np.random.default_rng(seed)
    events = random_events(rng)
    window = (events["t"] - events["t"][0]) // WINDOW_US
    kept = (events["x"] != 3) | (events["y"] != 2)
    expected = np.bincount(window[kept], minlength=window[-1] + 1)
    whole = detector.score(Recording(events.copy(), (10, 8, 2)))
    events["t"] += 1_700_000_000_012_345
    with detector.stream() as stream:
        chunks = np.split(events, np.sort(rng.integers(0, len(events), 3 * seed)))
        scores = Scores.join([*map(stream.push, chunks), stream.finish()])
    assert scores.score.tolist() == whole.score.tolist() == expected.tolist()
    assert scores.alarm.tolist() == whole.alarm.tolist()
    assert scores.t_start_us[0] == events["t"][0]


@pytest.mark.parametrize(
    ("events", "start_us", "end_us", "expected"),
    [
        (at(), None, None, []),
        (at(), 0, 100_000, [0, 0]),
        (at(60_000), 0, 150_001, [0, 1, 0, 0]),
        (at(5, 50_004), None, None, [2]),
        (at(5, 50_005), None, None, [1, 1]),
    ],
)
def test_the_grid_covers_exactly_the_recording(detector, events, start_us, end_us, expected):
    recording = Recording(events, (10, 8, 2), start_us, end_us)
    assert detector.score(recording).score.tolist() == expected
    assert recording.n_windows == len(expected)


@pytest.mark.parametrize(("live", "expected"), [(True, 2), (False, 33)])
def test_a_followed_camera_gets_each_score_before_it_is_asked_for_more(detector, live, expected):
    chunks = iter([at(window * WINDOW_US) for window in range(40)])
    with detector.stream() as stream:
        next(stream.follow(chunks, live=live))
    assert 40 - len(list(chunks)) == expected


def test_silence_is_scored_when_the_clock_is_given(detector):
    with detector.stream(0) as stream:
        assert stream.push(at(10), until_us=120_000).score.tolist() == [1, 0]
        assert len(stream.push(at(20))) == 0
        assert stream.finish().score.tolist() == [1]


def test_other_field_types_and_orders_are_accepted(detector):
    events = np.zeros(2, [("t", "u8"), ("p", "?"), ("y", "u2"), ("x", "u2")])
    events["x"], events["y"] = 9, 5
    with detector.stream() as stream:
        stream.push(events)
        assert stream.finish().place_px.tolist() == [[9, 6]]


@pytest.mark.parametrize(
    ("events", "cause"),
    [(at(0, x=10), "10×8"), (at(0, 10**13), "jumps"), (np.zeros((3, 4)), "structured")],
)
def test_bad_events_are_refused(detector, events, cause):
    with detector.stream() as stream, pytest.raises(OddspikeError, match=cause):
        stream.push(events)


def test_an_alarm_spans_chunks_and_keeps_the_place_of_its_peak(detector):
    bursts = [at(*[0] * 4), at(*[50_000] * 6, x=8, y=7), at(100_000, 100_001), at(150_000)]
    tracker = AlarmTracker()
    with detector.stream() as stream:
        parts = [*map(stream.push, bursts), stream.finish()]
    alarms = [alarm for part in parts for alarm in tracker.push(part)]
    assert alarms == [Alarm(0, 150_000, 6.0, 9, 6)]
    assert tracker.finish() == []


def test_a_saved_detector_opens_whole(detector, tmp_path):
    detector.save(tmp_path / "model")
    opened = Detector.open(tmp_path / "model", lambda name: Counter, None)
    assert opened.calibration == detector.calibration
    assert np.array_equal(opened.hot_pixels, detector.hot_pixels)
    with pytest.raises(OddspikeError, match="already exists"):
        detector.save(tmp_path / "model")


def test_one_changed_byte_is_noticed(detector, tmp_path):
    detector.save(tmp_path / "model")
    arrays = tmp_path / "model" / "arrays.safetensors"
    arrays.write_bytes(arrays.read_bytes()[:-1] + b"\x01")
    with pytest.raises(OddspikeError, match="damaged"):
        Detector.open(tmp_path / "model", lambda name: Counter, None)


def test_force_never_replaces_a_folder_of_other_files(detector, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(OddspikeError, match="not a model's"):
        detector.save(tmp_path, force=True)
    assert (tmp_path / "thesis.tex").exists()
