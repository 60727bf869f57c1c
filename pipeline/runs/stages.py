"""Taking over a run's folder, and keeping track of which stages are done."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from oddspike.data.datasets.folder import MANIFEST_FILE
from oddspike.detector import ARRAYS_FILE, HEADER_FILE
from oddspike.errors import OddspikeError
from oddspike.files import damaged, read_json, read_stamped, stamp, write_json
from oddspike.ledger import UNKNOWN, Ledger
from oddspike.pipeline.simulation.folder import SimulatedFolder, is_finished
from oddspike.pipeline.storage.workspace import discard, discard_drafts, locked
from oddspike.report.pages.writing import EXTRAS_FOLDER, PAGE_FILE, report_ledger
from oddspike.store import RESULTS_FILE, SPIKES_FILE, scores_file

PLAN_FILE, DATA_FOLDER = "run.json", "data"


def model_folders(names: Sequence[str]) -> dict[str, str]:
    """Where each of these models is kept. The first is the headline."""
    return {name: f"models/{name}" if i else "model" for i, name in enumerate(names)}


class Stages:
    """The progress of the run in the folder ``path``, which must be locked."""

    def __init__(self, path: Path) -> None:
        self.path, self.work = path, path / ".stages"
        """``work`` holds the stages' results and unfinished models, until the run is finished."""
        self._old = read_stamped(path / PLAN_FILE, "run") if (path / PLAN_FILE).exists() else {}
        if self._old and not isinstance(self._old.get("models"), list):
            raise damaged(path / PLAN_FILE, "it lists no models")
        self.ledger = Ledger(path / "run.sha256", self._unrecorded)

    def claim(self, key: str, models: Sequence[str], given_data: Path | None, force: bool) -> None:
        """Prepare the folder for the run with this key: resume that run, or replace another.

        ``given_data`` is the run's dataset folder, or None if the run simulates one.
        """
        resumes = self._old.get("key") == key and (self.work.exists() or self.finished)
        if force or not resumes:
            self._require_room(key, models, given_data, force)
            self.work.mkdir(exist_ok=True)  # from here on, the old run counts as unfinished
            for path in self.work.iterdir():
                discard(path)
            self._remove_old_run(simulates=given_data is None)
            plan = {"key": key, "models": list(models), "simulated": given_data is None}
            self.ledger.write_json(PLAN_FILE, stamp("run") | plan)
        for name in ("", "models", "scores", "samples", EXTRAS_FOLDER):
            discard_drafts(self.path / name)

    @property
    def finished(self) -> bool:
        return (self.path / RESULTS_FILE).exists() and not self.work.exists()

    def stage(self, name: str, make: Callable[[], Any]) -> Any:
        """The JSON that ``make`` gives, or that it gave before an interruption."""
        path = self.work / f"{name}.json"
        if not path.exists():
            write_json(path, {"result": make()})
        return read_json(path)["result"]

    def finish(self) -> None:
        """Mark the run as finished."""
        self.ledger.save()
        discard(self.work)

    def _require_room(
        self, key: str, models: Sequence[str], data: Path | None, force: bool
    ) -> None:
        """Refuse, before anything is removed, whatever would stop the new run or lose a file."""
        old_data, simulated = self.path / DATA_FOLDER, self._old.get("simulated")
        needed = [DATA_FOLDER] * (data is None and not simulated)
        if not self._old:
            needed += [*_files(models), *model_folders(models).values()]
            needed += [PAGE_FILE, EXTRAS_FOLDER, "samples", "scores"]
        for path in filter(Path.exists, (self.path / name for name in needed)):
            raise OddspikeError(f"{path} was not made by a run, so it stays. Use another folder.")
        report = report_ledger(self.path)
        results = {*self.ledger.outputs(), *report.outputs()} - {PLAN_FILE}
        if not force and (results or (simulated and is_finished(old_data))):
            same = self._old.get("key") == key
            what = "parts of this run" if same else "a run of other data or options"
            raise OddspikeError(f"{self.path} holds {what}. Choose another folder, or add --force.")
        self.ledger.require_replaceable([*self.ledger.outputs(), *_files(models)])
        report.require_replaceable([PAGE_FILE])
        if simulated:
            if data is not None and data.resolve().is_relative_to(old_data.resolve()):
                raise OddspikeError(
                    f"{data} is part of the run to be replaced. Use another folder."
                )
            if old_data.is_symlink():
                self.ledger.require_replaceable([DATA_FOLDER])
            SimulatedFolder(old_data).require_removable()

    def _remove_old_run(self, simulates: bool) -> None:
        for ledger in (self.ledger, report_ledger(self.path)):
            if outputs := ledger.outputs():
                ledger.save()  # the page that lists an earlier release's files is about to go
                ledger.remove(name for name in outputs if name != PLAN_FILE)
                ledger.save()
        data = self.path / DATA_FOLDER
        if self._old.get("simulated") and (data / MANIFEST_FILE).exists():
            with locked(data):
                SimulatedFolder(data).remove(keep_manifest=simulates)

    def _unrecorded(self) -> dict[str, str]:
        if not self._old:
            return {}
        samples = [f"samples/{p.name}" for p in self.path.glob("samples/*.npz") if p.stem.isdigit()]
        return dict.fromkeys([PLAN_FILE, *_files(self._old["models"]), *samples], UNKNOWN)


def _files(models: Sequence[str]) -> list[str]:
    """The outputs of a run of these models, other than its data, samples and report."""
    homes = model_folders(models).values()
    files = [f"{home}/{file}" for home in homes for file in (HEADER_FILE, ARRAYS_FILE)]
    return [RESULTS_FILE, SPIKES_FILE, *map(scores_file, models), *files]
