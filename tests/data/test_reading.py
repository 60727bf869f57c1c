import tracemalloc

import numpy as np
import pytest

from oddspike.data import open_events, read, write
from oddspike.errors import OddspikeError
from oddspike.recording import Recording, Truth

UNIX_US = 1_700_000_000_012_345


def saved(path, events, **changes):
    np.savez(path, **({name: events[name] for name in "xytp"} | changes))
    return path


@pytest.fixture(params=[7, 1 << 16], ids=["small blocks", "one block"])
def any_blocks(request, monkeypatch):
    for module in ("source", "containers.arrays"):
        monkeypatch.setattr(f"oddspike.data.formats.{module}.BLOCK_EVENTS", request.param)


def test_size_is_stated_else_given_else_inferred(encoded, random_events, read_noting):
    events = random_events(size=(100, 50))
    assert read(encoded("npz", events), (640, 480)).sensor_size == (240, 180, 2)
    assert read(encoded("npy", events), (640, 480)).sensor_size == (640, 480, 2)
    recording, notes = read_noting(encoded("npy", events), None)
    assert recording.sensor_size == (100, 50, 2)
    assert "100×50 was inferred" in notes


def test_events_outside_are_dropped_and_counted(tmp_path, random_events, read_noting):
    events = random_events()
    x = events["x"].astype(np.int64)
    x[[5, 6, 7]] = -1, 240, 2**16 + 3
    recording, notes = read_noting(saved(tmp_path / "a.npz", events, x=x))
    assert np.array_equal(recording.events, np.delete(events, [5, 6, 7]))
    assert "dropped 3 event" in notes


def test_a_swapped_width_and_height_is_refused(encoded, random_events):
    with pytest.raises(OddspikeError, match="reach at least 240×180, but the sensor is 180×240"):
        read(encoded("npy", random_events()), (180, 240))


@pytest.mark.parametrize("off_on", [(-1, 1), (False, True), (-1.0, 1.0)])
def test_usual_polarities_are_read(tmp_path, random_events, off_on):
    events = random_events()
    path = saved(tmp_path / "a.npz", events, p=np.array(off_on)[events["p"]])
    assert np.array_equal(read(path, (240, 180)).events, events)


@pytest.mark.parametrize("values", [(0, 255), (1, 2), (-1, 0, 1), (0, 0.5), (1, np.nan)])
def test_other_polarities_are_refused(tmp_path, random_events, values):
    with pytest.raises(OddspikeError, match="polarity"):
        read(saved(tmp_path / "a.npz", random_events(), p=np.resize(values, 3000)))


@pytest.mark.parametrize("stored", [lambda t: t, lambda t: t / 1e6, lambda t: t * 1000 + 3])
def test_unix_times_keep_every_microsecond(tmp_path, random_events, stored):
    events = random_events(start_us=UNIX_US)
    path = saved(tmp_path / "a.npz", events, t=stored(events["t"]))
    assert np.array_equal(read(path, (240, 180)).events, events)


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize(
    ("variety", "start_us", "span_us"),
    [
        ("aedat2", 2**32 - 10**6, 3 * 10**6),
        ("aedat3", 2**31 - 10**6, 3 * 10**6),
        ("dat", 2**32 - 10**6, 3 * 10**6),
        ("antshapes", 0, 30 * 10**6),
        ("hdf5-v2e", 2**32 - 10**6, 3 * 10**6),
    ],
)
def test_wrapped_clocks_are_unwrapped(
    variety, start_us, span_us, encoded, random_events, read_noting
):
    events = random_events(500, span_us=span_us, start_us=start_us)
    recording, notes = read_noting(encoded(variety, events))
    assert np.array_equal(recording.events, events)
    assert notes == ""


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("start_us", [1000, 2**32 - 1000], ids=["plain", "across a wrap"])
def test_late_events_are_sorted_stably(encoded, random_events, monkeypatch, start_us):
    events = random_events(600, span_us=2000, start_us=start_us)
    events["t"] += np.random.default_rng(0).integers(40, size=600)
    with pytest.warns(match="sorted"):
        blocks = list(open_events(encoded("aedat2", events)).columns(horizon=30))
    expected = events[np.argsort(events["t"], kind="stable")]
    for name in "xytp":
        assert np.array_equal(np.concatenate([block[name] for block in blocks]), expected[name])


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("variety", ["aedat2", "npy"])
@pytest.mark.parametrize("place", [0, 6, 7, 50, 99])
def test_one_wild_time_is_dropped(variety, place, encoded, random_events, read_noting):
    events = random_events(100)
    events["t"][place] = 4 * 10**9
    recording, notes = read_noting(encoded(variety, events))
    assert np.array_equal(recording.events, np.delete(events, place))
    assert "dropped 1 event" in notes


@pytest.mark.usefixtures("any_blocks")
def test_a_reset_clock_carries_on_instead_of_interleaving(encoded, random_events, read_noting):
    before, after = random_events(50, start_us=9 * 10**6), random_events(50, seed=1)
    recording, notes = read_noting(encoded("aedat2", np.concatenate([before, after])))
    after["t"] += before["t"][-1] - after["t"][0]
    assert np.array_equal(recording.events, np.concatenate([before, after]))
    assert "reset" in notes


def test_a_damaged_time_word_costs_only_its_own_events(encoded, random_events, read_noting):
    events = random_events()
    events["t"][100:130] += 10**9
    events["t"][140] += 10**9
    recording, notes = read_noting(encoded("aedat2", events))
    assert np.array_equal(recording.events, np.delete(events, [*range(100, 130), 140]))
    assert "dropped 31 event" in notes


def test_a_table_in_any_order_is_sorted_with_its_truth(tmp_path, random_events, read_noting):
    events = random_events(700_000, span_us=10**8)
    order = np.argsort(events["p"], kind="stable")
    path = saved(tmp_path / "a.npz", events[order], object_ids=events["x"][order])
    recording, _ = read_noting(path)
    assert np.array_equal(recording.events["t"], events["t"])
    assert np.array_equal(recording.truth.object_ids, recording.events["x"])


@pytest.mark.parametrize("suffix", [".npz", ".aedat4", ".h5"])
def test_streams_are_written_and_read_in_bounded_memory(
    tmp_path, random_events, suffix, monkeypatch
):
    monkeypatch.setattr("oddspike.data.formats.containers.npz_writer._BUFFER_BYTES", 1 << 16)
    monkeypatch.setattr("oddspike.data.formats.cameras.aedat4.MAX_PACKET_BYTES", 1 << 20)
    chunk, path = random_events(100_000), tmp_path / f"long{suffix}"

    def pieces():
        for _ in range(40):
            chunk["t"] += 500_000
            yield Recording(chunk, (240, 180, 2), truth=Truth(anomalous=chunk["p"] > 0))

    tracemalloc.start()
    write(path, pieces())
    n_events = sum(map(len, open_events(path).chunks()))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_events == 4_000_000
    assert peak_bytes < n_events * chunk.itemsize / 2
