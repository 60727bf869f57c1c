"""A trained model, with the sensor, hot-pixel mask and calibration that travel with it."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from oddspike.calibration import Calibration, calibrate
from oddspike.engine import Backend
from oddspike.errors import OddspikeError
from oddspike.files import atomic, read_stamped, stamp, write_json
from oddspike.lazy import LazySequence
from oddspike.migrations import migrate_model
from oddspike.model import FitOptions, Model, SpikingModel, TrainingData
from oddspike.ops import OpCounts
from oddspike.recording import Recording, SensorSize, require_same_sensor
from oddspike.scores import Scores
from oddspike.stream import Stream
from oddspike.windowing import cleaned

HEADER_FILE, ARRAYS_FILE = "model.json", "arrays.safetensors"
_NEVER = Calibration(math.inf, math.inf, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Detector:
    """Turns events into a score, a map and an alarm for each 50 ms."""

    name: str
    model: Model
    backend: Backend
    hot_pixels: np.ndarray
    """Booleans of the sensor's height and width. Their events are ignored."""
    calibration: Calibration = _NEVER
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """JSON that says how the detector was made: its data, scenario and seed."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", self.model.with_threshold(self.calibration.threshold))

    @property
    def sensor_size(self) -> SensorSize:
        height, width = self.hot_pixels.shape
        return width, height, 2

    @classmethod
    def fit(
        cls,
        name: str,
        model_type: type[Model],
        data: TrainingData,
        hot_pixels: np.ndarray,
        options: FitOptions,
        backend: Backend,
    ) -> "Detector":
        """Train on normal recordings. The result raises no alarm until it is ``calibrated``."""

        def clean(recordings: Sequence[Recording]) -> Sequence[Recording]:
            return LazySequence(len(recordings), lambda i: cleaned(recordings[i], hot_pixels))

        data = replace(data, normal=clean(data.normal), labelled=clean(data.labelled))
        return cls(name, model_type.fit(data, options, backend), backend, hot_pixels)

    def calibrated(
        self,
        normal: Sequence[Recording],
        false_alarms_per_min: float = 1.0,
        busy: Sequence[bool] | None = None,
    ) -> "Detector":
        """A copy with its alarm levels set on normal recordings that it did not train on.

        ``false_alarms_per_min`` and ``busy`` are as for ``calibrate``.
        """
        scores = [self.score(recording).score for recording in normal]
        levels = calibrate(scores, false_alarms_per_min, busy, self.model.tail_factor)
        return replace(self, calibration=levels)

    def stream(self, start_us: int | None = None) -> Stream:
        """Score chunks as they arrive. Windows count from ``start_us``, or the first event."""
        if self.backend.name == "lava" and not isinstance(self.model, SpikingModel):
            raise OddspikeError(
                f"the model {self.name!r} has no spiking network to run in Lava. "
                "Choose another engine."
            )
        scorer = self.model.scorer(self.backend)
        return Stream(scorer, self.calibration, self.hot_pixels, self.model.map_cell_px, start_us)

    def score(self, recording: Recording) -> Scores:
        """Score a whole recording."""
        return self.measure(recording)[0]

    def measure(self, recording: Recording) -> tuple[Scores, OpCounts]:
        """Score a whole recording, and count the work."""
        self.require_sensor(recording.sensor_size, recording.name or "the recording")
        with self.stream(recording.start_us) as stream:
            parts = list(stream.follow([recording.events], recording.end_us, live=False))
            return Scores.join(parts), stream.ops()

    def require_sensor(self, size: SensorSize, source: str) -> None:
        """Refuse events from a sensor of another size."""
        require_same_sensor(source, size, self.sensor_size)

    def save(self, folder: Path | str, force: bool = False) -> None:
        """Write a model folder. ``force`` replaces another model, and nothing but a model."""
        folder = Path(folder)
        require_model_or_nothing(folder)
        if self.calibration is _NEVER:
            raise OddspikeError("calibrate the detector on normal data before saving it.")
        settings, arrays = self.model.state()
        named = {"hot_pixels": self.hot_pixels} | {f"model.{k}": v for k, v in arrays.items()}
        blob = safetensors.numpy.save({k: np.array(v, order="C") for k, v in named.items()})
        header = stamp("model") | {
            "model": self.name,
            "sensor_size": self.sensor_size,
            "calibration": asdict(self.calibration),
            "provenance": dict(self.provenance),
            "settings": settings,
        }
        with atomic(folder, force) as draft:
            draft.mkdir()
            (draft / ARRAYS_FILE).write_bytes(blob)
            write_json(draft / HEADER_FILE, header | {"sha256": _digest(settings, blob)})

    @classmethod
    def open(
        cls, folder: Path, find_model: Callable[[str], type[Model]], backend: Backend
    ) -> "Detector":
        """Read a model folder, given the table of model names."""
        header = read_stamped(folder / HEADER_FILE, "model")
        try:
            blob = (folder / ARRAYS_FILE).read_bytes()
            if _digest(header["settings"], blob) != header["sha256"]:
                raise ValueError("its checksum does not match")
            named = safetensors.numpy.load(blob)
            hot_pixels = named.pop("hot_pixels")
            arrays = {key.removeprefix("model."): value for key, value in named.items()}
            migrate_model(header, arrays)
            model = find_model(header["model"]).restore(header["settings"], arrays)
            calibration = Calibration(**{k: float(v) for k, v in header["calibration"].items()})
            return cls(
                header["model"], model, backend, hot_pixels, calibration, header["provenance"]
            )
        except (FileNotFoundError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise OddspikeError(
                f"the model in {folder} is damaged ({error}). Restore it or train it again."
            ) from error

    def __repr__(self) -> str:
        width, height, _ = self.sensor_size
        return (
            f"Detector({self.name!r}, {width}×{height}, engine {self.backend.name!r}, "
            f"threshold {self.calibration.threshold:.4g})"
        )


def require_model_or_nothing(folder: Path) -> None:
    """Refuse to put a model in place of anything but a model."""
    if folder.is_dir() and {item.name for item in folder.iterdir()} - {HEADER_FILE, ARRAYS_FILE}:
        raise OddspikeError(f"{folder} holds files that are not a model's. Choose another folder.")


def _digest(settings: Mapping[str, Any], blob: bytes) -> str:
    text = json.dumps(json.loads(json.dumps(settings)), sort_keys=True)
    return hashlib.sha256(text.encode() + blob).hexdigest()
