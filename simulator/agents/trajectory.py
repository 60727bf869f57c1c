"""The motion of a rigid object."""

from dataclasses import dataclass, field

import numpy as np

from oddspike.simulator.agents.agent import pose_matrices
from oddspike.simulator.geometry.rotations import ease, ease_area, steady_rotation

_RAMP_S = 0.1


def _zero() -> np.ndarray:
    return np.zeros(3)


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Constant velocity and rotation through ``anchor``, and what an episode adds to them.

    Vectors are (3,), in units, units a second or degrees a second.
    """

    anchor: np.ndarray
    velocity: np.ndarray
    rotation: np.ndarray
    attitude: np.ndarray
    """The rotation matrix at time 0."""
    size: np.ndarray
    walls: np.ndarray | None = None
    """(3, 2): the low and high wall of each axis; infinite where there is none."""
    episode_s: float = 0.0
    """The length of a mid-life episode, which is centred on time 0."""
    boost: np.ndarray = field(default_factory=_zero)
    spin: np.ndarray = field(default_factory=_zero)
    rotation_factor: float = 1.0
    growth: float = 1.0
    sidestep: np.ndarray = field(default_factory=_zero)
    new_flow: np.ndarray = field(default_factory=_zero)
    """A change of velocity that builds up over the episode, and stays, as ``sidestep`` does."""

    def path(self, t_s: np.ndarray) -> np.ndarray:
        """Positions (n, 3) at the times (n,)."""
        position = self.anchor + self.velocity * t_s[:, None]
        if self.episode_s:
            done = t_s[:, None] / self.episode_s + 0.5
            position += self.boost * (self._spent_s(t_s)[:, None] - self.episode_s / 2)
            drift = self.new_flow * self.episode_s * ease_area(done)
            position += self.sidestep * ease(done) + drift
        return position if self.walls is None else _bounced(position, self.walls)

    def poses(self, t_s: np.ndarray) -> np.ndarray:
        """Mesh-to-world matrices (n, 1, 3, 4) at the times (n,)."""
        linear = self.attitude * self.size
        if not self.episode_s:
            linear = steady_rotation(self.rotation, t_s) @ linear
        else:
            turning_s = t_s + (self.rotation_factor - 1) * self._spent_s(t_s)
            linear = steady_rotation(self.rotation, turning_s) @ linear
            level = np.subtract(*ease(self._ramps(t_s)))[:, None, None]
            linear = steady_rotation(self.spin, self._spun_s(t_s)) @ linear
            linear = linear * (1 + (self.growth - 1) * level)
        return pose_matrices(linear, self.path(t_s))[:, None]

    def _ramps(self, t_s: np.ndarray) -> np.ndarray:
        """Progress through the short changes at the episode's start and end."""
        return (t_s + np.array([[0.5], [-0.5]]) * self.episode_s) / _RAMP_S + 0.5

    def _spent_s(self, t_s: np.ndarray) -> np.ndarray:
        return np.subtract(*ease_area(self._ramps(t_s))) * _RAMP_S

    def _spun_s(self, t_s: np.ndarray) -> np.ndarray:
        """The net time of spinning. The spin reverses in time to end on a whole number of turns.

        So it leaves no tilt. About the axis that the object turns on anyway, it need not reverse.
        """
        rate_deg = np.linalg.norm(self.spin)
        if not rate_deg or (self.rotation.any() and not np.cross(self.rotation, self.spin).any()):
            return self._spent_s(t_s)
        whole_s = np.floor(rate_deg * self.episode_s / 360 + 1e-9) * 360 / rate_deg
        reversed_s = ease_area((t_s - whole_s / 2) / _RAMP_S + 0.5)
        return (ease_area(self._ramps(t_s)).sum(axis=0) - 2 * reversed_s) * _RAMP_S


def _bounced(position: np.ndarray, walls: np.ndarray) -> np.ndarray:
    for x, (low, high) in zip(position.T, walls, strict=True):
        if np.isfinite(high - low):
            x[:] = high - np.abs((x - low) % (2 * (high - low)) - (high - low))
        else:
            x[:] = np.where(x < low, 2 * low - x, np.where(x > high, 2 * high - x, x))
    return position
