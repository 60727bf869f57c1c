"""Setting a trained detector's threshold for a new site, or another false-alarm rate."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from oddspike.data.datasets.folder import DatasetFolder, has_splits, recordings_in
from oddspike.data.encoding.hot_pixels import hot_pixel_mask
from oddspike.data.streaming.event_cache import EventCache
from oddspike.data.streaming.feed import Feed
from oddspike.data.streaming.splitting import duration_s
from oddspike.errors import OddspikeError
from oddspike.pipeline.detectors.loading import load
from oddspike.pipeline.detectors.training import described, require_room_for_model, require_sensible
from oddspike.progress import progress

MIN_NORMAL_S = 1.0


def recalibrate(
    model: Path | str,
    normal: Path | str | Sequence[Path | str],
    out: Path | str,
    *,
    false_alarms_per_min: float | None = None,
    sensor_size: Sequence[int] | None = None,
    resize: bool = False,
    time_unit: str | None = None,
    camera: int | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write a copy of a model with its alarm levels set on ``normal``, without training.

    ``normal`` names recordings, or folders of them, that the model did not train on. Their hot
    pixels join the model's. The rate of false alarms stays the model's unless one is given.
    """
    out, detector = Path(out), load(model)
    if false_alarms_per_min is None:
        false_alarms_per_min = detector.calibration.false_alarms_per_min
    require_sensible(false_alarms_per_min)
    require_room_for_model(out, force)
    files = _files([normal] if isinstance(normal, Path | str) else normal)
    out.parent.mkdir(parents=True, exist_ok=True)
    with EventCache(detector.sensor_size, out.parent) as cache:
        for path in progress(files, "reading", unit="file"):
            cache.add(
                Feed(
                    path,
                    detector.sensor_size,
                    sensor_size,
                    time_unit=time_unit,
                    camera=camera,
                    resize=resize,
                )
            )
        pieces = cache.pieces()
        if duration_s(pieces) < MIN_NORMAL_S or not cache.count(pieces):
            raise OddspikeError(
                f"{', '.join(map(str, files[:3]))}: {cache.count(pieces):,} events in "
                f"{duration_s(pieces):g} s are too little to set a threshold on. "
                "Record at least ten seconds of normal activity."
            )
        recordings = cache.recordings(pieces)
        site = {"files": len(files), "normal_s": duration_s(pieces)}
        detector = replace(
            detector,
            hot_pixels=detector.hot_pixels | hot_pixel_mask(recordings, detector.sensor_size),
            provenance={**detector.provenance, "recalibrated": site},
        ).calibrated(recordings, false_alarms_per_min)
    detector.save(out, force)
    return described(detector, out)


def _files(paths: Sequence[Path | str]) -> list[Path]:
    """Of a dataset folder, only train/ is known to be normal."""
    files = []
    for path in map(Path, paths):
        if not path.is_dir():
            files.append(path)
            continue
        found = DatasetFolder(path).files("train") if has_splits(path) else recordings_in(path)
        if not found:
            raise OddspikeError(f"{path} holds no normal recordings. Give one, or its folder.")
        files += found
    if not files:
        raise OddspikeError("give at least one recording of normal activity.")
    return files
