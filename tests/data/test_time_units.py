import h5py
import numpy as np
import pytest

from oddspike.data import DatasetFolder, EventDataset, open_events, read, write
from oddspike.errors import OddspikeError

SIZE = (346, 260)
UNIX_US = 1_700_000_000_000_000
STORED = {
    "ns": ("ns", lambda t: t * 1000),
    "ms": ("ms", lambda t: t / 1e3),
    "whole ms": ("ms", lambda t: t // 1000),
    "µs with fractions": ("us", lambda t: t + 0.25),
}


def table(path, events, t, **more):
    np.savez(path, t=t, **{name: events[name] for name in "xyp"}, **more)
    return path


@pytest.mark.parametrize("stored", STORED)
@pytest.mark.parametrize(("n", "span_s"), [(3000, 2), (20_000, 8), (200_000, 2), (150_000, 60)])
def test_another_unit_is_refused_until_it_is_given(tmp_path, random_events, stored, n, span_s):
    unit, convert = STORED[stored]
    events = random_events(n, SIZE, span_s * 10**6)
    path = table(tmp_path / "a.npz", events, convert(events["t"]))
    with pytest.raises(OddspikeError, match=r"a\.npz.*--time-unit"):
        read(path, SIZE)
    events["t"] -= events["t"] % 1000 * (stored == "whole ms")
    assert np.array_equal(read(path, SIZE, time_unit=unit).events, events)


@pytest.mark.parametrize("unit", ["s", "us"])
@pytest.mark.parametrize(
    ("n", "span_s"),
    [(5, 0.001), (2000, 0.1), (300, 30), (60_000, 120), (600_000, 0.5), (600_000, 200)],
)
def test_plausible_times_follow_the_rule(tmp_path, random_events, unit, n, span_s):
    events = random_events(n, SIZE, int(span_s * 10**6))
    file = open_events(table(tmp_path / "a.npz", events, events["t"] / {"s": 1e6, "us": 1}[unit]))
    assert (file.time_unit, file.time_unit_inferred) == (unit, True)
    assert np.array_equal(file.read().events, events)


@pytest.mark.parametrize(
    "name",
    [
        "formats/davis346_workbench.aedat4",
        "formats/ncars.dat",
        "people/walking.aedat",
        "waving/wave_a1.aedat4",
    ],
)
def test_real_recordings_are_plausible_in_their_own_unit_only(tmp_path, real_recordings, name):
    events = open_events(real_recordings / name).read().events
    events["t"] -= events["t"][0]
    for t in (events["t"], events["t"] / 1e6):
        assert np.array_equal(
            open_events(table(tmp_path / "a.npz", events, t)).read().events, events
        )
    for _, convert in STORED.values():
        with pytest.raises(OddspikeError, match="--time-unit"):
            read(table(tmp_path / "a.npz", events, convert(events["t"])))


def test_a_fast_scene_in_ns_is_known_by_its_pixels_refractory_period(tmp_path, random_events):
    sweep = random_events(20_000, SIZE, 2000)
    sweep["y"], sweep["x"] = np.divmod(np.arange(20_000), 346)
    passes = [sweep.copy() for _ in range(10)]
    for i, events in enumerate(passes):
        events["t"] += 2000 * i
    events = np.concatenate(passes)
    with pytest.raises(OddspikeError, match="--time-unit"):
        read(table(tmp_path / "a.npz", events, events["t"] * 1000 + events["x"]))


@pytest.mark.parametrize("stored", ["ms", "whole ms"])
def test_unix_milliseconds_are_refused(tmp_path, random_events, stored):
    events = random_events(60_000, SIZE, 100 * 10**6, start_us=UNIX_US)
    with pytest.raises(OddspikeError, match="Unix time in ms"):
        read(table(tmp_path / "a.npz", events, STORED[stored][1](events["t"])))


@pytest.mark.parametrize("suffix", [".npz", ".h5", ".csv", ".aedat4"])
@pytest.mark.parametrize("span_us", [2000, 10**9])
def test_our_own_files_are_never_in_doubt(tmp_path, random_events, suffix, span_us):
    events = random_events(span_us=span_us)
    write(path := tmp_path / f"a{suffix}", events, SIZE)
    assert np.array_equal(read(path).events, events)
    assert not open_events(path).time_unit_inferred


def test_a_stated_unit_wins_over_a_given_one(tmp_path, random_events):
    events = random_events()
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({name: events[name] for name in "xyp"} | {"t": events["t"] * 1000})
        file["t"].attrs["units"] = "nanoseconds"
    with pytest.warns(match="states its times in ns"):
        assert np.array_equal(read(tmp_path / "a.h5", SIZE, time_unit="ms").events, events)
    path = table(tmp_path / "a.npz", events, events["t"] / 1e3, time_unit="ms")
    assert np.array_equal(read(path, SIZE).events, events)
    with pytest.raises(OddspikeError, match="unknown time unit"):
        read(path, time_unit="minutes")


def test_a_dataset_takes_the_unit(tmp_path, random_events):
    events = random_events(span_us=2 * 10**6)
    (tmp_path / "train").mkdir()
    table(tmp_path / "train/a.npz", events, events["t"] * 1000)
    folder = DatasetFolder(tmp_path, SIZE, time_unit="ns")
    assert np.array_equal(folder.recordings("train")[0].events, events)
    assert EventDataset(tmp_path, sensor_size=SIZE, time_unit="ns")[0][0]["t"][-1] < 2 * 10**6


@pytest.mark.parametrize("widened", [False, True])
@pytest.mark.parametrize("unit", [None, "s"])
@pytest.mark.parametrize("start_us", [3600 * 10**6, UNIX_US])
def test_rounded_float32_times_are_refused(tmp_path, random_events, start_us, unit, widened):
    events = random_events(span_us=2 * 10**6, start_us=start_us)
    t = (events["t"] / 1e6).astype(np.float32).astype(np.float64 if widened else np.float32)
    with pytest.raises(OddspikeError, match="float32"):
        read(table(tmp_path / "a.npz", events, t), time_unit=unit)


def test_float32_times_near_zero_are_read(tmp_path, random_events):
    events = random_events(30_000, span_us=60 * 10**6)
    path = table(tmp_path / "a.npz", events, (events["t"] / 1e6).astype(np.float32))
    assert np.abs(read(path, SIZE).events["t"] - events["t"]).max() <= 2
