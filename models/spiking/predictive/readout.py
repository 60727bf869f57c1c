"""The predictive read-out: the error in each cell of the last window's prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddspike.models.spiking.hybrid.linear import affine
from oddspike.models.spiking.model import Readout
from oddspike.ops import LayerOps

_PRIOR_EDGES = 10


@dataclass(frozen=True, eq=False)
class Forecast(Readout):
    """The counts hold the trained layer's features, and then the coincidences to predict."""

    matrix: np.ndarray
    """An affine map from the first of these to the roots of the second, one window later."""

    def __call__(self, counts: np.ndarray, memory: Any) -> tuple[np.ndarray, Any, LayerOps]:
        n_context, n_targets = self.matrix[:-1].shape
        context, seen = np.split(counts.astype(np.float32), [n_context], axis=-1)
        before = np.zeros((1, *context.shape[1:]), np.float32) if memory is None else memory
        context = np.concatenate([before, context])
        predicted = affine(context[:-1].reshape(-1, n_context), self.matrix).reshape(seen.shape)
        error = np.square(np.sqrt(seen) - predicted).sum(axis=-1)
        evidence = _around(error) / (_around(seen[..., -1]) + _PRIOR_EDGES)
        ops = LayerOps(
            "read-out",
            on_host=True,
            accumulates=(5 * n_targets + 10) * error.size,
            multiply_accumulates=n_context * n_targets * error.size,
        )
        return evidence, context[-1:], ops


def _around(maps: np.ndarray) -> np.ndarray:
    """Each cell summed with its eight neighbours."""
    padded = np.pad(maps, ((0, 0), (1, 1), (1, 1)))
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]
