"""Training a detector on a folder of normal recordings."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from oddspike.calibration import require_rate
from oddspike.data.datasets.folder import DatasetFolder
from oddspike.data.encoding.hot_pixels import hot_pixel_mask
from oddspike.data.streaming.normal_data import NormalData, training_data
from oddspike.detector import Detector, require_model_or_nothing
from oddspike.errors import OddspikeError
from oddspike.files import refuse_existing
from oddspike.model import FitOptions, SpikingModel, TrainingData
from oddspike.models.registry import find_model
from oddspike.pipeline.backends import backend, chip
from oddspike.pipeline.detectors.assessment import synthetic_catches
from oddspike.pipeline.storage.workspace import discard, fingerprint, key_of, locked

MAX_SEED = 2**32 - 1
_ENOUGH_HELD_OUT_S, _ENOUGH_NORMAL_S, _MAX_MARGIN = 120.0, 40.0, 1.5


def train(
    data: Path | str,
    out: Path | str,
    model: str = "snn",
    seed: int = 0,
    *,
    false_alarms_per_min: float = 1.0,
    effort: float = 1.0,
    settings: Mapping[str, Any] | None = None,
    target: Path | str = "loihi2",
    cores: int | None = None,
    sensor_size: Sequence[int] | None = None,
    resize: bool = False,
    time_unit: str | None = None,
    camera: int | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Train on ``data/train``, set the threshold on a fifth of it, and write the model to ``out``.

    That fifth is never trained on. ``effort`` scales the number of training steps, and
    ``settings`` overrides the model's own. ``snn`` gets the neurons of ``target``, a chip's name
    or file, and fits within ``cores`` of its cores. With ``resize``, recordings of other sensors
    are rescaled to that of the first. Training that was interrupted resumes from its checkpoint,
    and its ``cpu_s`` includes the steps before that.
    """
    out, settings = Path(out), dict(settings or {})
    require_sensible(false_alarms_per_min, effort, seed)
    require_room_for_model(out, force)
    folder = training_folder(data, sensor_size, resize, time_unit=time_unit, camera=camera)
    model_type, room = find_model(model), chip(target, cores)
    recipe = {"seed": seed, "effort": effort, "settings": settings}
    if issubclass(model_type, SpikingModel):
        recipe |= {"target": Path(target).name, "cores": cores}
    elif cores is not None:
        raise OddspikeError(f"{model!r} has no spiking network to put on cores. Drop --cores.")
    started_cpu_s, started_s = time.process_time(), time.perf_counter()
    with _work_folder(out) as work, training_data(folder, work, sensor_size, resize) as parts:
        training, held_out = parts
        normal = training.recordings
        checkpoints = work / key_of(
            data=fingerprint(folder, ["train", "val"]),
            model=model,
            sensor_size=folder.sensor_size,
            time_unit=time_unit,
            camera=camera,
            **recipe,
        )
        checkpoints.mkdir(exist_ok=True)
        for checkpoint in checkpoints.glob("*.safetensors"):
            from oddspike.models.training.loop import saved_cpu_s  # loads torch

            started_cpu_s -= saved_cpu_s(checkpoint)
        detector = Detector.fit(
            model,
            model_type,
            TrainingData(folder.sensor_size, normal, folder.recordings("val")),
            hot_pixel_mask(normal, folder.sensor_size),
            FitOptions(seed, effort, checkpoints, settings, room),
            backend("fast"),
        ).calibrated(held_out.recordings, false_alarms_per_min, held_out.busy)
        if model_type.tail_factor > 1 and held_out.duration_s < _ENOUGH_HELD_OUT_S:
            detector = _above_rare_sights(detector, training, held_out)
        fitted = detector.model
        if cores and isinstance(fitted, SpikingModel) and not room.fits(fitted.network):
            raise OddspikeError(
                f"{model!r} does not fit {room.name}. Give more --cores, or use --model snn, "
                "which is sized to fit."
            )
        recipe |= {"train_s": training.duration_s, "held_out_s": held_out.duration_s}
        cost = {
            "cpu_s": time.process_time() - started_cpu_s,
            "wall_s": time.perf_counter() - started_s,
        }
        checks = {
            "accidents": training.accidents,
            "synthetic_anomalies": synthetic_catches(detector, held_out),
        }
        replace(detector, provenance=recipe | checks | {"data": origin(folder)}).save(out, force)
    return described(detector, out) | checks | {"training": recipe | cost}


def _above_rare_sights(detector: Detector, training: NormalData, held_out: NormalData) -> Detector:
    """Raise the levels to those of all the normal data, where these are higher.

    Held-out seconds may lack the rare sights that make a heavy tail. The training data show more of
    them, and their scores err only on the low side. Seconds of data show the same few agents in
    both parts, and new ones score higher, so those levels get a margin too.
    """
    levels = detector.calibration
    both = replace(training, pieces=training.pieces + held_out.pieces)
    seen = detector.calibrated(both.recordings, levels.false_alarms_per_min, both.busy).calibration
    higher = max(levels, seen, key=lambda each: each.threshold)
    margin = min(max(_ENOUGH_NORMAL_S / both.duration_s, 1) ** 0.5, _MAX_MARGIN)
    levels = replace(levels, threshold=margin * higher.threshold, release=margin * higher.release)
    return replace(detector, calibration=levels)


def described(detector: Detector, folder: Path) -> dict[str, Any]:
    """What is told of a model that has just been written."""
    return {
        "model": detector.name,
        "folder": str(folder),
        "sensor_size": list(detector.sensor_size),
        "hot_pixels": int(detector.hot_pixels.sum()),
        "calibration": asdict(detector.calibration),
    }


def origin(folder: DatasetFolder) -> dict[str, Any]:
    """Where data came from, without the paths of the machine that holds them."""
    manifest = folder.manifest or {}
    return {
        "name": folder.path.resolve().name,
        "files": len(folder.files("train")),
        "scenario": manifest.get("scenario"),
        "seed": manifest.get("seed"),
    }


def require_sensible(false_alarms_per_min: float, effort: float = 1.0, seed: int = 0) -> None:
    """Refuse before the work what would fail only after it."""
    require_rate(false_alarms_per_min)
    if not 0 < effort < math.inf:
        raise OddspikeError(f"--effort must be a number above 0, not {effort}.")
    if not 0 <= seed <= MAX_SEED:
        raise OddspikeError(f"--seed must be from 0 to {MAX_SEED}, not {seed}.")


def require_room_for_model(out: Path, force: bool) -> None:
    if out.is_file():
        raise OddspikeError(f"{out} is a file, but a model is a folder. Choose another name.")
    require_model_or_nothing(out)
    refuse_existing(out, force)


def training_folder(
    data: Path | str,
    sensor_size: Sequence[int] | None,
    resize: bool,
    *,
    time_unit: str | None = None,
    camera: int | None = None,
) -> DatasetFolder:
    opened = partial(DatasetFolder, data, sensor_size, time_unit=time_unit, camera=camera)
    folder = opened()
    if not folder.files("train"):
        raise OddspikeError(
            f"{data} has nothing to train on. Put recordings of normal activity in "
            f"{folder.path / 'train'}."
        )
    return opened(folder.sensor_size) if resize else folder


@contextmanager
def _work_folder(out: Path) -> Iterator[Path]:
    """A locked folder beside the model. It stays only if it holds checkpoints to resume from."""
    work = out.resolve().with_name(f".{out.resolve().name}.training")
    with locked(work, out):
        try:
            yield work
        except BaseException:
            if not any(work.glob("*/*")):
                discard(work)
            raise
        discard(work)
