"""The textured wall behind the scene."""

import numpy as np

from oddspike.jit import kernel
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.geometry.frustum import Frustum

_TILE = 64
_WRAP = _TILE - 1


@kernel
def _value_noise(tile: np.ndarray, u: float, v: float) -> float:
    i, j = int(np.floor(u)), int(np.floor(v))
    a, b = u - i, v - j
    a, b = a * a * (3 - 2 * a), b * b * (3 - 2 * b)
    i0, i1, j0, j1 = i & _WRAP, (i + 1) & _WRAP, j & _WRAP, (j + 1) & _WRAP
    low = tile[j0, i0] + a * (tile[j0, i1] - tile[j0, i0])
    return low + b * (tile[j1, i0] + a * (tile[j1, i1] - tile[j1, i0]) - low)


@kernel
def _paint(
    tile: np.ndarray, rays: np.ndarray, eye: np.ndarray, focal_px: float, out: np.ndarray
) -> None:
    """Spawner a ray through each pixel at the plane z = 0 of the texture's own space."""
    height, width = out.shape
    for row in range(height):
        y = (row + 0.5 - height / 2) / focal_px
        for col in range(width):
            x = (col + 0.5 - width / 2) / focal_px
            reach = -eye[2] / max(rays[2, 0] * x + rays[2, 1] * y + rays[2, 2], 1e-3)
            u = eye[0] + reach * (rays[0, 0] * x + rays[0, 1] * y + rays[0, 2])
            v = eye[1] + reach * (rays[1, 0] * x + rays[1, 1] * y + rays[1, 2])
            fine = _value_noise(tile, 2.3 * u + 0.9 * v, 2.3 * v - 0.9 * u)
            out[row, col] = 0.65 * _value_noise(tile, u, v) + 0.35 * fine


class BackdropPainter:
    """Draws the wall. It faces the camera at rest, and is the same in every clip."""

    def __init__(self, scenario: Scenario, frustum: Frustum, rng: np.random.Generator) -> None:
        self._settings, self._frustum, self._rng = scenario.backdrop, frustum, rng
        self._tile = np.random.default_rng([scenario.seed, 1]).uniform(-1, 1, (_TILE, _TILE))
        self._slides = frustum.moves and self._settings.texture > 0
        self._plain: np.ndarray | None = None
        self.changes = self._slides or self._settings.noise > 0

    def image(self, view: np.ndarray) -> np.ndarray:
        """Linear brightness (height, width) from a ``view`` (3, 4), with fresh noise."""
        if self._plain is None or self._slides:
            self._plain = self._painted(view)
        if not self._settings.noise:
            return self._plain
        noise = self._rng.standard_normal(self._plain.shape, np.float32)
        return np.clip(self._plain + np.float32(self._settings.noise) * noise, 0, 1)

    def _painted(self, view: np.ndarray) -> np.ndarray:
        settings, frustum = self._settings, self._frustum
        eye = frustum.axes @ (-view[:, :3].T @ view[:, 3] - frustum.position)
        eye[2] = -max(frustum.far - eye[2], frustum.near)
        texture = np.empty((frustum.camera.height, frustum.camera.width), np.float32)
        rays = frustum.axes @ view[:, :3].T
        _paint(self._tile, rays, eye / settings.texture_size, frustum.focal_px, texture)
        return np.minimum(settings.brightness * (1 + settings.texture * texture), np.float32(1))
