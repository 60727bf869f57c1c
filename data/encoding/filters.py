"""Events in, events out: denoising, masking and rescaling."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddspike.data.formats.source import PER_EVENT_TRUTH
from oddspike.errors import OddspikeError
from oddspike.jit import kernel
from oddspike.recording import EVENT_DTYPE, Recording, as_events

_LONG_AGO_US = -(2**62)


def require_inside(event: np.void, sensor_size: Sequence[int]) -> None:
    x, y, _, p = event.tolist()
    if not (0 <= x < sensor_size[0] and 0 <= y < sensor_size[1] and 0 <= p <= 1):
        raise OddspikeError(
            f"an event has x={x}, y={y}, p={p}, but the sensor is "
            f"{sensor_size[0]}×{sensor_size[1]}, with polarity 0 or 1."
        )


@kernel
def _denoise(
    events: np.ndarray, last_us: np.ndarray, within_us: int, out: np.ndarray
) -> tuple[int, int]:
    """Gives how many events were kept, and the index of one outside the sensor or -1."""
    height, width = last_us.shape[0] - 2, last_us.shape[1] - 2
    flat, row = last_us.reshape(-1), np.uint64(width + 2)
    one, n = np.uint64(1), np.uint64(0)
    for i in range(len(events)):
        x, y, t_us = events[i]["x"], events[i]["y"], events[i]["t"]
        if not (0 <= x < width and 0 <= y < height):
            return int(np.int64(n)), i
        at = np.uint64(y + 1) * row + np.uint64(x + 1)
        latest_us = max(max(flat[at - one], flat[at + one]), max(flat[at - row], flat[at + row]))
        flat[at] = t_us
        out[n] = events[i]
        n += np.uint64(latest_us > t_us - within_us)
    return int(np.int64(n)), -1


class Denoiser:
    """A background-activity filter for a stream. How the stream is cut changes nothing.

    An event is kept if one of its four neighbours fired less than ``within_us`` before it.
    """

    def __init__(self, sensor_size: Sequence[int], within_us: int = 10_000) -> None:
        self._size, self._within_us = sensor_size, int(within_us)
        self._last_us = np.full((sensor_size[1] + 2, sensor_size[0] + 2), _LONG_AGO_US, np.int64)

    def __call__(self, events: np.ndarray) -> np.ndarray:
        events = as_events(events)
        out = np.empty(len(events), EVENT_DTYPE)
        n_kept, bad = _denoise(events, self._last_us, self._within_us, out)
        if bad >= 0:
            require_inside(events[bad], self._size)
        return out[:n_kept]


def denoise(events: np.ndarray, sensor_size: Sequence[int], within_us: int = 10_000) -> np.ndarray:
    """``Denoiser`` for a whole recording."""
    return Denoiser(sensor_size, within_us)(events)


@kernel
def _first_outside(events: np.ndarray, width: int, height: int) -> int:
    for i in range(len(events)):
        if not (0 <= events[i]["x"] < width and 0 <= events[i]["y"] < height):
            return i
    return -1


def _on_sensor(events: np.ndarray, sensor_size: Sequence[int]) -> np.ndarray:
    events = as_events(events)
    if (bad := _first_outside(events, sensor_size[0], sensor_size[1])) >= 0:
        require_inside(events[bad], sensor_size)
    return events


@kernel
def _drop(events: np.ndarray, mask: np.ndarray, out: np.ndarray) -> int:
    n = 0
    for i in range(len(events)):
        out[n] = events[i]
        n += not mask[events[i]["y"], events[i]["x"]]
    return n


def drop_pixels(events: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Remove the events of the pixels that are true in a mask of the sensor's height and width."""
    events = _on_sensor(events, mask.shape[::-1])
    out = np.empty(len(events), EVENT_DTYPE)
    return out[: _drop(events, np.asarray(mask, bool), out)]


@kernel
def _divide(events: np.ndarray, factor: int, out: np.ndarray) -> None:
    for i in range(len(events)):
        out[i] = events[i]
        out[i]["x"], out[i]["y"] = events[i]["x"] // factor, events[i]["y"] // factor


def downscale(events: np.ndarray, factor: int) -> np.ndarray:
    """Merge squares of pixels, keeping every event. A side of n becomes ceil(n / factor)."""
    if factor < 1 or factor % 1:
        raise OddspikeError(f"the factor must be a whole number from 1 up, not {factor}.")
    out = np.empty(len(events), EVENT_DTYPE)
    _divide(as_events(events), int(factor), out)
    return out


@kernel
def _resample(
    events: np.ndarray, cols: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Column x becomes those from cols[x] up to cols[x + 1]. Also gives each event's origin."""
    n = 0
    for i in range(len(events)):
        x, y = events[i]["x"], events[i]["y"]
        n += (cols[x + 1] - cols[x]) * (rows[y + 1] - rows[y])
    out, origin = np.empty(n, events.dtype), np.empty(n, np.int64)
    n = 0
    for i in range(len(events)):
        x, y = events[i]["x"], events[i]["y"]
        for row in range(rows[y], rows[y + 1]):
            for col in range(cols[x], cols[x + 1]):
                out[n], origin[n] = events[i], i
                out[n]["x"], out[n]["y"] = col, row
                n += 1
    return out, origin


def _resampled(
    events: np.ndarray, from_size: Sequence[int], to_size: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    cols, rows = (
        np.searchsorted((2 * np.arange(new) + 1) * old // (2 * new), np.arange(old + 1))
        for old, new in zip(from_size[:2], to_size[:2], strict=True)
    )
    return _resample(_on_sensor(events, from_size), cols, rows)


def resize(events: np.ndarray, from_size: Sequence[int], to_size: Sequence[int]) -> np.ndarray:
    """The events as a sensor of another size would see them.

    Each new pixel takes the events of the old pixel at its centre. That keeps a pixel's rate, which
    on a real sensor depends on contrast and not on area.
    """
    return _resampled(events, from_size, to_size)[0]


def resized(recording: Recording, to_size: Sequence[int]) -> Recording:
    """``resize`` for a recording, keeping its span and truth, less the extras."""
    if tuple(to_size[:2]) == recording.sensor_size[:2]:
        return recording
    events, origin = _resampled(recording.events, recording.sensor_size, to_size)
    if (truth := recording.truth) is not None:
        columns = {name: getattr(truth, name) for name in PER_EVENT_TRUTH}
        kept = {name: column[origin] for name, column in columns.items() if column is not None}
        truth = replace(truth, extras={}, **kept)
    size = (to_size[0], to_size[1], 2)
    return Recording(events, size, recording.start_us, recording.end_us, truth, recording.name)
