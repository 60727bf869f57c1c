"""The default renderer: a scan-line rasteriser that touches only the pixels that agents cover.

A pixel is ``samples`` thin rows, each sampled at its own x offset, so an edge that moves along
either axis crosses that many levels. A sample is one integer: nearness, part and shade, from the
high bits down. The depth test is then a maximum, and a step along a row is one addition.
"""

from collections.abc import Sequence

import numpy as np

from oddspike.jit import kernel
from oddspike.simulator.mesh import Mesh
from oddspike.simulator.renderer import Frame, Part, fog_line, sample_places, towards_light
from oddspike.simulator.scenario import Scenario
from oddspike.simulator.stage import Stage

_SHADE_BITS, _PART_BITS = 20, 16
_NEAR_SHIFT = _SHADE_BITS + _PART_BITS
_GUARD = 8192.0  # room for rounding errors, so that they never carry into another field
_SHADE_LEVELS = 2.0**_SHADE_BITS - 2 * _GUARD
_NEAR_LEVELS = 2.0**26
_CELL = 8
_F = np.float32


@kernel
def _project(vertices: np.ndarray, m: np.ndarray, lens: np.ndarray, out: np.ndarray) -> None:
    """Write each vertex's column, thin row, nearness and depth."""
    focal, centre_x, centre_y, samples, near = lens[0], lens[1], lens[2], lens[3], lens[4]
    a, b, c, d, e, f, g, h, i, j, k, last = m
    for v in range(vertices.shape[1]):
        x, y, z = vertices[0, v], vertices[1, v], vertices[2, v]
        depth = i * x + j * y + k * z + last
        inverse = _F(1) / depth
        out[0, v] = centre_x + focal * (a * x + b * y + c * z + d) * inverse
        out[1, v] = (centre_y + focal * (e * x + f * y + g * z + h) * inverse) * samples - _F(0.5)
        out[2, v] = near * inverse * _F(_NEAR_LEVELS)
        out[3, v] = depth


@kernel
def _shade(
    vertices: np.ndarray, pose: np.ndarray, look: np.ndarray, light: np.ndarray, out: np.ndarray
) -> None:
    """Replace each vertex's depth with its Lambertian shade, seen through fog."""
    p = pose
    a, b, c = _cross(p[1], p[2])  # cofactors carry normals through unequal scales
    d, e, f = _cross(p[2], p[0])
    g, h, i = _cross(p[0], p[1])
    lx, ly, lz, ambient, fog_start, fog_rate, fog_shade = light
    brightness, noise, pattern = look
    for v in range(vertices.shape[1]):
        x = vertices[3, v] + noise * vertices[6, v]
        y = vertices[4, v] + noise * vertices[7, v]
        z = vertices[5, v] + noise * vertices[8, v]
        nx, ny, nz = a * x + b * y + c * z, d * x + e * y + f * z, g * x + h * y + i * z
        lit = (nx * lx + ny * ly + nz * lz) / np.sqrt(nx * nx + ny * ny + nz * nz + _F(1e-20))
        shade = brightness * (_F(1) + pattern * vertices[9, v])
        shade = min(shade * (ambient + (_F(1) - ambient) * max(lit, _F(0))), _F(1))
        fog = min(max((out[3, v] - fog_start) * fog_rate, _F(0)), _F(1))
        out[3, v] = (shade + fog * (fog_shade - shade)) * _F(_SHADE_LEVELS) + _F(_GUARD)


@kernel
def _cross(p: np.ndarray, q: np.ndarray) -> tuple[np.float32, np.float32, np.float32]:
    x, y, z = p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]
    return _F(x), _F(y), _F(z)


@kernel
def _facing(faces: np.ndarray, screen: np.ndarray, kept: np.ndarray) -> int:
    """List the triangles that face the camera and cross a row of samples."""
    n = 0
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ya, yb, yc = screen[1, a], screen[1, b], screen[1, c]
        area = (screen[0, b] - screen[0, a]) * (yc - ya) - (screen[0, c] - screen[0, a]) * (yb - ya)
        kept[n] = face
        n += (area < 0) & (np.ceil(min(ya, yb, yc)) < np.ceil(max(ya, yb, yc)))
    return n


