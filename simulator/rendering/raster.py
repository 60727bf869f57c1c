"""The default renderer, on numba."""

from collections.abc import Sequence

import numpy as np

from oddspike.lanes import WIDE_LANES
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.geometry.frustum import Frustum
from oddspike.simulator.geometry.mesh import Mesh
from oddspike.simulator.rendering import scanline
from oddspike.simulator.rendering.renderer import (
    Frame,
    Part,
    fog_line,
    sample_positions,
    towards_light,
)

_BAND_SAMPLES = 200_000
"""A large frame is drawn in bands of rows, whose samples stay in the processor's cache."""


class Rasteriser:
    """Implements ``Renderer`` with the kernels of ``scanline``."""

    def __init__(self, scenario: Scenario, frustum: Frustum) -> None:
        camera = scenario.camera
        height, width, per_pixel = camera.height, camera.width, camera.samples
        self.frame = frame = Frame(height, width)
        self._pictures = frame.image.ravel(), frame.ids.ravel(), frame.inverse_depth.ravel()
        lens = (frustum.focal_px, width / 2, height / 2, per_pixel, frustum.near)
        light = (*towards_light(scenario), scenario.light.ambient, *fog_line(scenario, frustum))
        optics = np.array([*lens, *light, scenario.backdrop.brightness], np.float32)
        band = min(max(_BAND_SAMPLES // (width * per_pixel), 8), height)
        samples = np.zeros((band * per_pixel, width + WIDE_LANES), np.int64)
        self._cells = np.ones((height, -(-width // WIDE_LANES)), np.uint8)
        self._bands = [
            (samples, self._cells, top, min(top + band, height), optics)
            for top in range(0, height, band)
        ]
        self._offsets = np.tile(sample_positions(per_pixel)[:, 0], height)
        self._changed = np.empty(height * width + 1, np.int32)
        self._spans: dict[Mesh, tuple[int, int, int, int]] = {}
        self._vertices, self._faces = np.empty(0, np.float32), np.empty((0, 3), np.uint32)

    def load(self, parts: Sequence[Part], owners: np.ndarray) -> None:
        spans = np.array([self._span(part.mesh) for part in parts], np.int64)
        looks = [(part.brightness, part.surface_noise, part.pattern) for part in parts]
        self._scene = self._vertices, self._faces, spans, np.array(looks, np.float32)
        self._owners, self._rows = owners, np.zeros((len(parts), 2), np.int64)

    def draw(
        self, poses: np.ndarray, view: np.ndarray, backdrop: np.ndarray | None, area: np.ndarray
    ) -> None:
        if backdrop is not None:
            self._backdrop = backdrop.ravel()
            self._cells[:] = 1
        n, rest = 0, (self._backdrop, self._owners, *self._pictures)
        for band in self._bands:
            if len(poses):
                scanline.draw(*band, *self._scene, poses, view, self._offsets, self._rows)
            n += scanline.resolve(*band, *rest, self._changed[n:], area)
        self.frame.changed = self._changed[:n]

    def close(self) -> None:
        """It holds nothing but memory."""

    def _span(self, mesh: Mesh) -> tuple[int, int, int, int]:
        """Where a mesh's vertices and faces lie in the shared arrays, which it joins if new."""
        if mesh not in self._spans:
            first = len(self._vertices) // 10
            self._spans[mesh] = first, len(mesh.points), len(self._faces), len(mesh.faces)
            columns = np.column_stack([mesh.points, mesh.normals, mesh.grain, mesh.pattern])
            self._vertices = np.append(self._vertices, columns.T.astype(np.float32))
            self._faces = np.vstack([self._faces, mesh.faces.astype(np.uint32)])
        return self._spans[mesh]
