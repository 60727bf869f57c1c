"""Describing each active patch of 2×2 cells by the mix of spikes in it."""

from typing import NamedTuple

import numpy as np

from oddspike.jit import kernel

MIN_EDGES = 3
"""A patch with fewer spikes in the last feature, which counts edge pixels, is idle."""
_PRIOR_EDGES, _FLOOR = 2.5, 0.02
_BUSY_SHARE = 0.3


class Patches(NamedTuple):
    features: np.ndarray
    """The root of each feature's share of the edge pixels, and then the log of their number."""
    positions: np.ndarray
    """Three rows: each patch's window, and the row and column of its first cell."""
    weights: np.ndarray
    """The share of a cell's evidence that the patch gives."""


@kernel
def _find(counts: np.ndarray, positions: np.ndarray, weights: np.ndarray) -> int:
    """In a busy window only every other patch is taken. They still cover each cell twice."""
    n_windows, rows, cols, _ = counts.shape
    n = 0
    for w in range(n_windows):
        first = n
        for row in range(rows - 1):
            for col in range(cols - 1):
                upper = np.int32(counts[w, row, col, -1]) + counts[w, row, col + 1, -1]
                lower = np.int32(counts[w, row + 1, col, -1]) + counts[w, row + 1, col + 1, -1]
                positions[n, 0], positions[n, 1], positions[n, 2] = w, row, col
                n += upper + lower >= MIN_EDGES
        if n - first > _BUSY_SHARE * rows * cols:
            stop, n = n, first
            for i in range(first, stop):
                positions[n, 1], positions[n, 2] = positions[i, 1], positions[i, 2]
                n += (positions[i, 1] + positions[i, 2]) % 2 == 0
            for i in range(first, n):
                weights[i] = 0.5
    return n


@kernel
def _describe(counts: np.ndarray, positions: np.ndarray) -> np.ndarray:
    n_features = counts.shape[3]
    features = np.empty((positions.shape[1], n_features), np.float32)
    for i in range(len(features)):
        w, row, col = positions[0, i], positions[1, i], positions[2, i]
        a, b = counts[w, row, col], counts[w, row, col + 1]
        c, d = counts[w, row + 1, col], counts[w, row + 1, col + 1]
        out = features[i]
        for j in range(n_features):
            out[j] = np.float32(a[j]) + np.float32(b[j]) + np.float32(c[j]) + np.float32(d[j])
        edges = out[-1] + _PRIOR_EDGES
        share = np.float32(1 / edges)
        for j in range(n_features):
            out[j] = np.sqrt(out[j] * share + np.float32(_FLOOR))
        out[-1] = 0.3 * np.log(edges)
    return features


def describe(counts: np.ndarray) -> Patches:
    """The active patches, from counts by window, row, column and feature."""
    positions = np.empty((counts[..., 0].size, 3), np.int32)
    weights = np.full(len(positions), 0.25, np.float32)
    n = _find(counts, positions, weights)
    positions = positions[:n].T.copy()
    return Patches(_describe(counts, positions), positions, weights[:n].copy())


@kernel
def to_cells(evidence: np.ndarray, positions: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Add each patch's evidence to those of its cells that hold an edge."""
    maps = np.zeros(counts.shape[:3], np.float32)
    for i in range(len(evidence)):
        w, top, left = positions[0, i], positions[1, i], positions[2, i]
        for row in range(top, top + 2):
            for col in range(left, left + 2):
                maps[w, row, col] += evidence[i] * (counts[w, row, col, -1] > 0)
    return maps


def patch_ops(counts: np.ndarray, patches: Patches) -> int:
    """Five operations find a patch, six make a feature, and eight share out its evidence."""
    return 5 * counts[..., 0].size + 6 * patches.features.size + 8 * len(patches.features)
