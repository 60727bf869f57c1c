"""Gathering evidence over time, along the path of whatever moves."""

import numpy as np

from oddspike.jit import kernel
from oddspike.models.spiking.encoding import Encoding
from oddspike.ops import LayerOps
from oddspike.recording import WINDOW_US

_KEEP, _HOLD = 0.65, 0.3
_OPS_PER_CELL = 9


@kernel
def _track(
    evidence: np.ndarray, trust: np.ndarray, trail: np.ndarray, score: float, maps: np.ndarray
) -> np.ndarray:
    """A cell inherits from the best of itself and its four neighbours. ``trail`` has a border."""
    n_windows, rows, cols = evidence.shape
    scores = np.empty(n_windows)
    for w in range(n_windows):
        peak = 0.0
        for row in range(rows):
            for col in range(cols):
                beside = max(trail[row + 1, col], trail[row + 1, col + 1], trail[row + 1, col + 2])
                before = max(trail[row, col + 1], beside, trail[row + 2, col + 1])
                maps[w, row, col] = _KEEP * before + (1 - _KEEP) * trust[w] * evidence[w, row, col]
        for row in range(rows):
            for col in range(cols):
                trail[row + 1, col + 1] = maps[w, row, col]
                peak = max(peak, maps[w, row, col])
        score = max(peak, _HOLD * score + (1 - _HOLD) * peak)
        scores[w] = score
    return scores


class Tracker:
    """Turns each window's evidence into a map and a score, which rises at once and falls slowly.

    At the start of a recording the encoding has no past, and everything looks anomalous, so
    evidence is trusted only as far as that memory has filled.
    """

    def __init__(self, encoding: Encoding) -> None:
        rows, cols = encoding.cells
        self._trail = np.zeros((rows + 2, cols + 2), np.float32)
        self._filling_windows = encoding.memory_us / WINDOW_US
        self._score, self._n_windows, self._n_cells = 0.0, 0, 0

    def __call__(self, evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        seen = self._n_windows + np.arange(len(evidence))
        trust = np.minimum(seen / self._filling_windows, 1)
        maps = np.empty_like(evidence)
        scores = _track(evidence, trust, self._trail, self._score, maps)
        self._score = float(scores[-1]) if len(scores) else self._score
        self._n_windows += len(evidence)
        self._n_cells += evidence.size
        return scores, maps

    def ops(self) -> LayerOps:
        return LayerOps("tracking", on_host=True, accumulates=_OPS_PER_CELL * self._n_cells)
