"""Affine maps and nearest-prototype searches whose results do not depend on the size of a batch."""

import numpy as np

from oddspike.jit import kernel


@kernel
def _affine(points: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Add ``points @ matrix`` to ``out``. Unlike BLAS, it rounds alike in batches of any size."""
    for i in range(len(points)):
        row = out[i]
        point, whole = points[i], points.shape[1] // 4 * 4
        for j in range(0, whole, 4):  # four terms for each trip of the sums through memory
            a, b, c, d = point[j], point[j + 1], point[j + 2], point[j + 3]
            for k in range(len(row)):
                first = a * matrix[j, k] + b * matrix[j + 1, k]
                row[k] += first + (c * matrix[j + 2, k] + d * matrix[j + 3, k])
        for j in range(whole, len(point)):
            for k in range(len(row)):
                row[k] += point[j] * matrix[j, k]
    return out


def affine(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The last row of the matrix is the offset."""
    return _affine(points, matrix, np.tile(matrix[-1], (len(points), 1)))


def as_affine(matrix: np.ndarray, offset: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.vstack([matrix, offset]), np.float32)


@kernel
def best(closeness: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """The position and value of each row's maximum. numpy is slow at this on short rows."""
    positions, values = np.empty(len(closeness), np.int64), np.empty(len(closeness), np.float32)
    for i in range(len(closeness)):
        position, value = start, closeness[i, start]
        for k in range(start + 1, stop):
            position = k if closeness[i, k] > value else position
            value = max(value, closeness[i, k])
        positions[i], values[i] = position, value
    return positions, values


def nearest_prototype(points: np.ndarray, prototypes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest prototype, and its distance from it."""
    nearest, closeness = best(affine(points, prototypes), 0, prototypes.shape[1])
    return nearest, np.sqrt(np.maximum(np.square(points).sum(axis=1) - 2 * closeness, 0))
