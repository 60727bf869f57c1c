"""The ``event-rate`` control: how much the number of events alone gives away."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddspike.engine import Backend
from oddspike.errors import OddspikeError
from oddspike.model import FitOptions, Model, Scorer, TrainingData
from oddspike.models.settings import Settings
from oddspike.ops import LayerOps
from oddspike.recording import WINDOW_US

CELL_PX = 8
_MIN_SPREAD = 0.01


@dataclass(frozen=True)
class EventRate(Model):
    """Scores the two-sided deviation of a window's log event count, in standard deviations.

    Its map is the count in each cell.
    """

    mean: float
    spread: float
    rows: int
    cols: int
    map_cell_px = CELL_PX

    @classmethod
    def fit(cls, data: TrainingData, options: FitOptions, backend: Backend) -> "EventRate":
        Settings().overridden(options.settings)
        counts: list[int] = []
        for recording in data.normal:
            n_whole = recording.duration_us // WINDOW_US
            windows = recording.events["t"] // WINDOW_US
            counts += np.bincount(windows, minlength=n_whole)[:n_whole].tolist()
        if not counts:
            raise OddspikeError("the training data hold less than 50 ms. Record for longer.")
        levels = np.log1p(counts)
        cols, rows = (-(-side // CELL_PX) for side in data.sensor_size[:2])
        return cls(float(levels.mean()), max(float(levels.std()), _MIN_SPREAD), rows, cols)

    def scorer(self, backend: Backend) -> Scorer:
        return _RateScorer(self)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return dict(vars(self)), {}

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "EventRate":
        return cls(**settings)


class _RateScorer(Scorer):
    def __init__(self, model: EventRate) -> None:
        self._model = model
        self._n_events = 0

    def push(
        self, events: np.ndarray, first_window: int, n_windows: int
    ) -> tuple[np.ndarray, np.ndarray]:
        model = self._model
        window = events["t"] // WINDOW_US - first_window
        cell = (window * model.rows + events["y"] // CELL_PX) * model.cols + events["x"] // CELL_PX
        counts = np.bincount(cell, minlength=n_windows * model.rows * model.cols)
        maps = counts.reshape(n_windows, model.rows, model.cols)
        self._n_events += len(events)
        deviation = np.log1p(maps.sum(axis=(1, 2))) - model.mean
        return np.abs(deviation) / model.spread, maps.astype(np.float32)

    def ops(self) -> tuple[LayerOps, ...]:
        return (LayerOps("count", on_host=True, accumulates=self._n_events),)
