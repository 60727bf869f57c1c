import subprocess
import sys
from dataclasses import replace

import faery
import numpy as np
import pytest

from oddspike.data import read, write
from oddspike.errors import OddspikeError
from oddspike.recording import Interval, Recording, Truth

SUFFIXES = [".npz", ".aedat4", ".h5", ".CSV"]
UNIX_US = 1_700_000_000_012_345


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("n_events", [0, 1, 20_000])
@pytest.mark.parametrize("span_us", [(None, None), (UNIX_US - 7, UNIX_US + 10**6)])
def test_nothing_is_lost(tmp_path, random_events, read_noting, suffix, n_events, span_us):
    events = random_events(20_000, start_us=UNIX_US)[:n_events]
    assert write(tmp_path / f"a{suffix}", Recording(events, (346, 260, 2), *span_us)) == n_events
    back, notes = read_noting(tmp_path / f"a{suffix}", None)
    assert np.array_equal(back.events, events)
    assert (back.sensor_size, back.stated_start_us, back.stated_end_us) == ((346, 260, 2), *span_us)
    assert (back.truth, notes) == (None, "")


def test_other_programs_read_our_files(tmp_path, random_events):
    events = random_events()
    for suffix in (".aedat4", ".npz", ".csv"):
        write(tmp_path / f"a{suffix}", events, (240, 180), start_us=0)
    expected = [(t, x, y, p) for x, y, t, p in events.tolist()]
    assert faery.events_stream_from_file(tmp_path / "a.aedat4").to_array().tolist() == expected
    assert np.array_equal(np.loadtxt(tmp_path / "a.csv", delimiter=",", skiprows=1), expected)
    with np.load(tmp_path / "a.npz") as arrays:
        assert np.array_equal(np.stack([arrays[name] for name in "txyp"], axis=1), expected)
        assert (arrays["width"], arrays["height"]) == (240, 180)


def test_npz_keeps_all_truth_and_its_bytes_however_it_is_cut(tmp_path, random_events):
    events, size = random_events(), (240, 180, 2)
    ids, masks = np.arange(3000) ** 2 - 1, np.random.default_rng(0).random((6, 4, 5)) < 0.5
    intervals = Interval(5, 9, "é"), Interval(400_000, 500_000, "longer")
    truth = Truth(intervals, ids, ids % 3 == 0, {"masks": masks})
    write(tmp_path / "whole.npz", Recording(events, size, 0, 10**6, truth))
    halves = [(slice(100), slice(1), 0, 30_000), (slice(100, None), slice(1, None), 30_000, 10**6)]
    pieces = (
        Recording(
            events[a],
            size,
            *span,
            Truth(intervals[b], ids[a], ids[a] % 3 == 0, {"masks": masks[b]}),
        )
        for a, b, *span in halves
    )
    write(tmp_path / "pieces.npz", pieces)
    assert (tmp_path / "whole.npz").read_bytes() == (tmp_path / "pieces.npz").read_bytes()
    back = read(tmp_path / "whole.npz").truth
    assert back.intervals == intervals
    assert np.array_equal(back.object_ids, ids)
    assert np.array_equal(back.anomalous, truth.anomalous)
    assert np.array_equal(back.extras["masks"], masks)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, random_events, suffix):
    events, path = random_events(), tmp_path / f"a{suffix}"
    path.write_text("precious")
    with pytest.raises(OddspikeError, match="already exists"):
        write(path, events, (240, 180))
    with pytest.raises(OddspikeError, match="time order"):
        write(path, [events, events], (240, 180), force=True)
    assert [item.read_text() for item in tmp_path.iterdir()] == ["precious"]


FULL_DISK = """
import resource, sys
from pathlib import Path
import numpy as np
from oddspike.data import write
from oddspike.recording import make_events

path = Path(sys.argv[1])
for n in (100, 100_000):
    events = make_events(np.arange(n) % 97, np.arange(n) % 89, np.arange(n) * 7, 1)
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    write(path, events, (99, 99), force=True)
    whole = path.read_bytes()
    for missing in (1, 3, 9, 60, len(whole) // 2, len(whole) - 10):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) - missing, -1))
        try:
            write(path, events, (99, 99), force=True)
        except OSError as error:
            print(error.filename == str(path), path.read_bytes() == whole)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files as Linux does")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_full_disk_is_a_plain_error_and_keeps_the_old_file(tmp_path, suffix):
    command = [sys.executable, "-B", "-c", FULL_DISK, tmp_path / f"a{suffix}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr, done.stdout) == (0, "", "True True\n" * 12)
    assert len(list(tmp_path.iterdir())) == 1


def test_what_would_not_read_back_is_refused(tmp_path, random_events):
    good = Recording(random_events(), (240, 180, 2))
    for bad, cause in [
        (replace(good, sensor_size=(180, 240, 2)), "x must be from 0 to 179"),
        (replace(good, stated_start_us=10**5), "before the stated start"),
        (replace(good, truth=Truth(anomalous=np.ones(3, bool))), "one entry for each event"),
    ]:
        with pytest.raises(OddspikeError, match=cause):
            write(tmp_path / "a.npz", bad)
