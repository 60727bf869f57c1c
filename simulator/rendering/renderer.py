"""What a renderer is given and what it gives, and the table of renderers."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

import numpy as np

from oddspike.errors import unknown_choice
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.geometry.frustum import Frustum
from oddspike.simulator.geometry.mesh import Mesh

RENDERERS = {"numba": "raster.Rasteriser", "pyrender": "gl.Pyrender"}
_SAMPLE_COLUMNS = {
    1: (0,),
    4: (1, 3, 0, 2),
    8: (7, 2, 4, 0, 6, 3, 1, 5),
    16: (1, 8, 4, 11, 15, 7, 3, 12, 0, 9, 5, 13, 2, 10, 6, 14),
}


@dataclass(frozen=True, eq=False)
class Part:
    """One rigid piece of an agent. Nothing in it depends on the agent's label."""

    mesh: Mesh
    brightness: float
    surface_noise: float = 0.0
    pattern: float = 0.0


class Frame:
    """The latest picture. A renderer updates it in place."""

    def __init__(self, height: int, width: int) -> None:
        self.image = np.full((height, width), -1, np.float32)
        """Linear brightness, from 0 to 1."""
        self.ids = np.zeros((height, width), np.int32)
        """The nearest agent that each pixel sees, or 0."""
        self.inverse_depth = np.zeros((height, width), np.float32)
        """One over that agent's depth, or 0."""
        self.changed = np.empty(0, np.int32)
        """The flat indices of the pixels whose brightness differs from the frame before."""


class Renderer(Protocol):
    frame: Frame

    def __init__(self, scenario: Scenario, frustum: Frustum) -> None: ...

    def load(self, parts: Sequence[Part], owners: np.ndarray) -> None:
        """Take the parts of the next frames, each with its agent's id."""

    def draw(
        self, poses: np.ndarray, view: np.ndarray, backdrop: np.ndarray | None, area: np.ndarray
    ) -> None:
        """Update ``frame``.

        Args:
            poses: (parts, 3, 4), from mesh to world. A part whose pose is NaN is not drawn.
            view: (3, 4), from world to camera.
            backdrop: linear brightness (height, width), or None to keep the last.
            area: (parts,), to which each part's visible pixels are added.
        """

    def close(self) -> None: ...


def renderer_type(name: str) -> type[Renderer]:
    if name not in RENDERERS:
        raise unknown_choice("renderer", name, RENDERERS)
    module, attribute = RENDERERS[name].split(".")
    return getattr(import_module(f"oddspike.simulator.rendering.{module}"), attribute)


def sample_positions(samples: int) -> np.ndarray:
    """The x and y of the samples in a pixel, (samples, 2). No two share a row or a column."""
    return (np.column_stack([_SAMPLE_COLUMNS[samples], range(samples)]) + 0.5) / samples


def towards_light(scenario: Scenario) -> np.ndarray:
    direction = np.array(scenario.light.direction)
    return -direction / np.linalg.norm(direction)


def fog_line(scenario: Scenario, frustum: Frustum) -> tuple[float, float]:
    """The depth at which fog starts, and how much it thickens with each unit."""
    fog = scenario.fog
    return frustum.distance + fog.start, 1 / fog.length if fog.length else 0.0
