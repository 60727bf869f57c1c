"""How the time of onsets changes from pixel to pixel, which is the inverse of an edge's speed."""

import numpy as np

from oddspike.jit import kernel

_NEIGHBOURS = ((-1, 0), (1, 0), (0, -1), (0, 1))


@kernel
def slopes_us(onsets: np.ndarray, height: int, width: int, reach_us: float) -> np.ndarray:
    """For each onset, µs per pixel along x and y; 0 where no neighbour has one within reach."""
    n = len(onsets)
    nearest_us = np.full((n, 4), np.inf)
    for order in (np.arange(n), np.arange(n)[::-1].copy()):
        seen_us = np.full((height + 2, width + 2, 2), np.inf)
        for i in order:
            x, y, t_us, p = onsets[i, 0] + 1, onsets[i, 1] + 1, onsets[i, 2], onsets[i, 3]
            for j in range(4):
                lag_us = seen_us[y + _NEIGHBOURS[j][1], x + _NEIGHBOURS[j][0], p] - t_us
                if abs(lag_us) < abs(nearest_us[i, j]):
                    nearest_us[i, j] = lag_us
            seen_us[y, x, p] = t_us
    slopes = np.zeros((n, 2), np.float32)
    for i in range(n):
        for axis in range(2):
            total_us, n_sides = 0.0, 0
            for side in range(2):
                lag_us = nearest_us[i, 2 * axis + side]
                if abs(lag_us) < reach_us:
                    total_us += (2 * side - 1) * lag_us
                    n_sides += 1
            slopes[i, axis] = total_us / max(n_sides, 1)
    return slopes
