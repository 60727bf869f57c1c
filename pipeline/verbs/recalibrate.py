"""Setting a trained detector's threshold for a new site, or another false-alarm rate."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from oddspike.data.folder import DatasetFolder, has_splits, recordings_in
from oddspike.data.hot_pixels import hot_pixel_mask
from oddspike.errors import OddspikeError
from oddspike.pipeline.feeding import Feed
from oddspike.pipeline.pieces import duration_s
from oddspike.pipeline.spool import Spool
from oddspike.pipeline.verbs.load import load
from oddspike.pipeline.verbs.train import described, require_room_for_model, require_sensible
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
    with Spool(detector.sensor_size, out.parent) as spool:
        for path in progress(files, "reading", unit="file"):
            spool.add(Feed.for_detector(detector, path, sensor_size, resize))
        pieces = spool.pieces()
        if duration_s(pieces) < MIN_NORMAL_S or not spool.count(pieces):
            raise OddspikeError(
                f"{', '.join(map(str, files[:3]))}: {spool.count(pieces):,} events in "
                f"{duration_s(pieces):g} s are too little to set a threshold on. "
                "Record at least ten seconds of normal activity."
            )
        recordings = spool.recordings(pieces)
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
