import subprocess
import sys

import numpy as np
import pytest

from oddspike import pipeline, read
from oddspike.data import write
from oddspike.recording import Interval, Recording, Truth, make_events

UNIX_US = 1_700_000_000_012_345


def test_info_describes_a_recording(tmp_path, write_clip, oddspike_command):
    path = write_clip(tmp_path / "a.npz", clock_us=UNIX_US, sized=False)
    with np.load(path) as arrays:
        counts = {"events": len(arrays["t"]), "on_events": arrays["p"].sum()}
    assert oddspike_command("info", path, "--json").json() == counts | {
        "format": "npz",
        "width": 40,
        "height": 32,
        "size_inferred": True,
        "time_unit": "us",
        "time_unit_inferred": True,
        "cameras": 1,
        "camera": 0,
        "first_t_us": UNIX_US,
        "last_t_us": UNIX_US + 1_999_999,
        "duration_s": 2.0,
    }
    given = pipeline.info(path, (64, 48))
    assert (given["width"], given["height"], given["size_inferred"]) == (64, 48, False)


def test_info_of_an_empty_recording(tmp_path):
    write(tmp_path / "a.aedat4", [], (346, 260))
    found = pipeline.info(tmp_path / "a.aedat4")
    assert (found["events"], found["first_t_us"], found["duration_s"]) == (0, None, 0)


def test_info_loads_no_heavy_library(tmp_path):
    (tmp_path / "a.bin").write_bytes(bytes.fromhex("00 46 00 2d 80 0b b8"))
    code = "import sys; from oddspike.cli import main; main(['info', 'a.bin']); print(*sys.modules)"
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "antshapes" in said
    assert not {"numba", "torch", "tonic", "faery", "h5py", "scipy"} & set(said)


def test_faery_still_imports_after_its_decoder_was_loaded_alone(tmp_path):
    (tmp_path / "a.es").write_bytes(b"Event Stream\2\0\0\1\x09\0\x09\0" + b"\x07\1\0\2\0")
    code = (
        "import oddspike; print(oddspike.read('a.es').events);"
        "import faery; print(faery.events_stream_from_file('a.es').to_array())"
    )
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert said.splitlines() == ["[(1, 6, 3, 1)]", "[(3, 1, 6,  True)]"]


def test_a_chain_of_conversions_loses_nothing(tmp_path, write_clip, oddspike_command):
    first = source = write_clip(tmp_path / "é 0.npz", clock_us=UNIX_US, size=(70, 33))
    for suffix in (".aedat4", ".h5", ".csv", ".npz"):
        assert oddspike_command("convert", source, source := tmp_path / f"é 1{suffix}").status == 0
    assert np.array_equal(read(source).events, read(first).events)
    assert read(source).sensor_size == (70, 33, 2)


def test_truth_is_kept_or_its_loss_is_told(tmp_path):
    ids = np.array([7, -1])
    truth = Truth((Interval(1, 4, "odd"),), ids, ids > 0, {"masks": np.eye(3)})
    events = make_events([1, 2], [3, 4], [5, 6], [0, 1])
    write(tmp_path / "a.npz", Recording(events, (9, 9, 2), 0, 10, truth))
    pipeline.convert(tmp_path / "a.npz", tmp_path / "b.npz")
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    with pytest.warns(match="not its truth"):
        pipeline.convert(tmp_path / "a.npz", tmp_path / "b.h5")


def test_mistakes_are_refused_and_lose_nothing(tmp_path, write_clip, oddspike_command):
    a, b = write_clip(tmp_path / "a.npz"), write_clip(tmp_path / "b.npz", seed=1)
    before = a.read_bytes(), b.read_bytes()
    assert oddspike_command("info", tmp_path / "c.npz").refused("c.npz", "does not exist")
    assert oddspike_command("info", tmp_path).refused("folder")
    assert oddspike_command("convert", a, tmp_path / "c.mp4").refused("c.mp4", ".aedat4")
    assert oddspike_command("convert", a, b).refused("--force")
    assert oddspike_command("convert", a, a, "--force").refused("Choose another name")
    assert (a.read_bytes(), b.read_bytes()) == before
