"""Distortions of normal activity: slight ones make more of it, and strong ones make anomalies."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Distortion:
    """A map of space and of time."""

    matrix: np.ndarray = field(default_factory=lambda: np.eye(2))
    shift: np.ndarray = field(default_factory=lambda: np.zeros(2))
    """As a share of the view's width and height."""
    rate: float = 1.0
    """The speed of playback; below 0, backwards."""
    ripple_px: float = 0.0
    """The height of waves that bend the picture."""
    double_px: float = 0.0
    """How far a second copy of the picture lies from the first, which adds inner edges."""
    roughness_px: float = 0.0
    """The height of waves that are so short that they change an outline, not a shape."""
    hole: float = 0.0
    """The relative size of a copy with the opposite contrast, which looks like a hole."""
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    """Added to all motion, in pixels for each time bin."""

    def then(self, other: "Distortion") -> "Distortion":
        return Distortion(
            other.matrix @ self.matrix,
            self.shift + other.shift,
            self.rate * other.rate,
            self.ripple_px + other.ripple_px,
            self.double_px + other.double_px,
            self.roughness_px + other.roughness_px,
            max(self.hole, other.hole),
            self.velocity + other.velocity,
        )


Rng = np.random.Generator


def _rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def direction(rng: Rng) -> np.ndarray:
    return _rotation(rng.uniform(0, 2 * np.pi))[0]


def _zoom(factor: float) -> Distortion:
    """Objects change their size, and keep their speed."""
    return Distortion(np.eye(2) * factor, rate=1 / factor)


def _stretch(rng: Rng) -> Distortion:
    axes, factor = _rotation(rng.uniform(0, np.pi)), np.exp(rng.uniform(0.25, 0.5))
    return Distortion(axes @ np.diag([factor, 1 / factor]) @ axes.T)


def _move(rng: Rng) -> Distortion:
    return Distortion(shift=direction(rng) * rng.uniform(0.1, 0.4))


def _mix(rng: Rng) -> Distortion:
    first, second = rng.choice([name for name in ANOMALIES if name != "mixed"], 2)
    return ANOMALIES[first](rng).then(ANOMALIES[second](rng))


ANOMALIES: dict[str, Callable[[Rng], Distortion]] = {
    "faster": lambda rng: Distortion(rate=np.exp(rng.uniform(0.35, 1.1))),
    "slower": lambda rng: Distortion(rate=np.exp(-rng.uniform(0.35, 1.1))),
    "backwards": lambda rng: Distortion(rate=-1),
    "turned": lambda rng: Distortion(_rotation(rng.choice([-1, 1]) * rng.uniform(0.7, 1.77) ** 2)),
    "larger": lambda rng: _zoom(np.exp(rng.uniform(0.35, 0.85))),
    "smaller": lambda rng: _zoom(np.exp(-rng.uniform(0.35, 0.7))),
    "stretched": _stretch,
    "bent": lambda rng: Distortion(ripple_px=rng.uniform(1.5, 3)),
    "doubled": lambda rng: Distortion(double_px=rng.uniform(2, 6)),
    "moved": _move,
    "mixed": _mix,
}
FINE_ANOMALIES: dict[str, Callable[[Rng], Distortion]] = {
    "rough": lambda rng: Distortion(roughness_px=rng.uniform(1, 2)),
    "veering": lambda rng: Distortion(_rotation(rng.choice([-1, 1]) * rng.uniform(0.3, 0.55))),
    "pushed": lambda rng: Distortion(velocity=direction(rng) * rng.uniform(0.4, 1.2)),
    "holed": lambda rng: Distortion(hole=rng.uniform(0.35, 0.7)),
}
"""Further kinds, which only learned features can tell from normal activity."""


def slight(rng: Rng, spread: float, drift: float) -> Distortion:
    """A change of angle, size and speed by ``spread``, and of position by ``drift``."""
    angle, size, speed = rng.normal(0, spread, 3)
    return Distortion(_rotation(angle) * np.exp(size), rng.normal(0, drift, 2), np.exp(speed))