@kernel
def _fill(
    faces: np.ndarray,
    kept: np.ndarray,
    screen: np.ndarray,
    part: int,
    offsets: np.ndarray,
    samples: np.ndarray,
) -> None:
    """Scan each triangle from top to bottom."""
    n_rows, width = samples.shape
    for face in kept:
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        a, b = (b, a) if screen[1, b] < screen[1, a] else (a, b)
        b, c = (c, b) if screen[1, c] < screen[1, b] else (b, c)
        a, b = (b, a) if screen[1, b] < screen[1, a] else (a, b)
        xa, ya, wa, sa = _corner(screen, a)
        xb, yb, wb, sb = _corner(screen, b)
        xc, yc, wc, sc = _corner(screen, c)
        area = (xb - xa) * (yc - ya) - (xc - xa) * (yb - ya)
        if not (min(wa, wb, wc) > 0 and max(wa, wb, wc) <= _NEAR_LEVELS and abs(area) > 1e-7):
            continue
        inverse = 1 / area
        w_dx = ((wb - wa) * (yc - ya) - (wc - wa) * (yb - ya)) * inverse
        w_dy = ((wc - wa) * (xb - xa) - (wb - wa) * (xc - xa)) * inverse
        s_dx = ((sb - sa) * (yc - ya) - (sc - sa) * (yb - ya)) * inverse
        s_dy = ((sc - sa) * (xb - xa) - (sb - sa) * (xc - xa)) * inverse
        step = (np.int64(w_dx) << _NEAR_SHIFT) + np.int64(s_dx)
        long, upper, lower = (xc - xa) / (yc - ya), (xb - xa) / (yb - ya), (xc - xb) / (yc - yb)
        for row in range(int(max(np.ceil(ya), 0.0)), int(min(np.ceil(yc), n_rows))):
            offset, down = offsets[np.uint64(row)], row - ya
            one = xa + down * long
            other = xa + down * upper if row < yb else xb + (row - yb) * lower
            first = max(np.ceil(min(one, other) - offset), 0.0)
            stop = min(np.ceil(max(one, other) - offset), width)
            across = first + offset - xa
            key = np.int64(wa + _GUARD + across * w_dx + down * w_dy) << _NEAR_SHIFT
            key += (part << _SHADE_BITS) + np.int64(sa + across * s_dx + down * s_dy)
            for col in range(np.int64(first), np.int64(stop)):
                place = np.uint64(row), np.uint64(col)
                samples[place] = max(samples[place], key)
                key += step


@kernel
def _corner(screen: np.ndarray, v: int) -> tuple[np.float64, np.float64, np.float64, np.float64]:
    f = np.float64
    return f(screen[0, v]), f(screen[1, v]), f(screen[2, v]), f(screen[3, v])


@kernel
def _mark(screen: np.ndarray, n: int, per_pixel: int, cells: np.ndarray) -> bool:
    """Mark the cells under a part's bounding box, and say whether there are any."""
    left = top = _F(1e9)
    right = bottom = _F(-1e9)
    for v in range(n):
        if screen[2, v] > 0:
            left, right = min(left, screen[0, v]), max(right, screen[0, v])
            top, bottom = min(top, screen[1, v]), max(bottom, screen[1, v])
    n_rows, n_cols = cells.shape
    rows = range(int(max(top / per_pixel, 0)), int(min(bottom / per_pixel + 1, n_rows)))
    cols = range(int(max(left / _CELL, 0)), int(min(right / _CELL + 1, n_cols)))
    for row in rows:
        for col in cols:
            cells[row, col] = 1
    return len(rows) > 0 and len(cols) > 0


@kernel
def _draw(
    vertices: np.ndarray,
    faces: np.ndarray,
    spans: np.ndarray,
    looks: np.ndarray,
    poses: np.ndarray,
    view: np.ndarray,
    optics: np.ndarray,
    offsets: np.ndarray,
    samples: np.ndarray,
    cells: np.ndarray,
) -> None:
    screen = np.empty((4, spans[:, 1].max()), np.float32)
    kept = np.empty(spans[:, 3].max() + 1, np.uint32)
    matrix = np.empty(12, np.float32)
    for part in range(len(spans)):
        pose = poses[part]
        if np.isnan(pose[0, 0]):
            continue
        for i in range(3):
            for j in range(4):
                total = view[i, 0] * pose[0, j] + view[i, 1] * pose[1, j] + view[i, 2] * pose[2, j]
                matrix[4 * i + j] = total + (view[i, 3] if j == 3 else 0.0)
        first, n, first_face, n_faces = spans[part]
        own = vertices[10 * first : 10 * (first + n)].reshape(10, n)
        _project(own, matrix, optics[:5], screen)
        if _mark(screen, n, int(optics[3]), cells):
            _shade(own, pose, looks[part], optics[5:], screen)
            own_faces = faces[first_face : first_face + n_faces]
            n_kept = _facing(own_faces, screen, kept)
            _fill(own_faces, kept[:n_kept], screen, part, offsets, samples)


