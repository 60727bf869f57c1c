"""Making, keeping and reading the trials of a sweep's folder."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from oddspike.data.datasets.folder import DatasetFolder
from oddspike.detector import ARRAYS_FILE, HEADER_FILE
from oddspike.errors import OddspikeError
from oddspike.ledger import UNKNOWN, Ledger
from oddspike.models.registry import find_model
from oddspike.models.training.threads import one_thread
from oddspike.pipeline.detectors.entry import measure_model
from oddspike.pipeline.detectors.training import train
from oddspike.pipeline.storage.workspace import discard, discard_drafts, locked
from oddspike.pipeline.sweeps.grid import Trial
from oddspike.results import TrialOutcome
from oddspike.store import read_trial, write_scores

MARKER_FILE = "sweep.json"
_DONE_FILE, _FAILED_FILE = "cell.json", "failed.json"
_SCORES_FILE, _WORK_FOLDER = "scores.npz", ".unfinished"
_FILES = (_DONE_FILE, _FAILED_FILE, _SCORES_FILE, f"model/{HEADER_FILE}", f"model/{ARRAYS_FILE}")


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
        ledger, draft = _ledger(home), home / _WORK_FOLDER / "model"
        ledger.require_replaceable(_FILES)
        test = DatasetFolder(data).recordings("test")
        if not test:
            raise OddspikeError(f"{trial.source.name} has no test/ to evaluate on. Add one.")
        find_model(trial.model)  # so that importing it is not timed as training
        with one_thread():  # so that a trial's numbers do not depend on the cluster
            trained = train(
                data,
                draft,
                trial.model,
                trial.seed,
                false_alarms_per_min=trial.false_alarms_per_min,
                effort=trial.effort,
                settings=trial.settings,
                target=trial.target,
                cores=trial.cores,
                force=True,
            )
            ledger.publish(draft, "model")
            entry, clips = measure_model(trained, root, f"cells/{trial.key}/model", test)
        with ledger.writing(_SCORES_FILE) as scores:
            write_scores(scores, clips)
        discard(home / _WORK_FOLDER)
        ledger.write_json(_DONE_FILE, trial.described() | dict(entry))
        ledger.remove([_FAILED_FILE])
        ledger.save()


def record_failure(root: Path, trial: Trial, error: Exception) -> None:
    """Keep the ``error`` that ended a trial, without the paths of this machine."""
    why = str(error) if isinstance(error, OddspikeError) else f"{type(error).__name__}: {error}"
    with locked(home := _home(root, trial), wait=True):
        if not (ledger := _ledger(home)).obstacle(_FAILED_FILE):
            ledger.write_json(_FAILED_FILE, {"error": why.replace(f"{root}{os.sep}", "")})


def forget(root: Path, trials: Sequence[Trial]) -> None:
    """Remove these trials' results and checkpoints, or none if the user has changed any."""
    homes = [home for trial in trials if (home := _home(root, trial)).exists()]
    for home in homes:
        with locked(home, wait=True):
            _ledger(home).require_replaceable(_FILES)
    for home in homes:
        with locked(home, wait=True):
            _ledger(home).remove(_FILES)
            discard(home / _WORK_FOLDER)


def _ledger(home: Path) -> Ledger:
    return Ledger(home / "cell.sha256", lambda: dict.fromkeys(_FILES, UNKNOWN))


def _home(root: Path, trial: Trial) -> Path:
    return root / "cells" / trial.key
