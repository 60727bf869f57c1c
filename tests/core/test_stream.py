import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from oddspike import read
from oddspike.calibration import Calibration
from oddspike.detector import Detector
from oddspike.errors import OddspikeError, OddspikeWarning
from oddspike.model import Model, Scorer
from oddspike.pipeline.backends import backend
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
    return Detector("counter", Counter(), backend(), hot, Calibration(3.0, 1.0, 1.0, 60.0))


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
    ("chunk", "cause"),
    [
        ((at(*range(200), x=10),), "10×8"),
        ((at(*range(2**60, 2**60 + 200)),), "times in µs"),
        ((np.zeros((3, 4)),), "structured"),
        ((np.array([(0, 0, np.nan, 1)], [(name, "f8") for name in "xytp"]),), "whole"),
        ((at(5), np.nan), "until_us"),
    ],
)
def test_a_refused_chunk_leaves_the_stream_as_it_was(detector, chunk, cause):
    with detector.stream() as stream:
        stream.push(at(0, 1))
        with pytest.raises(OddspikeError, match=cause):
            stream.push(*chunk)
        assert stream.push(at(50_000, 100_000)).score.tolist() == [2, 1]


def test_a_few_events_outside_the_sensor_are_dropped(detector):
    with detector.stream() as stream, pytest.warns(OddspikeWarning, match="outside the sensor"):
        scores = stream.push(make_events([0, 10, -1, 0], 0, [0, 1, 2, 50_000], 1))
    assert (scores.score.tolist(), stream.repairs) == ([1], {"invalid": 2})


MINUTE_US = 60_000_000
STEADY_US = 2**32 - 2 * MINUTE_US + np.arange(4000) * 1000
"""An event each millisecond, for four seconds."""
LATER = np.arange(4000) >= 2000


def with_strays(first, strays_us):
    """The stamped times, and the true ones."""
    return np.insert(STEADY_US, first, strays_us), STEADY_US


