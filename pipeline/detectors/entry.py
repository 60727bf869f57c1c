"""One trained model's entry in the results of a run or a sweep."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oddspike import deploy
from oddspike.evaluation import ScoredClip
from oddspike.files import atomic
from oddspike.model import SpikingModel
from oddspike.pipeline.detectors.assessment import assess, live_latency
from oddspike.pipeline.detectors.loading import engine_name, load
from oddspike.recording import Recording


def trial(
    trained: Mapping[str, Any], root: Path, folder: str, recordings: Sequence[Recording]
) -> tuple[dict[str, Any], list[ScoredClip]]:
    """Measure the model that ``train`` stored in ``root / folder``, given what it returned."""
    detector = load(root / folder)
    latency = live_latency(detector, recordings)  # first, as it warms the kernels up
    result = assess(detector, recordings)
    entry = {
        "model": detector.name,
        "spiking": isinstance(detector.model, SpikingModel),
        "engine": engine_name(detector),
        "folder": folder,
        "calibration": trained["calibration"],
        "training": trained["training"],
        "metrics": result.metrics,
        "ops": result.ops.summary(),
        "arithmetic_uj_per_50ms": deploy.arithmetic_energy_uj(result.ops.per_window()),
        "timing": result.timing | latency,
    }
    return entry, result.clips


def write_scores(path: Path, clips: Sequence[ScoredClip]) -> None:
    """Each clip's score and alarm, for the report's timelines."""
    arrays = {f"score_{i}": clip.score for i, clip in enumerate(clips)}
    write_arrays(path, arrays | {f"alarm_{i}": clip.alarm for i, clip in enumerate(clips)})


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic(path) as draft:
        np.savez_compressed(draft, **arrays)
