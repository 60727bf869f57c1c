"""Making, keeping and reading the cells of a sweep's folder."""

import json
import os
from pathlib import Path
from typing import Any

from oddspike.data.datasets.folder import DatasetFolder
from oddspike.errors import OddspikeError
from oddspike.files import write_json
from oddspike.models.registry import find_model
from oddspike.models.training.threads import one_thread
from oddspike.pipeline.detectors.entry import trial, write_scores
from oddspike.pipeline.detectors.training import train
from oddspike.pipeline.storage.workspace import LOCK_FILE, discard, discard_drafts, locked
from oddspike.pipeline.sweeps.grid import Cell

MARKER_FILE = "sweep.json"
_DONE_FILE, _FAILED_FILE = "cell.json", "failed.json"


def outcome(root: Path, cell: Cell) -> dict[str, Any]:
    """A cell's entry in the results, whatever has become of it."""
    for status, name in (("done", _DONE_FILE), ("failed", _FAILED_FILE)):
        if (path := _home(root, cell) / name).exists():
            return json.loads(path.read_bytes()) | cell.described() | {"status": status}
    return cell.described() | {"status": "pending"}


def make(root: Path, cell: Cell, data: Path) -> None:
    """Train and evaluate, unless that has been done, or is being done, by another process."""
    if not (root / MARKER_FILE).exists():
        raise OddspikeError(f"a worker cannot see {root}. Workers must share the file system.")
    home = _home(root, cell)
    with locked(home, wait=True):
        if (home / _DONE_FILE).exists():
            return
        discard_drafts(home)
        test = DatasetFolder(data).recordings("test")
        if not test:
            raise OddspikeError(f"{cell.source.name} has no test/ to evaluate on. Add one.")
        find_model(cell.model)  # so that importing it is not timed as training
        with one_thread():  # so that a cell's numbers do not depend on the cluster
            trained = train(
                data,
                home / "model",
                cell.model,
                cell.seed,
                false_alarms_per_min=cell.false_alarms_per_min,
                effort=cell.effort,
                settings=cell.settings,
                force=True,
            )
            entry, clips = trial(trained, root, f"cells/{cell.key}/model", test)
        write_scores(home / "scores.npz", clips)
        write_json(home / _DONE_FILE, cell.described() | entry)
        discard(home / _FAILED_FILE)


def record_failure(root: Path, cell: Cell, error: Exception) -> None:
    why = str(error) if isinstance(error, OddspikeError) else f"{type(error).__name__}: {error}"
    write_json(_home(root, cell) / _FAILED_FILE, {"error": why.replace(f"{root}{os.sep}", "")})


def forget(root: Path, cell: Cell) -> None:
    """Delete all of a cell, its checkpoints too."""
    home = _home(root, cell)
    with locked(home, wait=True):
        for path in [home / _DONE_FILE, *home.iterdir()]:
            if path.name != LOCK_FILE:
                discard(path)


def _home(root: Path, cell: Cell) -> Path:
    return root / "cells" / cell.key
