"""A scan-line rasteriser that touches only the pixels that agents cover.

A pixel is ``samples`` thin rows, each sampled at its own x offset, so an edge that moves along
either axis crosses that many levels. A sample is one integer: nearness, part and shade, from the
high bits down. The depth test is then a maximum, and a step along a row is one addition.
"""

import numpy as np

from oddspike.jit import kernel
from oddspike.lanes import WIDE_LANES, load, maximum, store

_SHADE_BITS, _PART_BITS = 20, 16
_NEAR_SHIFT = _SHADE_BITS + _PART_BITS
_GUARD = 8192.0  # room for rounding errors, so that they never carry into another field
_SHADE_LEVELS = 2.0**_SHADE_BITS - 2 * _GUARD
_NEAR_LEVELS = 2.0**26
_F, _U = np.float32, np.uint64  # an unsigned index needs no check for wrapping round
_RAMP = np.arange(WIDE_LANES, dtype=np.int64)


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
def _facing(faces: np.ndarray, screen: np.ndarray, top: int, bottom: int, kept: np.ndarray) -> int:
    """List the triangles that face the camera and cross a row of samples."""
    n = 0
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ya, yb, yc = screen[1, a], screen[1, b], screen[1, c]
        area = (screen[0, b] - screen[0, a]) * (yc - ya) - (screen[0, c] - screen[0, a]) * (yb - ya)
        kept[n] = face
        first, stop = np.ceil(min(ya, yb, yc)), np.ceil(max(ya, yb, yc))
        n += (area < 0) & (max(first, _F(top)) < min(stop, _F(bottom)))
    return n


@kernel
def _fill(
    faces: np.ndarray,
    kept: np.ndarray,
    screen: np.ndarray,
    part: int,
    top: int,
    bottom: int,
    offsets: np.ndarray,
    samples: np.ndarray,
) -> None:
    """Scan each triangle from top to bottom."""
    stride, width, ramp = samples.shape[1], samples.shape[1] - WIDE_LANES, load(_RAMP, 0)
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
        for row in range(int(max(np.ceil(ya), top)), int(min(np.ceil(yc), bottom))):
            offset, down = offsets[_U(row)], row - ya
            one = xa + down * long
            other = xa + down * upper if row < yb else xb + (row - yb) * lower
            first = max(np.ceil(min(one, other) - offset), 0.0)
            stop = min(np.ceil(max(one, other) - offset), width)
            across = first + offset - xa
            key = np.int64(wa + _GUARD + across * w_dx + down * w_dy) << _NEAR_SHIFT
            key += (part << _SHADE_BITS) + np.int64(sa + across * s_dx + down * s_dy)
            at, left = (row - top) * stride + np.int64(min(first, width)), np.int64(stop - first)
            while True:  # testing first would cost a mispredicted branch for each empty span
                keys = (key + ramp * step) & (left > ramp)
                store(samples, at, maximum(load(samples, at), keys))
                if left <= WIDE_LANES:
                    break
                at, left, key = at + WIDE_LANES, left - WIDE_LANES, key + WIDE_LANES * step


@kernel
def _corner(screen: np.ndarray, v: int) -> tuple[np.float64, np.float64, np.float64, np.float64]:
    f = np.float64
    return f(screen[0, v]), f(screen[1, v]), f(screen[2, v]), f(screen[3, v])


@kernel
def _mark(screen: np.ndarray, n: int, per_pixel: int, cells: np.ndarray) -> tuple[int, int]:
    """Mark the cells under a part's bounding box, and give the range of their rows."""
    left = top = 1e9
    right = bottom = -1e9
    for v in range(n):
        if 0 < screen[2, v] <= _NEAR_LEVELS:
            left, right = min(left, screen[0, v]), max(right, screen[0, v])
            top, bottom = min(top, screen[1, v]), max(bottom, screen[1, v])
    n_rows, n_cols = cells.shape
    rows = range(int(max(top / per_pixel, 0)), int(min(bottom / per_pixel + 1, n_rows)))
    cols = range(int(max(left / WIDE_LANES, 0)), int(min(right / WIDE_LANES + 1, n_cols)))
    for row in rows:
        for col in cols:
            cells[row, col] = 1
    return (rows.start, rows.stop) if len(cols) else (0, 0)


