import os
import sys
import traceback
import warnings

import pytest

from oddspike.cli import main
from oddspike.pipeline.storage import reports
from oddspike.report.pages.writing import write_files

TINY_SCENE = """\
extends = "conveyor"
camera = { width = 40, height = 32 }
dataset = { clip_s = 2.0, train_s = 4.0, clips_per_kind = 1, normal_clips = 1 }
"""


@pytest.fixture
def no_report(monkeypatch):
    """Skips the drawing, which takes seconds."""
    monkeypatch.setattr(reports, "write_report", lambda folder: write_files(folder, b"", {}))


@pytest.fixture(scope="session")
def tiny_scene(tmp_path_factory):
    path = tmp_path_factory.mktemp("scene") / "tiny.toml"
    path.write_text(TINY_SCENE)
    return path


@pytest.fixture(scope="session")
def figures():
    """Gives what must not depend on how, or how fast, a run or a sweep was made."""

    def of(results):
        entries = results["cells"] if "cells" in results else results["models"].values()
        return [[entry[key] for key in ("calibration", "metrics", "ops")] for entry in entries]

    return of


def _in_child(prepare, words):
    """The status and stderr of the command, in a process that ``prepare`` has set up."""
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # on forking beside threads
        pid = os.fork()
    if pid == 0:
        status = 99
        try:
            sys.stderr = sys.stdout = os.fdopen(writing, "w", buffering=1)
            prepare()
            status = main([str(word) for word in words])
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        said = pipe.read()
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), said


@pytest.fixture(scope="session")
def in_child():
    return _in_child
