"""What a run is asked to do, and how the default run is kept short."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from oddspike.data.datasets.folder import DatasetFolder
from oddspike.deploy import load_target
from oddspike.errors import OddspikeError, unknown_choice
from oddspike.models.registry import MODELS
from oddspike.pipeline.backends import chip
from oddspike.pipeline.detectors.training import origin, require_sensible, training_folder
from oddspike.pipeline.simulation.sources import is_built_in, is_dataset, scenario_key
from oddspike.pipeline.storage.workspace import fingerprint, key_of
from oddspike.simulator.description.loading import load_scenario
from oddspike.simulator.description.scenario import Scenario

BASELINES = ("event-rate", "evan", "future-frame")
SHORT_DATASET = {"clips_per_kind": 4, "normal_clips": 12}
"""The normal data stay whole: they cost seconds, and the threshold needs them."""
SHORT_EFFORT = 0.15
"""The share of their training steps that baselines get in a shortened run."""
SHORT_SNN_EFFORT = 0.35
"""The share that ``snn`` gets there, on a built-in scenario."""


@dataclass(frozen=True)
class RunPlan:
    """The options of ``run`` that its results depend on. The first model is the headline."""

    source: Scenario | Path | str
    models: tuple[str, ...]
    full: bool
    effort: float | None
    seed: int | None
    false_alarms_per_min: float
    overrides: tuple[str, ...]
    target: str
    cores: int | None
    sensor_size: tuple[int, ...] | None
    resize: bool

    @cached_property
    def given_data(self) -> Path | None:
        if isinstance(self.source, Scenario) or not is_dataset(self.source):
            return None
        if self.overrides:
            raise OddspikeError(f"--set changes a scenario, but {self.source} is a dataset folder.")
        return Path(self.source)

    @cached_property
    def scenario(self) -> Scenario | None:
        if self.given_data is not None:
            return None
        return load_scenario(self.source, [*self._short_dataset, *self._changes])

    @property
    def name(self) -> str:
        return self.scenario.name if self.scenario else Path(str(self.source)).resolve().name

    def effort_of(self, model: str) -> float:
        if self.effort is not None:
            return self.effort
        if model == self.models[0]:
            return SHORT_SNN_EFFORT if model == "snn" and self._short_dataset else 1.0
        return 1.0 if self.full else SHORT_EFFORT

    def checked_key(self) -> str:
        """A name for these inputs, whose mistakes are found here before anything is written."""
        for model in self.models:
            if model not in MODELS:
                raise unknown_choice("model", model, MODELS)
            require_sensible(self.false_alarms_per_min, self.effort_of(model), self.seed or 0)
        chip(self.target, self.cores)
        if self.scenario is None:
            data = fingerprint(training_folder(str(self.source), self.sensor_size, self.resize))
        else:
            data = scenario_key(self.scenario)
        return key_of(
            data=data,
            efforts=[(model, self.effort_of(model)) for model in self.models],
            options=[
                self.seed or 0,
                float(self.false_alarms_per_min),
                self.sensor_size,
                self.resize,
            ],
            target=load_target(self.target).model_dump(mode="json"),
            cores=self.cores,
        )

    def shortening(self) -> str | None:
        """A sentence on what is less than in the benchmark, if anything is."""
        cuts = []
        if self.scenario and self.scenario != load_scenario(self.source, self._changes):
            dataset = self.scenario.dataset
            cuts.append(
                f"{dataset.clips_per_kind} test clips of each kind and "
                f"{dataset.normal_clips} normal ones"
            )
        headline, *baselines = self.models
        groups = {headline if self.effort is None else "every model": headline}
        if self.effort is None and baselines:
            groups["the baselines"] = baselines[0]
        for name, model in groups.items():
            if (share := self.effort_of(model)) < 1:
                cuts.append(f"{100 * share:g}% of the usual training steps for {name}")
        if not cuts:
            return None
        remedy = "Add --full" if self.effort is None else "Use --full without --effort"
        return f"This run is shortened: {'; '.join(cuts)}. {remedy} for the benchmark's figures."

    def recipe(self, data: DatasetFolder) -> dict[str, Any]:
        """What is needed to repeat the run, with files named without their folders."""
        if isinstance(self.source, Scenario):
            source = "SCENARIO"
        elif is_built_in(self.source):
            source = str(self.source)
        else:
            source = f"./{Path(self.source).resolve().name}"
        options = {
            "--model": self.models[0] if self.models[0] != "snn" else None,
            "--effort": self.effort,
            "--seed": self.seed,
            "--false-alarms-per-min": self.false_alarms_per_min,
            "--target": Path(self.target).name,
            "--cores": self.cores,
            "--sensor-size": self.sensor_size and "{}x{}".format(*self.sensor_size),
        }
        words = ["oddspike", "run", source, "--out", "DIR"]
        words += ["--full"] * self.full + ["--resize"] * self.resize
        pairs = [(name, value) for name, value in options.items() if value is not None]
        if self.models[1:] != BASELINES:
            pairs += [("--baseline", name) for name in self.models[1:] or ["none"]]
        pairs += [("--set", change) for change in self.overrides]
        return {
            "command": shlex.join([*words, *(str(word) for pair in pairs for word in pair)]),
            "seed": self.seed or 0,
            "scenario": origin(data)["scenario"],
            "data_sha256": fingerprint(data),
        }

    @property
    def _changes(self) -> list[str]:
        return [*self.overrides, *([] if self.seed is None else [f"seed={self.seed}"])]

    @property
    def _short_dataset(self) -> list[str]:
        """The amounts in a user's own scenario are the user's choice."""
        if self.full or isinstance(self.source, Scenario) or not is_built_in(self.source):
            return []
        usual = load_scenario(self.source).dataset
        return [f"dataset.{k}={min(v, getattr(usual, k))}" for k, v in SHORT_DATASET.items()]
