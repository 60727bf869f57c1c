"""Input past the limits that docs/limits.md states is refused within a cap on memory and time."""

import shutil

import numpy as np
import psutil
import pytest

resource = pytest.importorskip("resource")

HOUR_US = 3600 * 10**6
RECORDINGS = {
    "a huge sensor": ({"width": 10**6, "height": 10**6}, "4096"),
    "a jump of years": ({"t": np.arange(2000) + 10**15 * (np.arange(2000) >= 1000)}, "hour"),
    "an end in years": ({"start_us": 0, "end_us": 10**15}, "hour"),
    "a trickle": ({"t": np.arange(2000) * (HOUR_US // 2)}, "--time-unit"),
}


def capped():
    room = psutil.Process().memory_info().vms + (1 << 30)
    resource.setrlimit(resource.RLIMIT_AS, (room, room))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.parametrize("verb", ["train", "detect", "evaluate"])
@pytest.mark.parametrize("case", RECORDINGS)
def test_a_recording_past_a_limit(tmp_path, site_models, in_child, verb, case):
    changes, word = RECORDINGS[case]
    plain = dict.fromkeys("xyp", np.ones(2000, int)) | {"t": np.arange(2000) * 1000}
    (tmp_path / "d/train").mkdir(parents=True)
    np.savez(tmp_path / "d/train/a.npz", **plain | {"width": 40, "height": 32} | changes)
    shutil.copytree(tmp_path / "d/train", tmp_path / "d/test")
    words = {
        "train": [tmp_path / "d", "--model", "event-rate", "--out", tmp_path / "m"],
        "detect": [site_models("event-rate"), tmp_path / "d/test/a.npz"],
        "evaluate": [site_models("event-rate"), tmp_path / "d"],
    }[verb]
    status, said = in_child(capped, [verb, *words])
    assert (status, word in said, "a.npz" in said) == (2, True, True), said


@pytest.mark.parametrize(
    "change",
    [
        "camera.width=100000",
        "objects.belt.count=1000000",
        "dataset.train_s=1e12",
        "dataset.clip_s=1e9",
    ],
)
def test_a_scenario_past_a_limit(tmp_path, in_child, change):
    status, said = in_child(capped, ["run", "--set", change, "--out", tmp_path / "r"])
    assert (status, change.split(".")[0] in said) == (2, True), said
    assert not (tmp_path / "r").exists()
