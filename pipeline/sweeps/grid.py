"""A sweep's TOML file, and the trials that it stands for."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, ValidationError

from oddspike.data.datasets.folder import DatasetFolder, has_splits
from oddspike.deploy import load_target
from oddspike.errors import OddspikeError, unknown_choice
from oddspike.models.registry import MODELS, is_spiking
from oddspike.pipeline.backends import chip
from oddspike.pipeline.detectors.training import MAX_SEED
from oddspike.pipeline.simulation.sources import is_built_in, is_dataset, scenario_key
from oddspike.pipeline.storage.workspace import fingerprint, key_of
from oddspike.simulator.description.loading import load_scenario
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.description.settings import LISTED, TomlTable
from oddspike.simulator.description.validation import explain
from oddspike.toml import read_toml

MAX_TRIALS = 10_000


def _as_table(value: Any) -> Any:
    return {"source": value} if isinstance(value, str) else value


T = TypeVar("T")
OneOrMore = Annotated[list[T], Field(min_length=1), LISTED]
Seeds = OneOrMore[Annotated[int, Field(ge=0, le=MAX_SEED)]]
Efforts = OneOrMore[Annotated[float, Field(gt=0)]]


class SourceEntry(TomlTable):
    source: str
    """A built-in name, or a scenario file or dataset folder, found from the sweep's file."""
    name: str | None = None
    set: list[str] = Field(default_factory=list)


class Override(TomlTable):
    seeds: Seeds | None = None
    effort: Efforts | None = None


class SweepFile(TomlTable):
    """The keys of a sweep's file."""

    name: str
    scenarios: OneOrMore[Annotated[SourceEntry, BeforeValidator(_as_table)]]
    models: OneOrMore[str]
    seeds: Seeds = Field(default_factory=lambda: [0])
    effort: Efforts = Field(default_factory=lambda: [1.0])
    false_alarms_per_min: float = Field(1.0, gt=0, le=60)
    target: str = "loihi2"
    """A chip's name, or its file, found from the sweep's file."""
    cores: int | None = None
    settings: dict[str, dict[str, OneOrMore[Any]]] = Field(default_factory=dict)
    overrides: dict[str, Override] = Field(default_factory=dict)


@dataclass(frozen=True)
class SweepData:
    """The data of some trials: a scenario to simulate, or else a folder."""

    name: str
    key: str
    scenario: Scenario | None
    folder: Path | None


@dataclass(frozen=True)
class Trial:
    """One model, trained once and evaluated."""

    source: SweepData
    model: str
    variant: str
    """The model's name, with the settings that the grid varies."""
    settings: dict[str, Any]
    effort: float
    seed: int
    false_alarms_per_min: float
    target: str
    cores: int | None

    @cached_property
    def key(self) -> str:
        chip = {"chip": [load_target(self.target).model_dump(mode="json"), self.cores]}
        return key_of(
            data=self.source.key,
            model=self.model,
            settings=self.settings,
            options=[self.effort, self.seed, self.false_alarms_per_min],
            **(chip if is_spiking(self.model) else {}),
        )

    def described(self) -> dict[str, Any]:
        """Its ``TrialInputs``."""
        names = ("key", "model", "variant", "settings", "effort", "seed")
        return {"scenario": self.source.name} | {name: getattr(self, name) for name in names}


def read_grid(path: Path) -> SweepFile:
    """Read and check the TOML file of a sweep."""
    if not path.is_file():
        raise OddspikeError(f"{path} is not a file. Give the TOML file of a sweep.")
    try:
        grid = SweepFile.model_validate({"name": path.stem} | read_toml(path))
    except ValidationError as error:
        raise OddspikeError(f"{path}: {explain(error, SweepFile)}") from None
    for key, names, known in (
        ("models", grid.models, list(MODELS)),
        ("settings", grid.settings, grid.models),
        ("overrides", grid.overrides, grid.models),
    ):
        for name in set(names) - set(known):
            raise OddspikeError(f"{path}: {key}: {unknown_choice('model', name, known)}")
    n_each = sum(math.prod(map(len, _axes(grid, model))) for model in grid.models)
    if (n_trials := n_each * len(grid.scenarios)) > MAX_TRIALS:
        raise OddspikeError(
            f"{path} has {n_trials:,} trials, but the limit is {MAX_TRIALS:,}. Split it."
        )
    return grid


def trials_of(grid: SweepFile, path: Path, data_root: Path | None) -> list[Trial]:
    """Every trial, in the order of ``grid``, which was read from ``path``.

    A dataset folder ``data_root/NAME`` stands in for the scenario of that name.
    """
    sources = [_source(entry, path, data_root) for entry in grid.scenarios]
    names = [source.name for source in sources]
    for name in {name for name in names if names.count(name) > 1}:
        raise OddspikeError(
            f"{path}: two scenarios are called {name!r}. Give one a name of its own."
        )
    beside = path.parent / grid.target
    target, trials = str(beside.resolve()) if beside.is_file() else grid.target, {}
    chip(target, grid.cores)
    for model in grid.models:
        axes = _axes(grid, model)
        for source, effort, seed, *values in itertools.product(sources, *axes):
            settings = dict(zip(grid.settings.get(model, {}), values, strict=True))
            apart = settings | ({"effort": effort} if len(axes[0]) > 1 else {})
            variant = " ".join([model, *(f"{key}={value}" for key, value in apart.items())])
            cores = grid.cores if is_spiking(model) else None
            options = effort, seed, grid.false_alarms_per_min, target, cores
            trial = Trial(source, model, variant, settings, *options)
            trials[source.name, trial.key] = trial  # a value that is listed twice counts once
    return list(trials.values())


def _axes(grid: SweepFile, model: str) -> list[list[Any]]:
    """The values to try of a model's effort, of its seed, and of each of its settings."""
    own, settings = grid.overrides.get(model, Override()), grid.settings.get(model, {})
    return [own.effort or grid.effort, own.seeds or grid.seeds, *settings.values()]


def _source(entry: SourceEntry, path: Path, data_root: Path | None) -> SweepData:
    beside = path.parent
    try:
        if is_dataset(entry.source, beside):
            if entry.set:
                raise OddspikeError(f"set changes a scenario, but {entry.source} is a folder.")
            folder = (beside / entry.source).resolve()
            return _folder_source(entry.name or folder.name, folder)
        built_in = is_built_in(entry.source, beside)
        scenario = load_scenario(entry.source if built_in else beside / entry.source, entry.set)
    except OddspikeError as error:
        raise OddspikeError(f"{path}: scenarios: {error}") from None
    name = entry.name or " ".join([Path(entry.source).stem, *entry.set])
    if data_root is not None and has_splits(data_root / name):
        return _folder_source(name, (data_root / name).resolve())
    return SweepData(name, scenario_key(scenario), scenario, None)


def _folder_source(name: str, folder: Path) -> SweepData:
    return SweepData(name, fingerprint(DatasetFolder(folder)), None, folder)
