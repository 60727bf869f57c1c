"""The files in which runs and sweeps keep their results: names, writing, and checked reading."""

import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from oddspike.evaluation import ScoredClip
from oddspike.files import damaged, read_json, read_stamped
from oddspike.recording import Interval
from oddspike.results import ClipSummary, RunResults, Sample, SweepResults, TrialOutcome

RESULTS_FILE, SPIKES_FILE = "results.json", "spikes.npz"


def scores_file(model: str) -> str:
    """Where a run keeps a model's scores, relative to its folder."""
    return f"scores/{model}.npz"


def sample_file(sample: Sample) -> str:
    """Where a run keeps a sample's frames, relative to its folder."""
    return f"samples/{sample['clip']}.npz"


def read_results(folder: Path) -> RunResults | SweepResults:
    """The ``results.json`` of a run's or a sweep's folder, checked against the schema."""
    path = folder / RESULTS_FILE
    results: Any = read_stamped(path, "run", "sweep")
    _check(path, results, RunResults if results["kind"] == "run" else SweepResults)
    return results


def read_trial(path: Path, known: Mapping[str, Any]) -> TrialOutcome:
    """A trial's JSON file together with the ``known`` keys, checked against the schema."""
    trial: Any = read_json(path) | dict(known)
    _check(path, trial, TrialOutcome)
    return trial


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write named arrays as one compressed npz file."""
    np.savez_compressed(path, **arrays)


def write_scores(path: Path, clips: Sequence[ScoredClip]) -> None:
    """Write each clip's score and alarm for each window."""
    arrays = {f"score_{i}": clip.score for i, clip in enumerate(clips)}
    write_arrays(path, arrays | {f"alarm_{i}": clip.alarm for i, clip in enumerate(clips)})


def read_scores(path: Path, clips: Sequence[ClipSummary]) -> list[ScoredClip]:
    """What ``write_scores`` wrote, with the truth of ``clips``. A missing file gives no clips."""
    arrays = _Arrays(path)
    return [
        ScoredClip(
            arrays[f"score_{i}"],
            arrays[f"alarm_{i}"],
            tuple(Interval(t["start_us"], t["end_us"], t["kind"]) for t in clip["intervals"]),
        )
        for i, clip in enumerate(clips if arrays else ())
    ]


@dataclass(frozen=True)
class SampleFrames:
    """Consecutive windows of a clip, as event counts beside one model's anomaly maps."""

    first_window: int
    counts: np.ndarray
    """(windows, channels, rows, columns): darker, brighter and, if known, anomalous events."""
    cell_px: int
    maps: np.ndarray
    """(windows, rows, columns), in squares of ``map_cell_px`` pixels."""
    map_cell_px: int


class RunFolder:
    """The ``results`` of the run in ``folder``, with whichever of its arrays are still there."""

    def __init__(self, folder: Path, results: RunResults) -> None:
        self.folder, self.results = folder, results
        self.headline, self.models = results["headline"], results["models"]
        self.deploy = results["deploy"]
        self.metrics = {name: m for name, entry in self.models.items() if (m := entry["metrics"])}
        """The evaluation of each model, if the data had labelled test clips."""
        if self.headline not in self.models:
            raise damaged(folder / RESULTS_FILE, f"models lacks {self.headline!r}")

    def threshold(self, model: str) -> float:
        """The score above which the model with this name raises an alarm."""
        return self.models[model]["calibration"]["threshold"]

    def clip_name(self, index: int) -> str:
        """The file name of the test clip with this index."""
        return self.results["clips"][index]["name"]

    @cached_property
    def clips(self) -> dict[str, list[ScoredClip]]:
        """Each model's scored test clips."""
        return {
            model: scored
            for model in self.models
            if (scored := read_scores(self.folder / scores_file(model), self.results["clips"]))
        }

    def frames(self, sample: Sample) -> dict[str, SampleFrames]:
        """One of the results' ``samples``, with the maps of each model."""
        arrays = _Arrays(self.folder / sample_file(sample))
        models = [model for model in self.clips if f"maps_{model}" in arrays]
        for model in models:
            lengths = {i: len(clip.score) for i, clip in enumerate(self.clips[model])}
            if sample["first_window"] + len(arrays["counts"]) > lengths.get(sample["clip"], -1):
                raise damaged(arrays.path, f"it does not match {scores_file(model)}")
        return {
            model: SampleFrames(
                sample["first_window"],
                arrays["counts"],
                int(arrays["counts_cell_px"]),
                arrays[f"maps_{model}"],
                int(arrays[f"cell_px_{model}"]),
            )
            for model in models
        }

    def spikes(self) -> tuple[dict[str, tuple[np.ndarray, np.ndarray]], int]:
        """The steps and neuron indices of each layer's sampled spikes, and the step in µs."""
        arrays = _Arrays(self.folder / SPIKES_FILE)
        names = map(str, arrays.get("layers", ()))
        layers = {name: (arrays[f"step_{name}"], arrays[f"index_{name}"]) for name in names}
        return layers, int(arrays.get("step_us", 0))


class _Arrays(dict[str, np.ndarray]):
    """The arrays of an npz file, or none if the file is missing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.is_file():
            try:
                with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
                    self.update(stored)
            except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
                raise damaged(path, error) from error

    def __missing__(self, name: str) -> NoReturn:
        raise damaged(self.path, f"it has no {name}")


def _check(path: Path, content: Any, schema: Any) -> None:
    from pydantic import TypeAdapter, ValidationError  # slow to import

    try:
        TypeAdapter(list[schema], config={"allow_inf_nan": False}).validate_json(
            json.dumps([content]), strict=True
        )
    except ValidationError as error:
        # Every member of a union reports errors; the deepest is that of the one that was meant.
        fault = max(error.errors(), key=lambda each: len(each["loc"]))
        raise damaged(path, f"{'.'.join(map(str, fault['loc'][1:]))}: {fault['msg']}") from None
