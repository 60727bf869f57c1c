"""Triangle meshes, and the two ways in which the built-in ones are made."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_CREASE_COS = {"flat": 0.9999, "natural": np.cos(np.radians(40)), "smooth": -1.0}


@dataclass(frozen=True, eq=False)
class Solid:
    """Triangles that share their corners, anticlockwise from outside."""

    points: np.ndarray
    faces: np.ndarray
    shading: str = "natural"
    """How it is shaded unless a scenario says otherwise. Natural keeps only sharp edges."""

    def centred(self, size_by: str = "extent") -> "Solid":
        """About the origin, with a longest side or a volume of 1."""
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        points = self.points - (low + high) / 2
        volume = abs(np.linalg.det(points[self.faces]).sum()) / 6
        size = np.cbrt(volume) if size_by == "volume" and volume > 0 else (high - low).max()
        return Solid(points / size, self.faces, self.shading)

    def subdivided(self) -> "Solid":
        """Each triangle as four."""
        edges = np.sort(self.faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1)
        unique, which = np.unique(edges, axis=0, return_inverse=True)
        corners = np.hstack([self.faces, which.reshape(-1, 3) + len(self.points)])
        faces = corners[:, [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]].reshape(-1, 3)
        return Solid(
            np.vstack([self.points, self.points[unique].mean(axis=1)]), faces, self.shading
        )


@dataclass(frozen=True, eq=False)
class Mesh:
    """What a renderer draws. Each vertex has a position, a normal and random detail."""

    points: np.ndarray
    normals: np.ndarray
    grain: np.ndarray
    """A random vector, by which surface noise tilts the normal."""
    pattern: np.ndarray
    """From -1 to 1: how a texture changes the brightness."""
    faces: np.ndarray

    @property
    def radius(self) -> float:
        return float(np.linalg.norm(self.points, axis=1).max())


def shaded(solid: Solid, shading: str = "natural") -> Mesh:
    """Give each corner the mean normal of the faces that meet it without a crease."""
    a, b, c = solid.points[solid.faces].transpose(1, 0, 2)
    weighted = np.repeat(np.cross(b - a, c - a), 3, axis=0)
    unit, point_of = _unit(weighted), solid.faces.ravel()
    crease_cos = _CREASE_COS[solid.shading if shading == "natural" else shading]
    order = np.argsort(point_of, kind="stable")
    normals = weighted.copy()
    for step in range(1, min(np.bincount(point_of).max(), 64)):
        i, j = order[:-step], order[step:]
        join = (point_of[i] == point_of[j]) & ((unit[i] * unit[j]).sum(axis=1) >= crease_cos)
        normals[i[join]] += weighted[j[join]]
        normals[j[join]] += weighted[i[join]]
    corners = np.column_stack([point_of, _unit(normals).round(5) + 0.0])
    vertices, faces = np.unique(corners, axis=0, return_inverse=True)
    index = vertices[:, 0].astype(int)
    points, grain = solid.points[index], np.random.default_rng(0).normal(size=solid.points.shape)
    stripes = np.cos(4 * np.pi * points[:, 1])
    return Mesh(points, vertices[:, 1:], grain[index], stripes, faces.reshape(-1, 3))


def welded(triangles: np.ndarray, shading: str = "natural") -> Solid:
    """Merge the equal corners of ``triangles`` (n, 3, 3), and drop degenerate triangles."""
    corners = triangles.reshape(-1, 3)
    keys = (corners / np.abs(corners).max()).round(6) + 0.0
    _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    faces = which.reshape(-1, 3)
    return Solid(corners[first], faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)], shading)


def revolved(profile: ArrayLike, segments: int, shading: str = "natural") -> Solid:
    """Turn a line of (radius, y) points, running upwards on the outside, about the y axis."""
    radius, y = np.asarray(profile, float).T[:, :, None]
    angle = 2 * np.pi * (np.arange(segments + 1) + 0.5) / segments
    grid = np.stack(np.broadcast_arrays(radius * np.sin(angle), y, radius * np.cos(angle)), axis=-1)
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    return welded(np.stack([a, b, c, a, c, d], axis=2), shading)


def extruded(outline: ArrayLike, thickness: float) -> Solid:
    """Extrude an anticlockwise ``outline`` (n, 2) along z. It must be a fan from point 0."""
    flat = np.asarray(outline, float)
    n = len(flat)
    points = np.vstack([np.column_stack([flat, np.full(n, z * thickness)]) for z in (0.5, -0.5)])
    front = [(0, i, i + 1) for i in range(1, n - 1)]
    back = [(n, n + k, n + j) for _, j, k in front]
    pairs = [(i, (i + 1) % n) for i in range(n)]
    sides = [face for i, j in pairs for face in ((i, n + i, n + j), (i, n + j, j))]
    return Solid(points, np.array(front + back + sides), "flat")


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)
