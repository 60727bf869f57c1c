"""Histograms of averaged time surfaces, for overlapping patches of a stream."""

from collections.abc import Iterator

import numpy as np

from oddspike.jit import kernel
from oddspike.ops import LayerOps
from oddspike.recording import WINDOW_US

CELL_PX = 8
"""A patch is 2×2 cells, and there is one at every cell."""
_SCALES = ((1, 12_000.0, 70_000.0), (3, 25_000.0, 120_000.0))
"""The size in pixels of a neighbourhood's bins, and its two decay times in µs."""
_RADIUS = 3
_SIDE = 2 * _RADIUS + 1
_CHANNELS = 4  # the event's own polarity and the other, each with both decay times
_ROW = _SIDE * _CHANNELS
_PER_SCALE = _SIDE * _ROW
SIZE = len(_SCALES) * _PER_SCALE + 1
_REFRACTORY_US = 100_000
_KEEP = np.float32(0.5)  # of a cell's sums, from one window to the next
_MIN_ONSETS, _PRIOR_ONSETS = 25, 5
_FLOOR = np.float32(1e-6)  # forgotten outright, as subnormal numbers are slow


def grid_shape(width: int, height: int) -> tuple[int, int]:
    """The rows and columns of cells."""
    return -(-height // CELL_PX), -(-width // CELL_PX)


def motion(descriptors: np.ndarray) -> np.ndarray:
    """The fine scale's own polarity, over its sum: direction and speed, with little of the look."""
    own = descriptors[:, :_PER_SCALE].reshape(-1, _SIDE * _SIDE, _CHANNELS)[..., :2]
    own = own.reshape(-1, _PER_SCALE // 2)
    return own / (own.sum(1, keepdims=True) + np.float32(0.3))


class HatsExtractor:
    """Describes one recording, a window at a time."""

    def __init__(self, width: int, height: int) -> None:
        self._ready_us = np.zeros((2, height, width), np.int64)
        self._memories = [
            np.zeros((2, height // px + _SIDE, (width // px + _SIDE) * _CHANNELS), np.float32)
            for px, *_ in _SCALES
        ]
        rows, cols = grid_shape(width, height)
        self._sums = np.zeros((max(rows, 2), max(cols, 2), SIZE), np.float32)
        self._n_events = self._n_onsets = self._n_windows = self._n_patches = 0

    def __call__(
        self, events: np.ndarray, first_window: int, n_windows: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each window, the active patches' descriptors, and their top-left cells' y and x."""
        onsets = _onsets(events, self._ready_us)
        self._n_events += len(events)
        self._n_onsets += len(onsets)
        starts_us = (first_window + np.arange(n_windows)) * WINDOW_US
        windows = np.split(onsets, np.searchsorted(onsets["t"], starts_us[1:]))
        for start_us, window in zip(starts_us.tolist(), windows, strict=True):
            for i, (scale, memory) in enumerate(zip(_SCALES, self._memories, strict=True)):
                _accumulate(window, start_us, scale, memory, self._sums, i * _PER_SCALE)
            descriptors, cells = _patches(window, self._sums)
            self._n_windows += 1
            self._n_patches += len(cells)
            yield descriptors, cells

    def ops(self) -> LayerOps:
        faded = self._sums.size + sum(memory.size for memory in self._memories)
        return LayerOps(
            "time surfaces",
            on_host=True,
            accumulates=self._n_events + self._n_windows * faded + 4 * self._n_patches * SIZE,
            multiply_accumulates=self._n_onsets * SIZE,
        )


@kernel
def _onsets(events: np.ndarray, ready_us: np.ndarray) -> np.ndarray:
    """Only a pixel's first event of a burst counts, so that contrast matters little."""
    out, n = np.empty_like(events), 0
    for i in range(len(events)):
        x, y, t_us, p = events[i]["x"], events[i]["y"], events[i]["t"], events[i]["p"]
        if t_us >= ready_us[p, y, x]:
            ready_us[p, y, x] = t_us + _REFRACTORY_US
            out[n] = events[i]
            n += 1
    return out[:n]


@kernel
def _accumulate(
    events: np.ndarray,
    start_us: int,
    scale: tuple[int, float, float],
    memory: np.ndarray,
    sums: np.ndarray,
    offset: int,
) -> None:
    """Add each event's neighbourhood of the memory to its cell, for one window and scale.

    The memory is held as of the window's start, so an event needs one exp for each decay time,
    and not one for each neighbour. It is held twice, as each polarity sees it.
    """
    bin_px, quick_us, slow_us = scale
    fade = np.empty(_ROW, np.float32)
    for i in range(len(events)):
        x, y, p = events[i]["x"], events[i]["y"], events[i]["p"]
        age_us = events[i]["t"] - start_us
        quick, slow = np.exp(-age_us / quick_us), np.exp(-age_us / slow_us)
        for j in range(0, _ROW, 2):
            fade[j], fade[j + 1] = quick, slow
        row, column = y // bin_px, x // bin_px * _CHANNELS
        cell = sums[y // CELL_PX, x // CELL_PX, offset:]
        for dy in range(_SIDE):
            source, target = memory[p, row + dy, column:], cell[dy * _ROW :]
            for j in range(_ROW):
                target[j] += source[j] * fade[j]
        for viewer in range(2):
            channel = column + _RADIUS * _CHANNELS + (0 if viewer == p else 2)
            memory[viewer, row + _RADIUS, channel] += 1 / (quick * bin_px**2)
            memory[viewer, row + _RADIUS, channel + 1] += 1 / (slow * bin_px**2)
    _fade(
        memory, np.float32(np.exp(-WINDOW_US / quick_us)), np.float32(np.exp(-WINDOW_US / slow_us))
    )


@kernel
def _fade(values: np.ndarray, even: np.float32, odd: np.float32) -> None:
    flat = values.reshape(-1)
    for j in range(len(flat)):
        value = flat[j] * (odd if j & 1 else even)
        flat[j] = value if value > _FLOOR else np.float32(0)


@kernel
def _patches(events: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average the active patches, then fade the sums, of which the last is the count."""
    for i in range(len(events)):
        sums[events[i]["y"] // CELL_PX, events[i]["x"] // CELL_PX, -1] += 1
    counts = sums[:-1, :-1, -1] + sums[1:, :-1, -1] + sums[:-1, 1:, -1] + sums[1:, 1:, -1]
    ys, xs = np.nonzero(counts >= _MIN_ONSETS)
    out = np.empty((len(ys), SIZE), np.float32)
    for i in range(len(ys)):
        y, x = ys[i], xs[i]
        share = np.float32(1 / (counts[y, x] + _PRIOR_ONSETS))
        a, b, c, d = sums[y, x], sums[y, x + 1], sums[y + 1, x], sums[y + 1, x + 1]
        for j in range(SIZE):
            out[i, j] = (a[j] + b[j] + c[j] + d[j]) * share
        out[i, -1] = np.log(counts[y, x]) / 4
    _fade(sums, _KEEP, _KEEP)
    return out, np.stack((ys, xs), 1)
