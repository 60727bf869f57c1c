"""Normal activity, distorted: a little to make more of it, and a lot to make it odd."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from oddspike.jit import kernel
from oddspike.models.spiking.encoding import QUIET_BEATS, Encoding
from oddspike.models.spiking.slopes import slopes_us


@dataclass(frozen=True)
class Distortion:
    """A map of space, about the centre of the view, and of time."""

    matrix: np.ndarray = field(default_factory=lambda: np.eye(2))
    shift: np.ndarray = field(default_factory=lambda: np.zeros(2))
    """As a share of the view's width and height."""
    rate: float = 1.0
    """The speed of playback; below 0, backwards."""
    ripple_px: float = 0.0
    """The height of waves that bend the picture."""
    double_px: float = 0.0
    """How far a second copy of the picture lies from the first, which adds inner edges."""

    def then(self, other: "Distortion") -> "Distortion":
        return Distortion(
            other.matrix @ self.matrix,
            self.shift + other.shift,
            self.rate * other.rate,
            self.ripple_px + other.ripple_px,
            self.double_px + other.double_px,
        )


Rng = np.random.Generator


def _rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _direction(rng: Rng) -> np.ndarray:
    return _rotation(rng.uniform(0, 2 * np.pi))[0]


def _zoom(rng: Rng, factor: float) -> Distortion:
    """Objects change their size, and keep their speed."""
    return Distortion(np.eye(2) * factor, rng.uniform(-0.5, 0.5, 2) * (factor - 1), 1 / factor)


def _stretch(rng: Rng) -> Distortion:
    axes, factor = _rotation(rng.uniform(0, np.pi)), np.exp(rng.uniform(0.25, 0.5))
    return Distortion(axes @ np.diag([factor, 1 / factor]) @ axes.T)


def _move(rng: Rng) -> Distortion:
    return Distortion(shift=_direction(rng) * rng.uniform(0.1, 0.4))


def _mix(rng: Rng) -> Distortion:
    first, second = rng.choice([name for name in ODDITIES if name != "mixed"], 2)
    return ODDITIES[first](rng).then(ODDITIES[second](rng))


ODDITIES: dict[str, Callable[[Rng], Distortion]] = {
    "faster": lambda rng: Distortion(rate=np.exp(rng.uniform(0.35, 1.1))),
    "slower": lambda rng: Distortion(rate=np.exp(-rng.uniform(0.35, 1.1))),
    "backwards": lambda rng: Distortion(rate=-1),
    "turned": lambda rng: Distortion(_rotation(rng.choice([-1, 1]) * rng.uniform(0.7, 1.77) ** 2)),
    "larger": lambda rng: _zoom(rng, np.exp(rng.uniform(0.35, 0.85))),
    "smaller": lambda rng: _zoom(rng, np.exp(-rng.uniform(0.35, 0.7))),
    "stretched": _stretch,
    "bent": lambda rng: Distortion(ripple_px=rng.uniform(1.5, 3)),
    "doubled": lambda rng: Distortion(double_px=rng.uniform(2, 6)),
    "moved": _move,
    "mixed": _mix,
}


def slight(rng: Rng, spread: float, drift: float) -> Distortion:
    """A change of angle, size and speed by ``spread``, and of place by ``drift``."""
    angle, size, speed = rng.normal(0, spread, 3)
    return Distortion(_rotation(angle) * np.exp(size), rng.normal(0, drift, 2), np.exp(speed))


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


class Footage:
    """The onsets of normal recordings, from which distorted clips are cut."""

    def __init__(self, clips: Sequence[np.ndarray], encoding: Encoding) -> None:
        _, height, width = encoding.shape
        self._size = np.array([width, height])
        self._clips = [clip for clip in clips if len(clip)]
        self._times_us = [clip[:, 2].copy() for clip in self._clips]
        reach_us = (QUIET_BEATS - 1.0) * encoding.beat_us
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
        centre = self._size / 2
        shift = centre - distortion.matrix @ centre + distortion.shift * self._size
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
        copy[:, :2] += np.rint(distance_px * _direction(rng)).astype(int)
        copy[:, 3] ^= rng.integers(2)
        return np.vstack([onsets, self._in_view(copy)])

    def _in_view(self, onsets: np.ndarray) -> np.ndarray:
        return onsets[((onsets[:, :2] >= 0) & (onsets[:, :2] < self._size)).all(axis=1)]
