"""From a network's errors to a score and a map."""

from functools import cache
from typing import Any

import numpy as np

from oddspike.ops import LayerOps

_PATCH_CELLS = 5
_PRIOR_ACTIVITY = 10 / 16  # ten full events, as a sum of cell means
_PRIOR_POSITION_ACTIVITY = 0.02
_KEEP = 0.6


class Smoother:
    """A causal running mean, which starts at its first value and so has no transient."""

    def __init__(self, keep: float) -> None:
        self._keep, self._n, self._mean = keep, 0, 0.0

    def __call__(self, value: Any) -> Any:
        self._n += 1
        self._mean = self._mean + max(1 - self._keep, 1 / self._n) * (value - self._mean)
        return self._mean


class FrameReadout:
    """The mean error of the whole frame, as EvAn's paper scores."""

    ops_per_cell = 1

    def __init__(self) -> None:
        self._n_cells = 0

    def __call__(self, cells: np.ndarray) -> tuple[float, np.ndarray]:
        """Take one window's error and activity, as (2, rows, cols); give its score and map."""
        self._n_cells += cells[0].size
        return self._read(cells)

    def ops(self) -> LayerOps:
        return LayerOps("read-out", on_host=True, accumulates=self.ops_per_cell * self._n_cells)

    def _read(self, cells: np.ndarray) -> tuple[float, np.ndarray]:
        return float(cells[0].mean()), cells[0]


class LocalReadout(FrameReadout):
    """The error of the worst patch, for each unit of activity in it, smoothed over time.

    One anomalous object among many is lost in the mean of a frame, and a busy frame has a high one.
    """

    ops_per_cell = 2 * (2 * _PATCH_CELLS + 3) + 4

    def __init__(self, gain: np.ndarray) -> None:
        super().__init__()
        self._gain, self._cells, self._score = gain, Smoother(_KEEP), Smoother(_KEEP)

    def _read(self, cells: np.ndarray) -> tuple[float, np.ndarray]:
        error, activity = self._cells(_patches(cells))
        ratio = self._gain * error / (activity + _PRIOR_ACTIVITY)
        return self._score(float(ratio.max())), ratio


def position_gain(normal_cells: np.ndarray) -> np.ndarray:
    """Weighs down positions where normal errors are high, such as an edge where objects enter."""
    error, activity = _patches(normal_cells.mean(0))
    overall = (error.sum() + 1e-6) / (activity.sum() + 1e-6)
    usual = (error / overall + _PRIOR_POSITION_ACTIVITY) / (activity + _PRIOR_POSITION_ACTIVITY)
    return np.clip(usual, 1 / 3, 3).astype(np.float32) ** -0.75


def _patches(cells: np.ndarray) -> np.ndarray:
    return _band(cells.shape[1]) @ cells @ _band(cells.shape[2])


@cache
def _band(side: int) -> np.ndarray:
    """The matrix that sums each cell with its neighbours along one axis."""
    index = np.arange(side)
    return (np.abs(index[:, None] - index) <= _PATCH_CELLS // 2).astype(np.float32)
