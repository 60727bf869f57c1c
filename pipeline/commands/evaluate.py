"""Measuring a detector on labelled recordings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oddspike.data.datasets.folder import DatasetFolder
from oddspike.errors import OddspikeError
from oddspike.pipeline.detectors.assessment import assess
from oddspike.pipeline.detectors.loading import engine_name, load


def evaluate(
    model: Path | str,
    data: Path | str,
    engine: str | None = None,
    *,
    split: str = "test",
    sensor_size: Sequence[int] | None = None,
    resize: bool = False,
    time_unit: str | None = None,
    camera: int | None = None,
) -> dict[str, Any]:
    """The benchmark's metrics on a split of ``data``, and the operations counted on it.

    A figure that the data cannot give, such as AUROC with one class only, is None, and
    ``undefined`` says why.
    """
    detector = load(model, engine)
    size = detector.sensor_size
    folder = DatasetFolder(
        data,
        sensor_size,
        size if resize else None,
        time_unit=time_unit,
        camera=camera,
        expected_size=size,
    )
    recordings = folder.recordings(split)
    if not recordings:
        raise OddspikeError(
            f"{data} has nothing to score. Put recordings in {folder.path / split}, and list "
            f"their anomalies in {folder.path / 'labels.csv'}."
        )
    detector.require_sensor(folder.sensor_size, str(data))
    result = assess(detector, recordings)
    header = {"model": detector.name, "engine": engine_name(detector), "split": split}
    return header | result.metrics | result.ops.summary() | {"timing": result.timing}
