"""Setting a trained detector's threshold for a new site, or another false-alarm rate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from oddspike.calibration import Calibration, require_rate
from oddspike.data.datasets.folder import DatasetFolder, has_splits, recordings_in
from oddspike.data.encoding.hot_pixels import hot_pixel_mask
from oddspike.data.streaming.feed import Feed
from oddspike.data.streaming.normal_data import normal_data
from oddspike.errors import OddspikeError
from oddspike.pipeline.detectors.assessment import synthetic_catches
from oddspike.pipeline.detectors.loading import load
from oddspike.pipeline.detectors.training import described, require_room_for_model
from oddspike.progress import progress

MIN_NORMAL_S = 1.0
_MIN_LOST = 3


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
    require_rate(false_alarms_per_min)
    require_room_for_model(out, force)
    paths = [normal] if isinstance(normal, Path | str) else normal
    files = _files(paths)
    out.parent.mkdir(parents=True, exist_ok=True)
    size, where = detector.sensor_size, ", ".join(map(str, paths[:3]))
    feeds = (
        Feed(path, size, sensor_size, time_unit=time_unit, camera=camera, resize=resize)
        for path in progress(files, "reading", unit="file")
    )
    with normal_data(feeds, size, out.parent, where, MIN_NORMAL_S) as site:
        masked = replace(
            detector, hot_pixels=detector.hot_pixels | hot_pixel_mask(site.recordings, size)
        )
        new = masked.calibrated(site.recordings, false_alarms_per_min, site.busy)
        catches = synthetic_catches(new, site)
        # A model of release 0.1.0 was not measured, so its old levels are tried on this site.
        before = detector.provenance.get("synthetic_anomalies") or synthetic_catches(masked, site)
    _require_still_catching(before, catches, new.calibration, detector.calibration)
    checks = {"accidents": site.accidents, "synthetic_anomalies": catches}
    record = {"files": len(files), "normal_s": site.duration_s} | checks
    replace(new, provenance={**detector.provenance, "recalibrated": record}).save(out, force)
    return described(new, out) | checks | {"synthetic_anomalies_before": before}


def _require_still_catching(
    before: Mapping[str, Any], after: Mapping[str, Any], new: Calibration, old: Calibration
) -> None:
    """Refuse levels that halve the share of catches, by more than a few that may be chance."""
    expected = before["caught"] * after["anomalies"] / max(before["anomalies"], 1)
    if after["caught"] <= min(expected / 2, expected - _MIN_LOST):
        stricter = new.false_alarms_per_min < old.false_alarms_per_min
        raise OddspikeError(
            f"with its threshold at {new.threshold:.4g} instead of {old.threshold:.4g}, the model "
            f"would catch only {after['caught']} of {after['anomalies']} synthetic anomalies, "
            f"where it caught {before['caught']} of {before['anomalies']}. Nothing was saved. "
            f"Train again on these recordings{', or allow more false alarms' if stricter else ''}."
        )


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
