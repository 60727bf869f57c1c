"""The default read-out: is a patch nearer to a normal pattern or to an odd one, or near to none?"""

from dataclasses import dataclass

import numpy as np

from oddspike.jit import kernel
from oddspike.models.spiking.model import Readout
from oddspike.models.spiking.patches import cell_maps, describe, describing_ops
from oddspike.ops import LayerOps


@kernel
def _affine(points: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Add ``points @ matrix`` to ``out``. Unlike BLAS, it rounds alike in batches of any size."""
    for i in range(len(points)):
        row = out[i]
        for j in range(points.shape[1]):
            value, weights = points[i, j], matrix[j]
            for k in range(len(row)):
                row[k] += value * weights[k]
    return out


def affine(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The last row of the matrix is the offset."""
    return _affine(points, matrix, np.tile(matrix[-1], (len(points), 1)))


@dataclass(frozen=True, eq=False)
class Patterns(Readout):
    """Two linear projections of a patch, each followed by a search for the nearest pattern.

    The nearest pattern ``c`` is the one with the greatest closeness ``x · c − |c|² / 2``, so a set
    of patterns is stored as an affine map.
    """

    contrast: np.ndarray
    """Projects a patch to where normal and distorted activity differ most."""
    places: np.ndarray
    """What each row and column of the map adds to that projection."""
    rivals: np.ndarray
    """Normal patterns there, and then as many odd ones."""
    whitening: np.ndarray
    """Projects a patch to where normal activity varies most."""
    bank: np.ndarray
    """Normal patterns there."""
    novelty: np.ndarray
    """For each of the bank's patterns, the slope and offset from distance to log-odds."""

    def __call__(self, counts: np.ndarray) -> tuple[np.ndarray, LayerOps]:
        features, (window, row, col) = describe(counts[1:])
        point = affine(features, self.contrast) + self.places[row, col]
        closeness = affine(point, self.rivals).reshape(len(point), 2, self.rivals.shape[1] // 2)
        normal, odd = closeness.max(axis=2).T
        nearest, distance = nearest_pattern(affine(features, self.whitening), self.bank)
        slope, offset = self.novelty[nearest].T
        evidence = np.logaddexp(0, odd - normal + slope * distance + offset)
        matrices = self.contrast, self.rivals, self.whitening, self.bank
        others = sum(matrix.shape[1] for matrix in matrices) + 8
        ops = LayerOps(
            "read-out",
            on_host=True,
            accumulates=describing_ops(counts[1:], features) + len(features) * others,
            multiply_accumulates=len(features) * sum(matrix[:-1].size for matrix in matrices),
        )
        return cell_maps(evidence, window, row, col, counts[1:]), ops


def nearest_pattern(points: np.ndarray, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest pattern, and its distance from it."""
    closeness = affine(points, patterns)
    nearest = closeness.argmax(axis=1)
    squared = np.square(points).sum(axis=1) - 2 * closeness[np.arange(len(points)), nearest]
    return nearest, np.sqrt(np.maximum(squared, 0))
