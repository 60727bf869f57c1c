"""One trained model's entry in the results of a run or a sweep."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from oddspike import deploy
from oddspike.evaluation import ScoredClip
from oddspike.model import SpikingModel
from oddspike.pipeline.detectors.assessment import assess, live_latency
from oddspike.pipeline.detectors.loading import engine_name, load
from oddspike.recording import Recording
from oddspike.results import ModelEntry


def measure_model(
    trained: Mapping[str, Any], root: Path, folder: str, recordings: Sequence[Recording]
) -> tuple[ModelEntry, list[ScoredClip]]:
    """Score ``recordings`` with the model in ``root / folder``; give its entry and the scores.

    ``trained`` is what ``train`` returned for it.
    """
    detector = load(root / folder)
    latency = live_latency(detector, recordings)  # first, as it warms the kernels up
    result = assess(detector, recordings)
    entry = {
        "model": detector.name,
        "spiking": isinstance(detector.model, SpikingModel),
        "supervised": detector.model.supervised,
        "engine": engine_name(detector),
        "folder": folder,
        "calibration": trained["calibration"],
        "training": trained["training"],
        "metrics": result.metrics,
        "ops": result.ops.summary(),
        "arithmetic_uj_per_50ms": deploy.arithmetic_energy_uj(result.ops.per_window()),
        "timing": result.timing | latency,
    }
    return cast(ModelEntry, entry), result.clips