@kernel
def draw(
    samples: np.ndarray,
    cells: np.ndarray,
    top: int,
    bottom: int,
    optics: np.ndarray,
    vertices: np.ndarray,
    faces: np.ndarray,
    spans: np.ndarray,
    looks: np.ndarray,
    poses: np.ndarray,
    view: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Draw one band of pixel rows. The first band notes the ``rows`` that each part reaches."""
    per_pixel = int(optics[3])
    screen = np.empty((4, spans[:, 1].max()), np.float32)
    kept = np.empty(spans[:, 3].max() + 1, np.uint32)
    matrix = np.empty(12, np.float32)
    for part in range(len(spans)):
        pose = poses[part]
        if np.isnan(pose[0, 0]) or (top > 0 and (rows[part, 1] <= top or rows[part, 0] >= bottom)):
            continue
        for i in range(3):
            for j in range(4):
                total = view[i, 0] * pose[0, j] + view[i, 1] * pose[1, j] + view[i, 2] * pose[2, j]
                matrix[4 * i + j] = total + (view[i, 3] if j == 3 else 0.0)
        first, n, first_face, n_faces = spans[part]
        own = vertices[10 * first : 10 * (first + n)].reshape(10, n)
        _project(own, matrix, optics[:5], screen)
        if top == 0:
            rows[part, 0], rows[part, 1] = _mark(screen, n, per_pixel, cells)
        if max(rows[part, 0], top) < min(rows[part, 1], bottom):
            _shade(own, pose, looks[part], optics[5:], screen)
            own_faces = faces[first_face : first_face + n_faces]
            n_kept = _facing(own_faces, screen, top * per_pixel, bottom * per_pixel, kept)
            _fill(
                own_faces,
                kept[:n_kept],
                screen,
                part,
                top * per_pixel,
                bottom * per_pixel,
                offsets,
                samples,
            )


@kernel
def _drain(samples: np.ndarray, first: int, n_rows: int, tally: np.ndarray) -> None:
    """Clear a cell's samples. Tally each pixel's nearest, its sum of shades, and its hits."""
    best = total = hits = load(_RAMP, 0) & 0
    for row in range(n_rows):
        at = first + row * samples.shape[1]
        keys = load(samples, at)
        store(samples, at, 0)
        best, hits = maximum(best, keys), hits - (keys > 0)
        total = total + (keys & 2**_SHADE_BITS - 1)
    store(tally, 0, best)
    store(tally, WIDE_LANES, total)
    store(tally, 2 * WIDE_LANES, hits)


@kernel
def resolve(
    samples: np.ndarray,
    cells: np.ndarray,
    top: int,
    bottom: int,
    optics: np.ndarray,
    backdrop: np.ndarray,
    owners: np.ndarray,
    image: np.ndarray,
    ids: np.ndarray,
    nearness: np.ndarray,
    changed: np.ndarray,
    area: np.ndarray,
) -> int:
    """Average and clear a band's marked cells into flat pictures, and count the changed pixels.

    Cells with an agent in them stay marked, so that the next frame wipes it.
    """
    stride, per_pixel, n = samples.shape[1], int(optics[3]), 0
    width, near_unit, share = stride - WIDE_LANES, 1 / (_NEAR_LEVELS * optics[4]), 1 / per_pixel
    tally, marked = np.empty((3, WIDE_LANES), np.int64), np.empty(cells.shape[1] + 1, np.int64)
    for row in range(top, bottom):
        n_marked = 0
        for cell in range(cells.shape[1]):
            marked[_U(n_marked)] = cell
            n_marked += cells[_U(row), cell]
        for i in range(n_marked):
            left, covered = marked[i] * WIDE_LANES, 0
            first = (row - top) * per_pixel * stride + left
            _drain(samples, first, per_pixel, tally)
            for lane in range(min(WIDE_LANES, width - left)):
                pixel = _U(row * width + left + lane)
                best, total, hits = tally[0, lane], tally[1, lane], tally[2, lane]
                shade = (total - hits * _GUARD) * (1 / _SHADE_LEVELS)
                value = _F((shade + (per_pixel - hits) * backdrop[pixel]) * share)
                changed[_U(n)] = pixel
                n += value != image[pixel]
                image[pixel], owner, close = value, 0, 0.0
                if hits:
                    part = _U(min((best >> _SHADE_BITS) & (2**_PART_BITS - 1), len(owners) - 1))
                    owner, close = owners[part], ((best >> _NEAR_SHIFT) - _GUARD) * near_unit
                    area[part] += 1
                ids[pixel], nearness[pixel] = owner, close
                covered |= hits
            cells[_U(row), _U(marked[i])] = covered != 0
    return n
