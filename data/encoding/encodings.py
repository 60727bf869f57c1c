"""Dense pictures of events, on a fixed grid of time that keeps empty windows and every event."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from oddspike.data.encoding.filters import require_inside
from oddspike.errors import OddspikeError
from oddspike.jit import kernel
from oddspike.recording import WINDOW_US, as_events

MAX_CELLS = 1 << 30
_MAX_TABLE_US = 1 << 20
_TINY = np.float32(1e-30)  # below this, subnormal numbers would slow the decay down


@kernel
def _cell(event: np.void, width: int, height: int) -> int:
    """An event's place in a picture of two polarities, or -1. Unsigned, a range is one test."""
    x, y = np.int64(np.uint16(event["x"])), np.int64(np.uint16(event["y"]))
    p = np.int64(np.uint8(event["p"]))
    if x >= width or y >= height or p > 1:
        return -1
    return int((p * height + y) * width + x)


@kernel
def _frames(
    events: np.ndarray, start_us: int, window_us: int, last_time: bool, out: np.ndarray
) -> int:
    """Count, or keep the last time. Like each kernel here, gives a bad event's index or -1."""
    n_windows, _, height, width = out.shape
    cells = out.reshape(-1)
    base, begin_us, stop_us = 0, start_us, start_us
    for i in range(len(events)):
        t_us, place = events[i]["t"], _cell(events[i], width, height)
        if t_us >= stop_us or t_us < begin_us:
            window = (t_us - start_us) // window_us
            if not 0 <= window < n_windows:
                return i
            base, begin_us = window * 2 * height * width, start_us + window * window_us
            stop_us = begin_us + window_us
        if place < 0:
            return i
        cell = np.uint64(base + place)
        if last_time:
            cells[cell] = (t_us - begin_us + 1) / window_us
        else:
            cells[cell] += 1
    return -1


@lru_cache(maxsize=8)
def _decays(n_us: int, tau_us: float) -> np.ndarray:
    """What is left of an event after 1, 2, ... µs."""
    return np.exp(-np.arange(1, n_us + 1) / tau_us).astype(np.float32)


@kernel
def _fade(previous: np.ndarray, decay: np.float32, surface: np.ndarray) -> None:
    least = _TINY / max(decay, _TINY)
    for cell in range(len(surface)):
        surface[cell] = (previous[cell] if previous[cell] > least else np.float32(0)) * decay


@kernel
def _surfaces(
    events: np.ndarray,
    start_us: int,
    window_us: int,
    tau_us: float,
    decays: np.ndarray,
    out: np.ndarray,
) -> int:
    """Each surface is the last one faded, with the window's events on top."""
    n_windows, _, height, width = out.shape
    surfaces = out.reshape(n_windows, 2 * height * width)
    surfaces[:1] = 0
    first = 0
    for window in range(n_windows):
        surface, last_us = surfaces[window], start_us + (window + 1) * window_us - 1
        if window:
            _fade(surfaces[window - 1], np.float32(math.exp(-window_us / tau_us)), surface)
        rest, n_taken = events[first:], len(events) - first
        for i in range(len(rest)):
            place, age_us = _cell(rest[i], width, height), last_us - rest[i]["t"]
            if place >= 0 and np.uint64(age_us) < np.uint64(len(decays)):
                surface[np.uint64(place)] = decays[np.uint64(age_us)]
            elif age_us < 0:
                n_taken = i
                break
            elif place >= 0 and age_us < window_us:
                surface[place] = math.exp(-(age_us + 1) / tau_us)
            else:
                return first + i
        first += n_taken
    return first if first < len(events) else -1


@kernel
def _voxels(events: np.ndarray, out: np.ndarray) -> int:
    n_bins, _, height, width = out.shape
    start_us = events[0]["t"]
    span_us = max(events[-1]["t"] - start_us, 1)
    for i in range(len(events)):
        x, y, p = events[i]["x"], events[i]["y"], events[i]["p"]
        place = (n_bins - 1) * (events[i]["t"] - start_us) / span_us
        if not (0 <= place <= n_bins - 1 and _cell(events[i], width, height) >= 0):
            return i
        first, sign = int(place), 2 * p - 1
        out[first, 0, y, x] += sign * (1 - (place - first))
        out[min(first + 1, n_bins - 1), 0, y, x] += sign * (place - first)
    return -1


