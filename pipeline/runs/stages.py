"""A run's folder: what in it is ours, and which stages are done."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from oddspike.errors import OddspikeError
from oddspike.files import read_stamped, stamp, write_json
from oddspike.pipeline.storage.workspace import discard, discard_drafts
from oddspike.store import RESULTS_FILE

PLAN_FILE, DATA_FOLDER = "run.json", "data"
_STAGES_FOLDER = ".stages"


def model_folders(names: Sequence[str]) -> dict[str, str]:
    """Where each model is kept. The first is the headline."""
    return {name: f"models/{name}" if i else "model" for i, name in enumerate(names)}


class Stages:
    """To be used while the folder is locked."""

    def __init__(self, path: Path) -> None:
        self.path, self._stages = path, path / _STAGES_FOLDER

    def claim(self, key: str, models: Sequence[str], given_data: Path | None, force: bool) -> None:
        """Make the folder that of the run with this key: as it is, if it is so already."""
        plan = stamp("run") | {"key": key, "models": list(models), "simulated": given_data is None}
        plan_file = self.path / PLAN_FILE
        old = read_stamped(plan_file, "run") if plan_file.exists() else None
        if old is None or old["key"] != key or force:
            replaced = self._made_by(old) if old else []
            if old and not force and (self.path / "model").exists():
                raise OddspikeError(
                    f"{self.path} holds a run of other data or options. Choose another folder, "
                    "or add --force."
                )
            self._require_room(self._made_by(plan), replaced, given_data)
            self._stages.mkdir(exist_ok=True)  # from here on, the old run counts as unfinished
            for path in [*self._stages.iterdir(), *replaced]:
                discard(path)
            write_json(plan_file, plan)
        for folder in (self.path, *(self.path / name for name in ("models", "scores", "samples"))):
            discard_drafts(folder)

    @property
    def finished(self) -> bool:
        return (self.path / RESULTS_FILE).exists() and not self._stages.exists()

    def stage(self, name: str, make: Callable[[], Any]) -> Any:
        """The JSON that ``make`` gives, or that it gave before an interruption."""
        path = self._stages / f"{name}.json"
        if not path.exists():
            write_json(path, {"result": make()})
        return json.loads(path.read_bytes())["result"]

    def finish(self) -> None:
        discard(self._stages)

    def _made_by(self, plan: dict[str, Any]) -> list[Path]:
        names = [RESULTS_FILE, "report.html", "report", "samples", "scores", "spikes.npz"]
        names += [*model_folders(plan["models"]).values(), *[DATA_FOLDER] * plan["simulated"]]
        paths = [self.path / name for name in names]
        if not all(path.parent in (self.path, self.path / "models") for path in paths):
            raise OddspikeError(f"{self.path / PLAN_FILE} is damaged. Choose another folder.")
        return paths

    def _require_room(self, needed: list[Path], replaced: list[Path], data: Path | None) -> None:
        for path in needed:
            if path.exists() and path not in replaced:
                raise OddspikeError(
                    f"{path} was not made by a run, so it stays. Use another folder."
                )
        for path in replaced:
            if data is not None and data.resolve().is_relative_to(path.resolve()):
                raise OddspikeError(
                    f"{data} is part of the run to be replaced. Use another folder."
                )
