"""The twelve shapes of ANTShapes, in the order of its class ids, and users' own meshes."""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.simulator.geometry.mesh import Mesh, Solid, extruded, revolved, shaded, welded

MAX_TRIANGLES = 200_000
MAX_MESH_BYTES = 64 << 20
MESH_SUFFIXES = (".obj", ".stl", ".gltf", ".glb", ".ply")
_GRAIN_TRIANGLES = 150


def arc(first_deg: float, last_deg: float, n: int) -> np.ndarray:
    """``n`` evenly spaced points (n, 2) on the unit circle, between two angles."""
    angle = np.radians(np.linspace(first_deg, last_deg, n))
    return np.column_stack([np.cos(angle), np.sin(angle)])


def _icosphere() -> Solid:
    golden = (1 + 5**0.5) / 2
    rectangle = np.array([(0, y, z) for y in (-1, 1) for z in (-golden, golden)])
    points = np.vstack([np.roll(rectangle, k, axis=1) for k in range(3)])
    triples = points[np.array(list(combinations(range(12), 3)))]
    faces = triples[np.linalg.norm(triples - np.roll(triples, 1, axis=1), axis=2).max(axis=1) < 2.1]
    outward = np.where(np.linalg.det(faces)[:, None, None] > 0, faces, faces[:, ::-1])
    fine = welded(outward).subdivided()
    return Solid(fine.points / np.linalg.norm(fine.points, axis=1)[:, None], fine.faces, "flat")


def _bundled(name: str) -> Solid:
    """Our two files hold plain triangles, which spares us the slow import of trimesh."""
    text = (Path(__file__).parents[1] / "meshes" / f"{name}.obj").read_text("utf-8")
    rows = [line.split() for line in text.splitlines()]
    points = np.array([row[1:] for row in rows if row[:1] == ["v"]], float)
    faces = np.array([row[1:] for row in rows if row[:1] == ["f"]], int) - 1
    return welded(points[faces], "smooth")


SHAPES: dict[str, Callable[[], Solid]] = {
    "cube": lambda: extruded([(0, 0), (1, 0), (1, 1), (0, 1)], 1),
    "sphere": lambda: revolved(arc(-90, 90, 9), 14, "smooth"),
    "icosphere": _icosphere,
    "cylinder": lambda: revolved([(0, 0), (0.35, 0), (0.35, 1), (0, 1)], 14),
    "pyramid": lambda: revolved([(0, 0), (0.5**0.5, 0), (0, 1)], 4, "flat"),
    "cone": lambda: revolved([(0, 0), (0.5, 0), (0, 1)], 14),
    "capsule": lambda: revolved(
        [*arc(-90, 0, 4), *(arc(0, 90, 4) + np.array([0, 2]))], 12, "smooth"
    ),
    "torus": lambda: _upright(revolved(arc(0, 360, 9) * 0.4 + np.array([1, 0]), 14, "smooth")),
    "l-block": lambda: extruded([(1, 1), (1, 3), (0, 3), (0, 0), (2, 0), (2, 1)], 1),
    "t-block": lambda: extruded(
        [(1.5, 2), (0, 2), (0, 1), (1, 1), (1, 0), (2, 0), (2, 1), (3, 1), (3, 2)], 1
    ),
    "teapot": lambda: _bundled("teapot"),
    "suzanne": lambda: _bundled("suzanne"),
}


def _upright(solid: Solid) -> Solid:
    """Turn the y axis towards the camera."""
    return Solid(np.roll(solid.points, 1, axis=1), solid.faces, solid.shading)


def shape_mesh(source: str | Path, shading: str, size_by: str, grainy: bool) -> Mesh:
    """A centred mesh of unit size.

    Args:
        source: a name in ``SHAPES``, or the path of a mesh file.
        shading: ``natural``, ``flat`` or ``smooth``.
        size_by: whether the ``extent`` or the ``volume`` is 1.
        grainy: subdivide it finely enough to show surface noise.
    """
    changed_ns = source.stat().st_mtime_ns if isinstance(source, Path) else 0
    return _shape_mesh(source, shading, size_by, grainy, changed_ns)


@cache
def _shape_mesh(source: str | Path, shading: str, size_by: str, grainy: bool, _: int) -> Mesh:
    solid = (_read(source) if isinstance(source, Path) else SHAPES[source]()).centred(size_by)
    while grainy and len(solid.faces) < _GRAIN_TRIANGLES:
        solid = solid.subdivided()
    return shaded(solid, shading)


def _read(path: Path) -> Solid:
    import trimesh

    if path.suffix.lower() not in MESH_SUFFIXES:
        raise OddspikeError(f"{path} is not a mesh. Export it as {', '.join(MESH_SUFFIXES)}.")
    too_large = f"{path} has over {MAX_TRIANGLES:,} triangles or 64 MB. Decimate it first."
    if path.stat().st_size > MAX_MESH_BYTES:
        raise OddspikeError(too_large)
    try:
        loaded: Any = trimesh.load(path, force="mesh", skip_materials=True)
        triangles = np.array(loaded.triangles)
    except Exception as error:  # each of trimesh's parsers fails in its own way
        raise OddspikeError(f"cannot read the mesh {path} ({error}). Export it again.") from error
    if len(triangles) > MAX_TRIANGLES:
        raise OddspikeError(too_large)
    if not len(triangles) or not np.ptp(triangles.reshape(-1, 3), axis=0).any():
        raise OddspikeError(f"the mesh {path} has no triangles. Export it with its faces.")
    solid = welded(triangles - triangles.mean(axis=(0, 1)))
    surface = trimesh.Trimesh(solid.points, solid.faces, process=False)
    if surface.is_watertight and surface.is_winding_consistent:
        return Solid(solid.points, solid.faces if surface.volume > 0 else solid.faces[:, ::-1])
    return Solid(solid.points, np.vstack([solid.faces, solid.faces[:, ::-1]]))
