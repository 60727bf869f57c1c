"""The pyrender renderer: OpenGL with no display, through EGL."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.ndimage import grey_dilation

from oddspike.errors import OddspikeError
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.geometry.frustum import Frustum
from oddspike.simulator.rendering.renderer import (
    Frame,
    Part,
    fog_line,
    sample_positions,
    towards_light,
)

EGL_PACKAGES = "libegl1 libgl1 libgl1-mesa-dri libegl-mesa0 libglu1-mesa"
_GAMMA = 2.2
_TO_GL_CAMERA = np.diag([1.0, -1.0, -1.0, 1.0])
_LAST_ROW = np.array([[0.0, 0.0, 0.0, 1.0]])
_RGB_WEIGHTS = np.array([1, 1 << 8, 1 << 16])


def open_pyrender(width: int, height: int) -> tuple[Any, Any]:
    """The pyrender module and an off-screen renderer."""
    os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
    try:
        import pyrender

        return pyrender, pyrender.OffscreenRenderer(width, height)
    except Exception as error:  # each missing library fails in its own way
        raise OddspikeError(
            f"pyrender cannot start EGL ({error}). On Debian or Ubuntu, run "
            f"`apt install {EGL_PACKAGES}`, or use the default renderer, numba."
        ) from error


def lit_scene(pyrender: Any, scenario: Scenario, frustum: Frustum) -> Any:
    """An empty, transparent scene with the scenario's light and lens."""
    camera, ambient = scenario.camera, scenario.light.ambient
    scene = pyrender.Scene(bg_color=np.zeros(4), ambient_light=np.full(3, ambient))
    focus = frustum.focal_px, frustum.focal_px, camera.width / 2, camera.height / 2
    scene.add(pyrender.IntrinsicsCamera(*focus, znear=frustum.near, zfar=100 * frustum.far))
    back = towards_light(scenario)
    side = np.cross(np.eye(3)[np.abs(back).argmin()], back)
    side /= np.linalg.norm(side)
    pose = np.eye(4)
    pose[:3, :3] = np.column_stack([side, np.cross(back, side), back])
    scene.add(pyrender.DirectionalLight(intensity=np.pi * (1 - ambient)), pose=pose)
    return scene


def gl_mesh(pyrender: Any, part: Part) -> Any:
    """A matt mesh with the part's pattern and surface noise baked in."""
    mesh = part.mesh
    material = pyrender.MetallicRoughnessMaterial(metallicFactor=0.0, roughnessFactor=1.0)
    shade = np.minimum(part.brightness * (1 + part.pattern * mesh.pattern), 1)
    primitive = pyrender.Primitive(
        mesh.points,
        normals=mesh.normals + part.surface_noise * mesh.grain,
        color_0=np.column_stack([shade, shade, shade, np.ones_like(shade)]),
        indices=mesh.faces,
        material=material,
    )
    return pyrender.Mesh([primitive])


def camera_pose(view: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.vstack([view, _LAST_ROW])) @ _TO_GL_CAMERA


class Pyrender:
    """Implements ``Renderer`` with pyrender's scene graph, materials and lights."""

    def __init__(self, scenario: Scenario, frustum: Frustum) -> None:
        camera = scenario.camera
        self._scenario, self._fog = scenario, fog_line(scenario, frustum)
        self._pyrender, self._target = open_pyrender(camera.width, camera.height)
        self._scene = lit_scene(self._pyrender, scenario, frustum)
        self._nodes: list[Any] = []
        self.frame = Frame(camera.height, camera.width)

    def load(self, parts: Sequence[Part], owners: np.ndarray) -> None:
        for node in self._nodes:
            self._scene.remove_node(node)
        self._nodes = [self._scene.add(gl_mesh(self._pyrender, part)) for part in parts]
        self._colours = {n: (i + 1) // _RGB_WEIGHTS % 256 for i, n in enumerate(self._nodes)}
        self._owners = np.append(0, owners)

    def draw(
        self, poses: np.ndarray, view: np.ndarray, backdrop: np.ndarray | None, area: np.ndarray
    ) -> None:
        if backdrop is not None:
            self._backdrop = backdrop
        self._scene.set_pose(self._scene.main_camera_node, camera_pose(view))
        for node, pose in zip(self._nodes, poses, strict=True):
            node.mesh.is_visible = not np.isnan(pose[0, 0])
            if node.mesh.is_visible:
                self._scene.set_pose(node, np.vstack([pose, _LAST_ROW]))
        (part, inverse_depth, cover), shade = self._ids(), self._shade()
        start, rate = self._fog
        fog = np.clip((1 / np.maximum(inverse_depth, 1e-9) - start) * rate, 0, 1)
        shade += fog * (self._scenario.backdrop.brightness - shade)
        image = (cover * shade + (1 - cover) * self._backdrop).astype(np.float32)
        frame = self.frame
        frame.changed = np.flatnonzero(image != frame.image).astype(np.int32)
        frame.image[:], frame.ids[:], frame.inverse_depth[:] = (
            image,
            self._owners[part],
            inverse_depth,
        )
        area += np.bincount(part.ravel(), minlength=len(self._owners))[1:]

    def close(self) -> None:
        self._target.delete()

    def _ids(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each pixel's nearest part, counted from 1, its inverse depth, and the share covered.

        OpenGL would blend ids, so each sample is a pass of its own, through a shifted lens.
        """
        lens, flags = self._scene.main_camera_node.camera, self._pyrender.RenderFlags.SEG
        centre, parts, depths = np.array([lens.cx, lens.cy]), [], []
        for position in sample_positions(self._scenario.camera.samples):
            lens.cx, lens.cy = centre + 0.5 - position
            colours, depth = self._target.render(self._scene, flags, self._colours)
            parts.append(colours @ _RGB_WEIGHTS)
            depths.append(np.where(parts[-1] > 0, depth, np.inf))
        lens.cx, lens.cy = centre
        nearest = np.take_along_axis(np.array(parts), np.argmin(depths, axis=0)[None], axis=0)
        return nearest[0], 1 / np.min(depths, axis=0), np.mean(np.array(parts) > 0, axis=0)

    def _shade(self) -> np.ndarray:
        """Linear brightness, spread by a pixel to where OpenGL's own samples miss an edge."""
        lit, _ = self._target.render(self._scene, self._pyrender.RenderFlags.RGBA)
        shade = (lit[..., 0] / np.maximum(lit[..., 3], 1)) ** _GAMMA
        return np.where(lit[..., 3] > 0, shade, grey_dilation(shade, 3))
