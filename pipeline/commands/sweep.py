"""A grid of scenarios, models, settings and seeds, with one table and one report."""

import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from oddspike import pipeline
from oddspike.errors import OddspikeError, notify, unknown_choice
from oddspike.files import read_stamped, stamp, write_json
from oddspike.ledger import UNKNOWN, Ledger
from oddspike.pipeline.cluster import run_jobs
from oddspike.pipeline.runs.environment import environment
from oddspike.pipeline.simulation.folder import is_finished
from oddspike.pipeline.simulation.sources import needs_labels
from oddspike.pipeline.storage import reports
from oddspike.pipeline.storage.workspace import announce, locked
from oddspike.pipeline.sweeps import trials as store
from oddspike.pipeline.sweeps.grid import SweepData, Trial, read_grid, trials_of
from oddspike.progress import progress
from oddspike.report.pages.writing import EXTRAS_FOLDER, PAGE_FILE, report_ledger
from oddspike.results import SweepResults
from oddspike.store import RESULTS_FILE, read_results
from oddspike.sweep_summary import SweepSummary

_OURS = (RESULTS_FILE, PAGE_FILE, EXTRAS_FOLDER, "cells", "datasets")


def sweep(
    file: Path | str,
    out: Path | str,
    scheduler: str | None = None,
    *,
    models: Sequence[str] = (),
    scenarios: Sequence[str] = (),
    seeds: Sequence[int] = (),
    data: Path | str | None = None,
    target: Path | str | None = None,
    cores: int | None = None,
    workers: int | None = None,
    force: bool = False,
) -> SweepResults:
    """Make the trials of a TOML grid that ``out`` lacks, and give its ``results.json``.

    ``models``, ``scenarios`` and ``seeds`` choose the trials to make, while the table covers every
    finished one. A folder ``data/NAME`` stands in for simulating the scenario of that name. A trial
    that fails is reported, and tried again the next time. Several sweeps may share ``out``.
    ``target`` and ``cores`` are as for ``train``, and replace the file's.
    The added key ``this_time`` counts the chosen trials that were made, reused and failed.
    """
    file, root = Path(file), Path(out).resolve()
    if data is not None and not Path(data).is_dir():
        raise OddspikeError(f"{data} is not a folder. Give --data one that holds dataset folders.")
    if target is not None and Path(target).is_file():
        target = Path(target).resolve()
    given = {"target": target and str(target), "cores": cores}
    given = {name: value for name, value in given.items() if value is not None}
    grid = read_grid(file).model_copy(update=given)
    trials = trials_of(grid, file, None if data is None else Path(data))
    chosen = _chosen(trials, model=models, scenario=scenarios, seed=seeds)
    _claim(root)
    store.forget(root, chosen if force else [])
    wanted = [trial for trial in chosen if store.outcome(root, trial)["status"] != "done"]
    val = any(trial.source.scenario for trial in wanted) and needs_labels(grid.models)
    jobs = [
        (root, trial, _dataset(root, trial.source, val, workers, scheduler)) for trial in wanted
    ]
    n_failed = _make(jobs, workers, scheduler)
    words = [word for name, value in given.items() for word in (f"--{name}", Path(str(value)).name)]
    command = shlex.join(["oddspike", "sweep", file.name, "--out", "DIR", *words])
    grid = grid.model_copy(update={"target": Path(grid.target).name})
    repeat = {"command": command, "grid": grid.model_dump(mode="json", exclude={"scenarios"})}
    with locked(root, wait=True):
        outcomes = [store.outcome(root, trial) for trial in trials]
        results: Any = stamp("sweep") | {"name": grid.name, "cells": outcomes}
        results |= {"table": SweepSummary(outcomes).table(), "repeat": repeat | environment()}
        _write_results(root, results, force)
        reports.write_report(root)
    counts = {"made": len(wanted) - n_failed, "reused": len(chosen) - len(wanted)}
    return results | {"this_time": counts | {"failed": n_failed}}


def _chosen(trials: list[Trial], **wanted: Sequence[Any]) -> list[Trial]:
    described = [trial.described() for trial in trials]
    for axis, values in wanted.items():
        known = list(dict.fromkeys(trial[axis] for trial in described))
        for value in set(values) - set(known):
            raise unknown_choice(f"{axis} of this sweep:", str(value), map(str, known))
    return [
        trial
        for trial, own in zip(trials, described, strict=True)
        if all(own[axis] in values for axis, values in wanted.items() if values)
    ]


def _claim(root: Path) -> None:
    """Mark the folder as a sweep's, unless that would put something else at risk."""
    marker = root / store.MARKER_FILE
    # Looked for first, as another sweep that is starting writes the marker before any of them.
    found = [root / name for name in (*_OURS, "run.json") if (root / name).exists()]
    if marker.exists():
        read_stamped(marker, "sweep")
    elif found:
        raise OddspikeError(f"{found[0]} was not made by a sweep, so it stays. Use another folder.")
    else:
        write_json(marker, stamp("sweep"))
    with locked(root, wait=True):
        _ledger(root).require_replaceable([RESULTS_FILE])
        report_ledger(root).require_replaceable([PAGE_FILE])


def _ledger(root: Path) -> Ledger:
    return Ledger(root / "sweep.sha256", lambda: {RESULTS_FILE: UNKNOWN})


def _write_results(root: Path, results: SweepResults, force: bool) -> None:
    """Without ``force``, keep a copy of results whose finished trials the new grid lacks."""
    ledger, keys = _ledger(root), {trial["key"] for trial in results["cells"]}
    if not force and ledger.is_unchanged(RESULTS_FILE):
        before = cast(SweepResults, read_results(root))["cells"]
        if any(trial["status"] == "done" and trial["key"] not in keys for trial in before):
            ledger.keep_copy(RESULTS_FILE)
    ledger.write_json(RESULTS_FILE, results)
    ledger.save()


def _dataset(
    root: Path, source: SweepData, val: bool, workers: int | None, scheduler: str | None
) -> Path:
    """The folder of a source's data, which is simulated if it is not there."""
    if source.folder is not None:
        return source.folder
    home = root / "datasets" / f"{source.key}{'-val' * val}"
    with locked(home, wait=True):
        if not is_finished(home / "data"):
            announce(f"Simulating {source.name}")
            pipeline.simulate(
                source.scenario, home / "data", val=val, workers=workers, scheduler=scheduler
            )
    return home / "data"


def _make(jobs: list[tuple[Path, Trial, Path]], workers: int | None, scheduler: str | None) -> int:
    """Make the trials, and count those that fail."""
    n_failed = 0
    with closing(run_jobs(store.make, jobs, workers, scheduler, keep_going=True)) as finished:
        for index, error in progress(finished, "trials", len(jobs), "trial"):
            if error is not None:
                root, trial, _ = jobs[index]
                store.record_failure(root, trial, error)
                notify(f"{trial.variant} failed on {trial.source.name}: {error}")
                n_failed += 1
    return n_failed