@kernel
def _resolve(
    samples: np.ndarray,
    cells: np.ndarray,
    backdrop: np.ndarray,
    owners: np.ndarray,
    near: float,
    image: np.ndarray,
    ids: np.ndarray,
    nearness: np.ndarray,
    changed: np.ndarray,
    area: np.ndarray,
) -> int:
    """Average and clear the marked cells. Those with an agent in them stay marked for next time."""
    height, width = image.shape
    per_pixel, n = len(samples) // height, 0
    shade_unit, near_unit, share = 1 / _SHADE_LEVELS, 1 / (_NEAR_LEVELS * near), 1 / per_pixel
    for row in range(height):
        for cell in range(cells.shape[1]):
            if not cells[row, cell]:
                continue
            covered = False
            for col in range(cell * _CELL, min((cell + 1) * _CELL, width)):
                place = np.uint64(row), np.uint64(col)
                best = total = hits = 0
                for sub in range(row * per_pixel, (row + 1) * per_pixel):
                    key = samples[np.uint64(sub), place[1]]
                    samples[np.uint64(sub), place[1]] = 0
                    best = max(best, key)
                    total += key & (2**_SHADE_BITS - 1)
                    hits += key != 0
                shade = (total - hits * _GUARD) * shade_unit + (per_pixel - hits) * backdrop[place]
                value = _F(shade * share)
                changed[np.uint64(n)] = row * width + col
                n += value != image[place]
                image[place], ids[place], nearness[place] = value, 0, 0
                if hits:
                    part = np.uint64((best >> _SHADE_BITS) & (2**_PART_BITS - 1))
                    ids[place] = owners[part]
                    nearness[place] = ((best >> _NEAR_SHIFT) - _GUARD) * near_unit
                    area[part] += 1
                    covered = True
            cells[row, cell] = covered
    return n


class Rasteriser:
    """Implements ``Renderer`` with numba."""

    def __init__(self, scenario: Scenario, stage: Stage) -> None:
        camera = scenario.camera
        height, width, per_pixel = camera.height, camera.width, camera.samples
        self.frame = Frame(height, width)
        lens = (stage.focal_px, width / 2, height / 2, per_pixel, stage.near)
        light = (*towards_light(scenario), scenario.light.ambient, *fog_line(scenario, stage))
        self._optics = np.array([*lens, *light, scenario.backdrop.brightness], np.float32)
        self._near = stage.near
        self._offsets = np.tile(sample_places(per_pixel)[:, 0], height)
        self._samples = np.zeros((height * per_pixel, width), np.int64)
        self._cells = np.ones((height, -(-width // _CELL)), np.uint8)
        self._changed = np.empty(height * width + 1, np.int32)
        self._spans: dict[Mesh, tuple[int, int, int, int]] = {}
        self._vertices, self._faces = np.empty(0, np.float32), np.empty((0, 3), np.uint32)

    def load(self, parts: Sequence[Part], owners: np.ndarray) -> None:
        self._part_spans = np.array([self._span(part.mesh) for part in parts], np.int64)
        looks = [(part.brightness, part.surface_noise, part.pattern) for part in parts]
        self._looks, self._owners = np.array(looks, np.float32), owners

    def draw(
        self, poses: np.ndarray, view: np.ndarray, backdrop: np.ndarray | None, area: np.ndarray
    ) -> None:
        frame, target = self.frame, (self._samples, self._cells)
        if backdrop is not None:
            self._backdrop = backdrop
            self._cells[:] = 1
        if len(poses):
            scene = self._vertices, self._faces, self._part_spans, self._looks, poses
            _draw(*scene, view, self._optics, self._offsets, *target)
        picture = frame.image, frame.ids, frame.nearness, self._changed
        n = _resolve(*target, self._backdrop, self._owners, self._near, *picture, area)
        frame.changed = self._changed[:n]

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
