"""Describing each active patch of 2×2 cells by the mix of spikes in it."""

from typing import NamedTuple

import numpy as np

from oddspike.jit import kernel

MIN_EDGES = 3
"""A patch with fewer spikes in the last feature, which counts edge pixels, is idle."""
_PRIOR_EDGES, _FLOOR = 2.5, 0.02


class Patches(NamedTuple):
    features: np.ndarray
    """The root of each feature's share of the edge pixels, and then the log of their number."""
    places: np.ndarray
    """Three rows: each patch's window, and the row and column of its first cell."""


@kernel
def _describe(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n_windows, rows, cols, n_features = counts.shape
    places = np.empty((n_windows * rows * cols, 3), np.int32)
    n = 0
    for w in range(n_windows):
        for row in range(rows - 1):
            for col in range(cols - 1):
                upper = np.int32(counts[w, row, col, -1]) + counts[w, row, col + 1, -1]
                lower = np.int32(counts[w, row + 1, col, -1]) + counts[w, row + 1, col + 1, -1]
                places[n, 0], places[n, 1], places[n, 2] = w, row, col
                n += upper + lower >= MIN_EDGES
    features = np.empty((n, n_features), np.float32)
    for i in range(n):
        w, row, col = places[i, 0], places[i, 1], places[i, 2]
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
    return features, places[:n].T.copy()


def describe(counts: np.ndarray) -> Patches:
    """The active patches, from counts by window, row, column and feature."""
    return Patches(*_describe(counts))


def describing_ops(counts: np.ndarray, features: np.ndarray) -> int:
    """Four operations test a patch, and six make a feature."""
    return 4 * counts[..., 0].size + 6 * features.size


@kernel
def cell_maps(
    evidence: np.ndarray, window: np.ndarray, row: np.ndarray, col: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Give each patch's evidence to its cells, in proportion to the busiest of the four."""
    maps = np.zeros(counts.shape[:3], np.float32)
    for i in range(len(evidence)):
        w, top, left = window[i], row[i], col[i]
        edges = counts[w, top : top + 2, left : left + 2, -1]
        each = evidence[i] / edges.max()
        for a in range(2):
            for b in range(2):
                maps[w, top + a, left + b] = max(maps[w, top + a, left + b], each * edges[a, b])
    return maps