FAULTS = {
    "a reset to 0": (STEADY_US - LATER * STEADY_US[2000], STEADY_US - LATER * 1000),
    "a reset within a second": (
        np.arange(4000) % 800 * 1000,
        (np.arange(4000) - np.arange(4000) // 800) * 1000,
    ),
    "a step back": (STEADY_US - LATER * 5_000_000, STEADY_US - LATER * 1000),
    "a wrap": ((STEADY_US + 118_000_000) % 2**32, STEADY_US + 118_000_000),
    "a signed wrap": (
        (np.arange(4000) * 1000 + 2**31 - 10**6).astype(np.int32),
        np.arange(4000) * 1000 + 2**31 - 10**6,
    ),
    "a gap": (STEADY_US + LATER * MINUTE_US,) * 2,
    "sparse events": (np.arange(30) * 2_000_000,) * 2,
    "a time far ahead": with_strays(2000, STEADY_US[2000] + 30 * MINUTE_US),
    "a time seconds ahead": with_strays(2000, STEADY_US[2000] + 2_000_000),
    "a time of 0": with_strays(2000, 0),
    "a first time far ahead": with_strays(0, STEADY_US[0] + MINUTE_US),
    "a last time of 0": with_strays(4000, 0),
    "a run far ahead": with_strays(2000, STEADY_US[2000:2050] + 30 * MINUTE_US),
    "random times": with_strays(2000, np.random.default_rng(0).integers(2**31, size=500)),
}


@pytest.mark.filterwarnings("ignore::oddspike.errors.OddspikeWarning")
@pytest.mark.parametrize("n_chunks", [1, 2, 37, 1500])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_clock_gives_the_scores_of_a_true_one(detector, fault, n_chunks):
    stamped_us, true_us = FAULTS[fault]
    with detector.stream() as stream:
        pushed = [stream.push(chunk) for chunk in np.array_split(at(*stamped_us), n_chunks)]
        scores = Scores.join([*pushed, last := stream.finish()])
    assert scores.score.tolist() == np.bincount((true_us - true_us[0]) // WINDOW_US).tolist()
    assert scores.t_start_us.tolist() == list(range(true_us[0], true_us[-1] + 1, WINDOW_US))
    assert len(last) == 1 or fault == "sparse events"


@pytest.mark.filterwarnings("ignore::oddspike.errors.OddspikeWarning")
@pytest.mark.parametrize("fault", sorted(FAULTS.keys() - {"a signed wrap"}))
def test_a_cameras_file_is_repaired_alike(tmp_path, fault):
    stamped_us, true_us = (t_us % 2**32 for t_us in FAULTS[fault])
    records = np.stack([stamped_us * 0, stamped_us], axis=1).astype(">u4")
    header = b"#!AER-DAT2.0\r\n# AEChip: ch.unizh.ini.jaer.chip.retina.DVS128\r\n"
    (tmp_path / "a.aedat").write_bytes(header + records.tobytes())
    assert np.array_equal(read(tmp_path / "a.aedat").events["t"] % 2**32, true_us)


@pytest.mark.filterwarnings("ignore::oddspike.errors.OddspikeWarning")
@pytest.mark.parametrize("ticks", ["camera", "host"])
@pytest.mark.parametrize("fault", ["a reset to 0", "a step back", "a wrap"])
def test_until_us_may_share_the_fault_or_not(detector, fault, ticks):
    stamped_us, true_us = FAULTS[fault]
    ticks_us = (stamped_us if ticks == "camera" else true_us)[19::20]
    with detector.stream() as stream:
        parts = list(map(stream.push, np.split(at(*stamped_us), 200), ticks_us))
    score = Scores.join(parts).score
    assert len(score) == 79
    assert np.ptp(np.delete(score, range(39, 44))) == 0


@pytest.mark.parametrize("cut", [1999, 2000, 2001])
def test_a_time_half_a_second_ahead_closes_no_window(detector, cut):
    stamped_us, _ = with_strays(2000, STEADY_US[2000] + 500_000)
    with detector.stream() as stream, pytest.warns(OddspikeWarning, match="neighbours"):
        scores = Scores.join([*map(stream.push, np.split(at(*stamped_us), [cut]))])
    assert scores.score.tolist() == [50] * 79


def test_a_reset_during_silence_is_carried_over(detector):
    with detector.stream() as stream, pytest.warns(OddspikeWarning, match="reset"):
        parts = [stream.push(at(3_000_000, 3_000_001))]
        for until_us in [*range(3_500_000, 9_000_001, 500_000), *range(0, 3_000_001, 500_000)]:
            parts.append(stream.push(at(), until_us))
        parts.append(stream.push(at(3_000_000, 3_060_000, 3_100_000)))
    assert Scores.join(parts).score.tolist() == [2] + [0] * 179 + [1, 1]


def test_a_camera_that_is_dead_from_the_start_gives_windows(detector):
    with detector.stream() as stream:
        scores = Scores.join([stream.push(at(), 10**9 + i * 10_000) for i in range(101)])
        assert stream.push(at(10**9 + 10**6, 10**9 + 1_050_000)).score.tolist() == [1]
    assert (scores.t_start_us[0], scores.score.tolist()) == (10**9, [0] * 20)


@pytest.mark.parametrize("n_chunks", [1, 50])
@pytest.mark.parametrize("gap_us", [120 * MINUTE_US, 10**15])
def test_a_long_gap_is_skipped_and_later_times_stay_true(detector, gap_us, n_chunks):
    t_us = STEADY_US + (np.arange(4000) // 1500) * gap_us
    with detector.stream() as stream, pytest.warns(OddspikeWarning, match="gap"):
        scores = Scores.join([*map(stream.push, np.array_split(at(*t_us), n_chunks))])
    assert len(scores) < 125
    assert scores.t_start_us[scores.score == 50].tolist() == t_us[:-50:50].tolist()


def test_a_stopped_clock_takes_bounded_memory(detector):
    frozen = make_events(0, 0, np.full(1 << 17, 7), 1)
    with detector.stream() as stream, pytest.warns(OddspikeWarning, match="stands still"):
        stream.push(frozen)
        tracemalloc.start()
        n_windows = sum(len(stream.push(frozen)) for _ in range(100))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert n_windows >= 10
    assert peak_bytes < 100 * frozen.nbytes / 2


@pytest.mark.filterwarnings("ignore::oddspike.errors.OddspikeWarning")
@pytest.mark.parametrize("seed", range(40))
def test_a_stream_recovers_from_any_times(detector, seed):
    rng = np.random.default_rng(seed)

    def anywhere():
        return int(rng.choice([-1, 1, 1]) * rng.choice([0, 1e5, 1e6, 1e7, 1e14]) * rng.random())

    with detector.stream(rng.choice([None, anywhere()])) as stream:
        parts = []
        for _ in range(20):
            t_us = anywhere() + np.cumsum(
                rng.integers(-10, 10**5, rng.integers(6)) * rng.integers(-1, 30)
            )
            parts.append(stream.push(at(*t_us), rng.choice([None, anywhere()])))
        chunks = np.split(at(*anywhere() + np.arange(4000) * 1000), 40)
        parts += [stream.push(c, c["t"][-1] if seed % 2 else None) for c in chunks]
    scores = Scores.join(parts)
    assert scores.score[-20:].tolist() == [50] * 20
    assert np.diff(scores.t_start_us).min() == WINDOW_US


def test_lava_is_refused_for_a_model_without_spikes(detector):
    with pytest.raises(OddspikeError, match="no spiking network"):
        replace(detector, backend=backend("lava")).stream()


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
