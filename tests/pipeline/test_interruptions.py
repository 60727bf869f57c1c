"""Kills, full disks and concurrent commands, for every command that works for long."""

import itertools
import json
import os
import sys

import pytest

from oddspike import pipeline
from oddspike.ledger import Ledger
from oddspike.pipeline.storage.workspace import locked

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.usefixtures("no_report")

KILLED = 137
STRIDE = int(os.environ.get("ODDSPIKE_KILL_STRIDE", "4"))
"""Writing a file takes several changes, so a stride shorter than that meets every file."""
CHANGES = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"}


@pytest.fixture(params=["simulate", "train", "run", "sweep"])
def job(request, tmp_path, site, tiny_scene, figures):
    """A command's words, less its output, and a function that reads its result."""
    (tmp_path / "grid.toml").write_text(
        f'scenarios = {json.dumps(str(site))}\nmodels = "event-rate"\nseeds = [0, 1]'
    )
    brief = ["--set", "dataset.clips_per_kind=0", "--set", "dataset.clip_s=0.2"]
    brief += ["--set", "dataset.train_s=0.4", "--workers", 1]

    def files(out):
        """A kill can leave outdated lines in a ledger, so it is compared by what it covers."""
        ledger = Ledger(out / "dataset.sha256")
        visible = (path for path in out.rglob("[!.]*") if path.is_file() and path != ledger.path)
        found = {path.relative_to(out).as_posix(): path.read_bytes() for path in visible}
        return found, set(filter(ledger.is_unchanged, found))

    def results(out):
        assert (out / "report.html").exists()
        return figures(json.loads((out / "results.json").read_text()))

    return {
        "simulate": (["simulate", tiny_scene, *brief], files),
        "train": (["train", site, "--model", "event-rate"], files),
        "run": (["run", site, "--model", "event-rate", "--baseline", "none"], results),
        "sweep": (["sweep", tmp_path / "grid.toml", "--workers", 1], results),
    }[request.param]


def dying_at(moment):
    """Dies, with no clean-up, just before the process changes the disk for the nth time."""
    count = itertools.count()

    def hook(event, arguments):
        reads = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if event in CHANGES and not reads and next(count) == moment:
            os._exit(KILLED)

    return lambda: sys.addaudithook(hook)


def finish(command, words, out):
    outcome = command(*words, "--out", out)
    assert outcome.status == 0 or outcome.refused("already"), outcome.err


def test_a_kill_at_any_moment_is_resumed_to_the_same_result(
    tmp_path, job, in_child, oddspike_command
):
    words, read = job
    finish(oddspike_command, words, tmp_path / "whole")
    expected = read(tmp_path / "whole")
    for moment in itertools.count(step=1 if words[0] == "train" else STRIDE):
        out = tmp_path / f"killed {moment}"
        status, said = in_child(dying_at(moment), [*words, "--out", out])
        if status == 0:
            break
        assert status == KILLED, said
        finish(oddspike_command, words, out)
        assert read(out) == expected, moment
    assert moment > 10


@pytest.mark.parametrize("room_bytes", [0, 300, 1200])
def test_a_full_disk_is_a_short_error_and_is_resumed(
    tmp_path, job, in_child, oddspike_command, room_bytes
):
    words, read = job
    finish(oddspike_command, words, tmp_path / "whole")

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, room_bytes))

    status, said = in_child(fill, [*words, "--out", tmp_path / "out"])
    assert status in (1, 2), said
    assert "File too large" in said
    assert "Traceback" not in said
    finish(oddspike_command, words, tmp_path / "out")
    assert read(tmp_path / "out") == read(tmp_path / "whole")


def test_a_full_disk_leaves_the_model_that_force_would_replace(tmp_path, site, in_child):
    pipeline.train(site, tmp_path / "m", "event-rate", seed=1)
    words = ["train", site, "--model", "event-rate", "--out", tmp_path / "m", "--force"]
    assert in_child(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)), words)[0] == 2
    assert pipeline.load(tmp_path / "m").provenance["seed"] == 1


@pytest.mark.parametrize(("verb", "held"), [("run", "out"), ("train", ".out.training")])
def test_a_second_command_on_one_folder_is_refused(tmp_path, site, in_child, verb, held):
    words = [verb, site, "--model", "event-rate", "--out", tmp_path / "out", "--force"]
    with locked(tmp_path / held):
        status, said = in_child(lambda: None, words)
        assert [path.name for path in (tmp_path / held).iterdir()] == [".lock"]
    assert status == 2
    assert f"another oddspike command is writing {tmp_path / 'out'}" in said
