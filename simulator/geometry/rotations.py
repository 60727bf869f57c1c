"""Rotations and easing, for many times at once."""

import numpy as np
from numpy.typing import ArrayLike


def about(axis: int, angle_deg: ArrayLike) -> np.ndarray:
    """Rotation matrices (..., 3, 3) for angles (...) about ``axis`` 0, 1 or 2: x, y or z.

    They turn anticlockwise when the axis points at the viewer.
    """
    angle = np.radians(angle_deg)
    i, j = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.zeros((*np.shape(angle), 3, 3))
    matrix[..., axis, axis] = 1
    matrix[..., i, i] = matrix[..., j, j] = np.cos(angle)
    matrix[..., j, i] = np.sin(angle)
    matrix[..., i, j] = -matrix[..., j, i]
    return matrix


def euler(angles_deg: np.ndarray) -> np.ndarray:
    """Matrices (..., 3, 3) that turn about x, then y, then z, by angles (..., 3)."""
    x, y, z = np.moveaxis(angles_deg, -1, 0)
    return about(2, z) @ about(1, y) @ about(0, x)


def steady_rotation(rate_deg: np.ndarray, t_s: np.ndarray) -> np.ndarray:
    """Matrices (n, 3, 3) for an angular velocity (3,), in degrees a second, at times (n,)."""
    speed = float(np.linalg.norm(rate_deg))
    if speed == 0:
        return np.eye(3)[None]
    cross = np.cross(np.eye(3), rate_deg / speed)
    angle = np.radians(speed * t_s)[:, None, None]
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * (cross @ cross)


def ease(x: np.ndarray) -> np.ndarray:
    """From 0 at x ≤ 0 to 1 at x ≥ 1, with zero slope at both ends (smoothstep)."""
    x = np.clip(x, 0, 1)
    return x * x * (3 - 2 * x)


def ease_area(x: np.ndarray) -> np.ndarray:
    """The integral of ``ease`` up to x."""
    inside = np.clip(x, 0, 1)
    return inside**3 * (1 - inside / 2) + np.maximum(x - 1, 0)
