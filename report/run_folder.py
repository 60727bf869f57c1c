"""Reading what ``oddspike run`` leaves for the report."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from oddspike.evaluation import ScoredClip
from oddspike.recording import Interval
from oddspike.report.pages.player import Footage

Json = dict[str, Any]


class RunFolder:
    """A run's results, with its scores, footage and spikes wherever they were kept."""

    def __init__(self, folder: Path, results: Json) -> None:
        self.folder, self.results = folder, results
        self.headline: str = results["headline"]
        self.models: dict[str, Json] = results["models"]
        self.deploy: Json | None = results["deploy"]
        self.metrics: dict[str, Json] = {
            name: entry["metrics"] for name, entry in self.models.items() if entry["metrics"]
        }
        """The evaluation of each model, if the data had labelled test clips."""

    def threshold(self, model: str) -> float:
        return self.models[model]["calibration"]["threshold"]

    def clip_name(self, index: int) -> str:
        return self.results["clips"][index]["name"]

    @cached_property
    def clips(self) -> dict[str, list[ScoredClip]]:
        """Each model's scored test clips."""
        truths = [tuple(Interval(**i) for i in clip["intervals"]) for clip in self.results["clips"]]
        scored = {}
        for model in self.models:
            if arrays := self._arrays(f"scores/{model}.npz"):
                scored[model] = [
                    ScoredClip(arrays[f"score_{i}"], arrays[f"alarm_{i}"], truth)
                    for i, truth in enumerate(truths)
                ]
        return scored

    def footage(self, sample: Json) -> dict[str, Footage]:
        """One of the results' ``samples``, as each model saw it."""
        arrays = self._arrays(f"samples/{sample['clip']}.npz")
        return {
            model: Footage(
                sample["first_window"],
                arrays["counts"],
                int(arrays["counts_cell_px"]),
                arrays[f"maps_{model}"],
                int(arrays[f"cell_px_{model}"]),
            )
            for model in self.clips
            if f"maps_{model}" in arrays
        }

    def spikes(self) -> tuple[dict[str, tuple[np.ndarray, np.ndarray]], int]:
        """The steps and neuron indices of each layer's sampled spikes, and the step in µs."""
        arrays = self._arrays("spikes.npz")
        names = map(str, arrays.get("layers", ()))
        layers = {name: (arrays[f"step_{name}"], arrays[f"index_{name}"]) for name in names}
        return layers, int(arrays.get("step_us", 0))

    def _arrays(self, name: str) -> dict[str, np.ndarray]:
        if not (self.folder / name).is_file():
            return {}
        with np.load(self.folder / name) as arrays:
            return dict(arrays)
