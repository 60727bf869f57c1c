"""Short clips of the whole view, cut from normal recordings and distorted."""

from collections.abc import Sequence

import numpy as np

from oddspike.jit import kernel
from oddspike.models.spiking.encoding import QUIET_BINS, Encoding
from oddspike.models.spiking.slopes import slopes_us
from oddspike.models.spiking.synthetic import Distortion, Rng, direction


@kernel
def _resample(
    onsets: np.ndarray, slopes: np.ndarray, matrix: np.ndarray, shift: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """Give each pixel the onsets of the pixel that lands on it, timed for the exact spot."""
    (a, b), (c, d) = (matrix[0, 0], matrix[0, 1]), (matrix[1, 0], matrix[1, 1])
    det, reach_x, reach_y = a * d - b * c, (abs(a) + abs(b)) / 2, (abs(c) + abs(d)) / 2
    out = np.empty((len(onsets) * int(2 * reach_x + 1) * int(2 * reach_y + 1), 4), np.int64)
    n = 0
    for i in range(len(onsets)):
        to_x = a * onsets[i, 0] + b * onsets[i, 1] + shift[0]
        to_y = c * onsets[i, 0] + d * onsets[i, 1] + shift[1]
        for y in range(max(int(np.ceil(to_y - reach_y)), 0), min(int(to_y + reach_y) + 1, size[1])):
            for x in range(
                max(int(np.ceil(to_x - reach_x)), 0), min(int(to_x + reach_x) + 1, size[0])
            ):
                u = (d * (x - to_x) - b * (y - to_y)) / det
                v = (a * (y - to_y) - c * (x - to_x)) / det
                if -0.5 <= u < 0.5 and -0.5 <= v < 0.5:
                    out[n, 0], out[n, 1], out[n, 3] = x, y, onsets[i, 3]
                    out[n, 2] = onsets[i, 2] + slopes[i, 0] * u + slopes[i, 1] * v
                    n += 1
    return out[:n]


class DistortedClips:
    """The onsets of normal recordings, from which distorted clips are cut."""

    def __init__(self, clips: Sequence[np.ndarray], encoding: Encoding) -> None:
        _, height, width = encoding.shape
        self._size = np.array([width, height])
        self._clips = [clip for clip in clips if len(clip)]
        self._times_us = [clip[:, 2].copy() for clip in self._clips]
        reach_us = (QUIET_BINS - 1.0) * encoding.time_bin_us
        self._slopes = [slopes_us(clip, height, width, reach_us) for clip in self._clips]
        lengths_us = np.array([t_us[-1] + 1 for t_us in self._times_us])
        self._shares = lengths_us / lengths_us.sum()

    def cut(self, rng: Rng, distortion: Distortion, duration_us: int) -> np.ndarray:
        """The onsets, in no order, of a random stretch that ends at ``duration_us``."""
        i = rng.choice(len(self._clips), p=self._shares)
        t_us, rate = self._times_us[i], distortion.rate
        span_us = duration_us * abs(rate)
        end_us = rng.uniform(min(span_us, t_us[-1]), t_us[-1] + 1)
        chosen = slice(*np.searchsorted(t_us, [int(end_us - span_us), int(end_us) + 1]))
        zoom = np.sqrt(np.linalg.det(distortion.matrix))
        centre = self._size / 2
        moved = distortion.shift + rng.uniform(-0.5, 0.5, 2) * (zoom - 1)  # to any part of the view
        shift = centre - distortion.matrix @ centre + moved * self._size
        shift = np.round(shift + rng.uniform(-1, 1, 2))
        onsets = _resample(
            self._clips[i][chosen], self._slopes[i][chosen], distortion.matrix, shift, self._size
        )
        if distortion.ripple_px:
            onsets = self._rippled(rng, onsets, distortion.ripple_px)
        if distortion.double_px:
            onsets = self._doubled(rng, onsets, distortion.double_px)
        if rate > 0:
            onsets[:, 2] = duration_us + (onsets[:, 2] - end_us) / rate
        else:
            onsets[:, 2] = (onsets[:, 2] - end_us) / rate
            onsets[:, 3] ^= 1
        return onsets

    def _rippled(self, rng: Rng, onsets: np.ndarray, height_px: float) -> np.ndarray:
        """Slide rows and then columns, each as a whole, so that no hole opens."""
        length_px = rng.uniform(14, 28)
        for axis in (0, 1):
            phase = 2 * np.pi * (onsets[:, 1 - axis] / length_px + rng.random())
            onsets[:, axis] += np.rint(height_px * np.sin(phase)).astype(int)
        return self._in_view(onsets)

    def _doubled(self, rng: Rng, onsets: np.ndarray, distance_px: float) -> np.ndarray:
        """Half of the time, the copy has the opposite contrast, as a hole has."""
        copy = onsets.copy()
        copy[:, :2] += np.rint(distance_px * direction(rng)).astype(int)
        copy[:, 3] ^= rng.integers(2)
        return np.vstack([onsets, self._in_view(copy)])

    def _in_view(self, onsets: np.ndarray) -> np.ndarray:
        return onsets[((onsets[:, :2] >= 0) & (onsets[:, :2] < self._size)).all(axis=1)]
