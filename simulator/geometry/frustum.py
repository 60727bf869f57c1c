"""Where the camera is, and what it can see. World axes: x right, y up, z towards the camera."""

from collections.abc import Callable

import numpy as np

from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.geometry.rotations import euler

VIEW_HEIGHT = 128.0
_NEAR_SHARE = 0.05
_MIN_LIFE_FRAMES, _UNSEEN_LIFE_S = 10, 0.25  # bound the work for very fast or unseen agents
_TRAVEL = 100 * np.sinh(np.linspace(-9, 9, 1801))
"""Distances along a path at which to look for an agent: a unit apart near its anchor."""


class Frustum:
    """The camera's geometry. Camera axes: x right, y down, z forwards."""

    def __init__(self, scenario: Scenario) -> None:
        self.camera = camera = scenario.camera
        tan_half = np.tan(np.radians(camera.fov_deg) / 2)
        self.focal_px = camera.height / 2 / tan_half
        target = np.array(camera.look_at)
        default = target + np.array([0, 0, VIEW_HEIGHT / 2 / tan_half])
        self.position = default if camera.position is None else np.array(camera.position)
        self.distance = float(np.linalg.norm(target - self.position))
        self.near = _NEAR_SHARE * self.distance
        self.far = self.distance + scenario.backdrop.distance
        self.velocity = np.array(camera.velocity)
        forward = (target - self.position) / self.distance
        right = np.cross(forward, (0, 1, 0)) if forward[[0, 2]].any() else np.array([1.0, 0, 0])
        right /= np.linalg.norm(right)
        self.axes = np.array([right, np.cross(forward, right), forward])
        self._min_life_s = _MIN_LIFE_FRAMES * scenario.speed * camera.frame_us / 1e6
        self._slopes = np.array([camera.width, camera.height]) / 2 / self.focal_px

    @property
    def moves(self) -> bool:
        return bool(self.velocity.any() or self.camera.shake_deg)

    def views(self, t_s: np.ndarray, phases: np.ndarray, right_eye: bool = False) -> np.ndarray:
        """World-to-camera matrices (n, 3, 4).

        Args:
            t_s: scene times, (n,).
            phases: in cycles, (3, 3): of the three sine waves that shake each axis.
            right_eye: for the second camera of a stereo pair.
        """
        hz = self.camera.shake_hz * np.array([0.53, 1.0, 1.71])
        waves = np.sin(2 * np.pi * (hz * t_s[:, None, None] + phases))
        rotation = euler(self.camera.shake_deg * waves.mean(axis=2)) @ self.axes
        shift = -rotation @ (self.position + self.velocity * t_s[:, None])[:, :, None]
        shift[:, 0] -= self.camera.stereo_baseline * right_eye
        return np.concatenate([rotation, shift], axis=2)

    def half_size(self, point: np.ndarray) -> np.ndarray:
        """Half the width and height of the view, in units, at the depth of a world ``point``."""
        return self._slopes * max(float(self.axes[2] @ (point - self.position)), self.near)

    def lifetime(
        self, path: Callable[[np.ndarray], np.ndarray], radius: float, speed: float
    ) -> tuple[float, float]:
        """The last time before a sphere comes into view, and the first after, in seconds.

        Args:
            path: from times (n,) to the sphere's centres (n, 3).
            radius: in units.
            speed: roughly its highest, in units a second. It sets how finely the path is sampled.
        """
        speed = max(speed + float(np.linalg.norm(self.velocity)), 1e-9)
        t_s = _TRAVEL / speed
        local = self.axes @ (path(t_s) - self.position - self.velocity * t_s[:, None]).T
        half_angle = np.arctan(self._slopes) + 2 * np.radians(self.camera.shake_deg)
        half_angle = np.minimum(half_angle, 1.55)[:, None]
        beyond = np.abs(local[:2]) * np.cos(half_angle) - local[2] * np.sin(half_angle)
        in_view = beyond.max(axis=0) < radius + self.camera.stereo_baseline
        seen = np.flatnonzero(in_view & (local[2] > self.near - radius) & (local[2] < self.far))
        if not len(seen):
            return 0.0, max(self._min_life_s, _UNSEEN_LIFE_S)
        padded = np.concatenate([[-np.inf], t_s, [np.inf]])
        birth_s, death_s = padded[[seen[0], seen[-1] + 2]].tolist()
        return birth_s, max(death_s, birth_s + self._min_life_s)