def _shape(n: int, channels: int, sensor_size: Sequence[int]) -> tuple[int, ...]:
    shape = (n, channels, sensor_size[1], sensor_size[0])
    if math.prod(shape) > MAX_CELLS:
        raise OddspikeError(
            f"{n:,} pictures of {shape[3]}×{shape[2]} would take over 4 GiB. Encode a shorter "
            "stretch or use longer windows, and check the events for a jump in time."
        )
    return shape


def _grid(
    events: np.ndarray, window_us: int, start_us: int | None, end_us: int | None
) -> tuple[int, int]:
    """The start, and the number of windows."""
    if window_us < 1 or window_us % 1:
        raise OddspikeError(f"a window must last a whole number of µs, not {window_us}.")
    if start_us is None:
        if not len(events):
            return 0, 0
        start_us = int(events["t"][0])
    if end_us is None:
        end_us = int(events["t"][-1]) + 1 if len(events) else start_us
    return int(start_us), max(-(int(start_us - end_us) // int(window_us)), 0)


def _checked(out: np.ndarray, events: np.ndarray, bad: int) -> np.ndarray:
    if bad >= 0:
        require_inside(events[bad], out.shape[:1:-1])
        raise OddspikeError(
            f"the event at {events[bad]['t']} µs is out of order, or outside the time asked for."
        )
    return out


def _binned(
    events: np.ndarray, size: Sequence[int], window_us: int, *span_us: int | None, last_time: bool
) -> np.ndarray:
    start_us, n_windows = _grid(events, window_us, *span_us)
    out = np.zeros(_shape(n_windows, 2, size), np.float32 if last_time else np.int32)
    return _checked(out, events, _frames(events, start_us, int(window_us), last_time, out))


def to_frames(
    events: np.ndarray,
    sensor_size: Sequence[int],
    window_us: int = WINDOW_US,
    start_us: int | None = None,
    end_us: int | None = None,
) -> np.ndarray:
    """int32 counts: windows, polarity, height, width. By default from first to last event."""
    return _binned(as_events(events), sensor_size, window_us, start_us, end_us, last_time=False)


def to_last_times(
    events: np.ndarray,
    sensor_size: Sequence[int],
    window_us: int = WINDOW_US,
    start_us: int | None = None,
    end_us: int | None = None,
) -> np.ndarray:
    """As ``to_frames``, but float32: when in the window a pixel last fired, in (0, 1], or 0."""
    return _binned(as_events(events), sensor_size, window_us, start_us, end_us, last_time=True)


def to_time_surfaces(
    events: np.ndarray,
    sensor_size: Sequence[int],
    window_us: int = WINDOW_US,
    start_us: int | None = None,
    end_us: int | None = None,
    tau_us: float = WINDOW_US,
) -> np.ndarray:
    """As ``to_frames``, but float32: exp(-age / tau) of a pixel's last event, at a window's end."""
    if not tau_us > 0:
        raise OddspikeError(f"tau_us must be above 0, not {tau_us}.")
    events = as_events(events)
    start_us, n_windows = _grid(events, window_us, start_us, end_us)
    out = np.empty(_shape(n_windows, 2, sensor_size), np.float32)
    decays = _decays(min(window_us, _MAX_TABLE_US), tau_us)
    bad = _surfaces(events, start_us, int(window_us), float(tau_us), decays, out)
    return _checked(out, events, bad)


def to_voxel_grid(events: np.ndarray, sensor_size: Sequence[int], n_bins: int = 10) -> np.ndarray:
    """float32: bins, 1, height, width. Each event's ±1 is shared between the two nearest bins.

    The first and last events fall on the first and last bins, so no weight is lost.
    """
    if n_bins < 1:
        raise OddspikeError(f"n_bins must be at least 1, not {n_bins}.")
    events, out = as_events(events), np.zeros(_shape(n_bins, 1, sensor_size), np.float32)
    return _checked(out, events, _voxels(events, out)) if len(events) else out
