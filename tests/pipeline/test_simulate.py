import json
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

from oddspike import read
from oddspike.data import DatasetFolder
from oddspike.errors import OddspikeError, OddspikeWarning
from oddspike.pipeline import scenario, simulate
from oddspike.pipeline.simulation.antshapes_export import _EVENT_RECORD, ANOMALY_RECORD, _packed
from oddspike.pipeline.simulation.folder import is_finished
from oddspike.pipeline.storage.workspace import locked
from oddspike.simulator import BUILT_IN, Clip, load_scenario, record

SMALL = {
    "camera.frame_us": 5000,
    "dataset": {"train_s": 1.5, "clip_s": 1, "clips_per_kind": 1, "normal_clips": 1},
    "anomalies": {"fast": {"speed": 2.5}},
}


def small(**changes):
    return load_scenario("conveyor", SMALL | changes)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_the_folder_holds_the_clips_and_their_labels(tmp_path):
    result = simulate(small(), tmp_path / "my dàta", seed=5, val=True)
    assert (result["clips"], result["recorded_s"]) == (6, 5.5)
    folder = DatasetFolder(tmp_path / "my dàta")
    assert folder.manifest["seed"] == folder.manifest["scenario"]["seed"] == 5
    assert [clip.duration_us for clip in folder.recordings("train")] == [1_000_000, 500_000]
    fast, normal = folder.recordings("val")
    expected = record(small(seed=5), Clip("fast", split="val"))
    assert fast.truth.intervals == expected.truth.intervals != normal.truth.intervals == ()
    np.testing.assert_array_equal(fast.events, expected.events)
    np.testing.assert_array_equal(fast.truth.object_ids, expected.truth.object_ids)


def test_a_seed_gives_the_same_bytes_with_any_number_of_workers(tmp_path):
    for workers in 1, 2:
        simulate(small(**{"extras.keep": ["masks"]}), tmp_path / str(workers), workers=workers)
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_a_killed_simulation_resumes_and_leaves_no_half_clip(tmp_path):
    amounts = ["dataset={train_s=20, clips_per_kind=0, normal_clips=1}", "camera.frame_us=2000"]
    cut = tmp_path / "cut"
    command = [sys.executable, "-m", "oddspike.cli", "simulate", "conveyor", "--out", str(cut)]
    with subprocess.Popen([*command, *(f"--set={amount}" for amount in amounts)]) as process:
        while process.poll() is None and not (cut / "train/train-normal-000.npz").exists():
            time.sleep(0.01)
        process.kill()
    with pytest.raises(OddspikeError, match="interrupted"):
        DatasetFolder(cut).files("train")
    kept = list(cut.glob("train/*.npz"))
    assert {read(path).duration_us for path in kept} == {4_000_000}
    assert simulate("conveyor", cut, overrides=amounts)["clips_made"] == 6 - len(kept)
    simulate("conveyor", tmp_path / "whole", overrides=amounts)
    assert contents(cut) == contents(tmp_path / "whole")
    assert not list(cut.rglob(".draft-*"))


def test_a_full_disk_leaves_a_folder_that_resumes(tmp_path, monkeypatch):
    def no_space(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(np.lib.format, "write_array_header_1_0", no_space)
        simulate(small(), tmp_path)
    assert sorted(contents(tmp_path)) == ["dataset.json", "dataset.sha256"]
    assert not is_finished(tmp_path)
    simulate(small(), tmp_path)
    assert is_finished(tmp_path)


def test_a_dataset_is_replaced_only_by_force_and_val_can_be_added(tmp_path):
    simulate(small(), tmp_path)
    assert simulate(small(), tmp_path, val=True)["clips_made"] == 2
    before = contents(tmp_path)
    for options in {"val": True}, {"seed": 1}, {"renderer": "nmba", "force": True}:
        with pytest.raises(OddspikeError, match=r"--force|Did you mean 'numba'"):
            simulate(small(), tmp_path, **options)
    assert contents(tmp_path) == before
    (tmp_path / "notes.txt").write_text("mine")
    simulate(small(), tmp_path, seed=1, force=True)
    assert not (tmp_path / "val").exists()
    assert contents(tmp_path)["notes.txt"] == b"mine"
    assert contents(tmp_path)["labels.csv"] != before["labels.csv"]


@pytest.mark.parametrize("simulated", [False, True])
def test_force_spares_a_users_recordings(tmp_path, simulated):
    if simulated:
        simulate(small(), tmp_path)
    (tmp_path / "test").mkdir(exist_ok=True)
    (tmp_path / "test/mine.aedat4").write_text("precious")
    before = contents(tmp_path)
    with pytest.raises(OddspikeError, match="did not make"):
        simulate(small(), tmp_path, force=True)
    assert contents(tmp_path) == before


def test_two_simulations_cannot_share_a_folder(tmp_path):
    with locked(tmp_path), pytest.raises(OddspikeError, match="another oddspike command"):
        simulate(small(), tmp_path)


def test_an_anomaly_that_is_never_seen_is_reported(tmp_path):
    with pytest.warns(OddspikeWarning, match="test-fast-000.npz, count as normal"):
        simulate(small(**{"objects.belt.size": 2}), tmp_path)


def test_a_stereo_pair(tmp_path):
    simulate(small(**{"camera.stereo_baseline": 5}), tmp_path)
    left, right = (read(tmp_path / side / "test-fast-000.npz") for side in ("test", "right"))
    lag_us = right.truth.intervals[0].start_us - left.truth.intervals[0].start_us
    assert lag_us == pytest.approx(5 / 150 * 1e6, rel=0.3)


def test_antshapes_records_have_the_programs_bytes():
    x, y = np.array([70]), np.array([45])
    assert _packed(_EVENT_RECORD, x, y, 3000 + 2**23).hex(" ") == "00 46 00 2d 80 0b b8"
    assert _packed(ANOMALY_RECORD, x, y, 3000 | 1).hex(" ") == "00 46 2d 00 00 0b b9"


@pytest.mark.filterwarnings("ignore::oddspike.errors.OddspikeWarning")
def test_an_antshapes_export_reads_back(tmp_path):
    simulate(small(), tmp_path, layout="antshapes")
    assert json.loads((tmp_path / "split.json").read_text()) == {"train": [0, 1], "test": [2, 3]}
    expected = record(small(**{"extras.keep": ["objects"]}), Clip("fast"))
    normal, fast = DatasetFolder(tmp_path).recordings("test")
    np.testing.assert_array_equal(fast.events, expected.events)
    assert not normal.truth.intervals
    assert fast.start_us + fast.truth.intervals[0].start_us == expected.truth.intervals[0].start_us
    assert (tmp_path / "3/objects.bin").read_bytes()[0] == expected.truth.extras["objects"][0][2]
    assert np.asarray(Image.open(tmp_path / "3/label/150.png")).sum() >= 20 * 255
    assert set(np.unique(Image.open(tmp_path / "3/view_spikes/150.png"))) == {0, 128, 255}
    with pytest.raises(OddspikeError, match="clock ends"):
        simulate(small(), tmp_path / "long", layout="antshapes", overrides=["dataset.clip_s=9"])


def test_scenarios_are_listed_and_printed():
    assert [line.split()[0] for line in scenario().splitlines()] == list(BUILT_IN)
    assert "[objects.belt]" in scenario("conveyor")
