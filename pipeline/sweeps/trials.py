"""Making, keeping and reading the trials of a sweep's folder."""

import os
from pathlib import Path
from typing import cast

from oddspike.data.datasets.folder import DatasetFolder
from oddspike.errors import OddspikeError
from oddspike.files import write_json
from oddspike.models.registry import find_model
from oddspike.models.training.threads import one_thread
from oddspike.pipeline.detectors.entry import measure_model
from oddspike.pipeline.detectors.training import train
from oddspike.pipeline.storage.workspace import LOCK_FILE, discard, discard_drafts, locked
from oddspike.pipeline.sweeps.grid import Trial
from oddspike.results import TrialOutcome
from oddspike.store import read_trial, write_scores

MARKER_FILE = "sweep.json"
_DONE_FILE, _FAILED_FILE = "cell.json", "failed.json"


def outcome(root: Path, trial: Trial) -> TrialOutcome:
    """A trial's entry in the results, whether it is done, failed or pending."""
    for status, name in (("done", _DONE_FILE), ("failed", _FAILED_FILE)):
        if (path := _home(root, trial) / name).exists():
            return read_trial(path, trial.described() | {"status": status})
    return cast(TrialOutcome, trial.described() | {"status": "pending"})


def make(root: Path, trial: Trial, data: Path) -> None:
    """Train and evaluate, unless that has been done, or is being done, by another process."""
    if not (root / MARKER_FILE).exists():
        raise OddspikeError(f"a worker cannot see {root}. Workers must share the file system.")
    home = _home(root, trial)
    with locked(home, wait=True):
        if (home / _DONE_FILE).exists():
            return
        discard_drafts(home)
        test = DatasetFolder(data).recordings("test")
        if not test:
            raise OddspikeError(f"{trial.source.name} has no test/ to evaluate on. Add one.")
        find_model(trial.model)  # so that importing it is not timed as training
        with one_thread():  # so that a trial's numbers do not depend on the cluster
            trained = train(
                data,
                home / "model",
                trial.model,
                trial.seed,
                false_alarms_per_min=trial.false_alarms_per_min,
                effort=trial.effort,
                settings=trial.settings,
                force=True,
            )
            entry, clips = measure_model(trained, root, f"cells/{trial.key}/model", test)
        write_scores(home / "scores.npz", clips)
        write_json(home / _DONE_FILE, trial.described() | dict(entry))
        discard(home / _FAILED_FILE)


def record_failure(root: Path, trial: Trial, error: Exception) -> None:
    why = str(error) if isinstance(error, OddspikeError) else f"{type(error).__name__}: {error}"
    write_json(_home(root, trial) / _FAILED_FILE, {"error": why.replace(f"{root}{os.sep}", "")})


def forget(root: Path, trial: Trial) -> None:
    """Delete all of a trial, its checkpoints too."""
    home = _home(root, trial)
    with locked(home, wait=True):
        for path in [home / _DONE_FILE, *home.iterdir()]:
            if path.name != LOCK_FILE:
                discard(path)


def _home(root: Path, trial: Trial) -> Path:
    return root / "cells" / trial.key
