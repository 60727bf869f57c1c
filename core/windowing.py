"""Cutting a stream of events into whole windows, whatever its clock and its chunks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.jit import kernel
from oddspike.recording import EVENT_DTYPE, WINDOW_US, Recording

BATCH_WINDOWS, BATCH_EVENTS = 32, 1 << 18
MAX_SILENCE_US = 3_600_000_000

Batch = tuple[np.ndarray, int, int]
"""Events, the number of their first window, and the number of windows."""


@kernel
def _admit(
    events: np.ndarray, hot: np.ndarray, start_us: int, clock_us: int, out: np.ndarray
) -> tuple[int, int, int]:
    """Copy events, timed from the start and never going back, less those of hot pixels.

    Returns how many were kept, the latest time, and the index of an invalid event or -1.
    """
    height, width = hot.shape
    n = 0
    for i in range(len(events)):
        x, y, p = events[i]["x"], events[i]["y"], events[i]["p"]
        t_us = events[i]["t"] - start_us
        inside = 0 <= x < width and 0 <= y < height and 0 <= p <= 1
        if not inside or abs(t_us - clock_us) > MAX_SILENCE_US:
            return n, clock_us, i
        clock_us = max(clock_us, t_us)
        out[n]["x"], out[n]["y"], out[n]["t"], out[n]["p"] = x, y, clock_us, p
        n += not hot[y, x]
    return n, clock_us, -1


@kernel
def _count_before(events: np.ndarray, t_us: int) -> int:
    """A binary search that, unlike numpy's, does not first copy the column of times."""
    low, high = 0, len(events)
    while low < high:
        middle = (low + high) // 2
        if events[middle]["t"] < t_us:
            low = middle + 1
        else:
            high = middle
    return low


def _admitted(
    events: np.ndarray, hot: np.ndarray, start_us: int, clock_us: int, out: np.ndarray
) -> tuple[int, int]:
    n, clock_us, bad = _admit(events, hot, start_us, clock_us, out)
    if bad < 0:
        return n, clock_us
    x, y, t_us, p = events[bad].tolist()
    if abs(t_us - start_us - clock_us) > MAX_SILENCE_US:
        raise OddspikeError(
            f"the clock jumps from {start_us + clock_us} µs to {t_us} µs, more than an hour. "
            "Split the recording there."
        )
    raise OddspikeError(
        f"an event has x={x}, y={y}, p={p}, but the model's sensor is "
        f"{hot.shape[1]}×{hot.shape[0]}, with polarity 0 or 1."
    )


def cleaned(recording: Recording, hot_pixels: np.ndarray) -> Recording:
    """The recording as models see it: starting at time 0, and without hot pixels."""
    events, truth = recording.events, recording.truth
    out = np.empty(len(events), EVENT_DTYPE)
    n, _ = _admitted(events, hot_pixels, recording.start_us, 0, out)
    if truth is not None and n < len(events):
        keep = ~hot_pixels[events["y"], events["x"]]
        truth = replace(
            truth,
            object_ids=None if truth.object_ids is None else truth.object_ids[keep],
            anomalous=None if truth.anomalous is None else truth.anomalous[keep],
        )
    return replace(
        recording,
        events=out[:n],
        stated_start_us=0,
        stated_end_us=recording.duration_us,
        truth=truth,
    )


def batches(events: np.ndarray, first_window: int, stop_window: int) -> Iterator[Batch]:
    """Cut events, timed from their recording's start, into a few windows at a time."""
    for first in range(first_window, stop_window, BATCH_WINDOWS):
        n_windows = min(BATCH_WINDOWS, stop_window - first)
        n_events = _count_before(events, (first + n_windows) * WINDOW_US)
        yield events[:n_events], first, n_windows
        events = events[n_events:]


class Windower:
    """Holds events back until their window is complete."""

    def __init__(self, hot_pixels: np.ndarray, start_us: int | None) -> None:
        self.start_us = start_us
        self._hot = hot_pixels
        self._clock_us = -1
        self._next_window = 0
        self._buffer = np.empty(0, EVENT_DTYPE)
        self._n_held = 0

    def push(
        self, events: np.ndarray, until_us: int | None = None, live: bool = True
    ) -> Iterator[Batch]:
        """The windows that these events, or the clock reaching ``until_us``, complete.

        Unless ``live``, they wait until there are enough for an efficient call of the model.
        """
        if self.start_us is None:
            self.start_us = int(events["t"][0]) if len(events) else until_us
        if self.start_us is None:
            return
        if len(events):
            self._hold(events, self.start_us)
        if until_us is not None:
            if until_us - self.start_us - max(self._clock_us, 0) > MAX_SILENCE_US:
                raise OddspikeError(f"the time {until_us} µs is over an hour after the last event.")
            self._clock_us = max(self._clock_us, until_us - self.start_us)
        stop_window = self._clock_us // WINDOW_US
        if live or self._n_held >= BATCH_EVENTS or stop_window - self._next_window >= BATCH_WINDOWS:
            yield from self._release(stop_window)

    def finish(self, end_us: int | None = None) -> Iterator[Batch]:
        """The remaining windows, up to the stated end or else the last event."""
        if self.start_us is None:
            return
        last_us = self._clock_us if self._n_held or end_us is None else -1
        if end_us is not None:
            yield from self.push(self._buffer[:0], end_us)
            last_us = max(last_us, end_us - self.start_us - 1)
        yield from self._release(last_us // WINDOW_US + 1)

    def _hold(self, events: np.ndarray, start_us: int) -> None:
        if self._n_held + len(events) > len(self._buffer):
            self._move(self._buffer[: self._n_held], 2 * self._n_held + len(events))
        free = self._buffer[self._n_held :]
        n, self._clock_us = _admitted(events, self._hot, start_us, max(self._clock_us, 0), free)
        self._n_held += n

    def _release(self, stop_window: int) -> Iterator[Batch]:
        if stop_window <= self._next_window:
            return
        held, first = self._buffer[: self._n_held], self._next_window
        rest = held[_count_before(held, stop_window * WINDOW_US) :]
        self._move(rest, len(rest))
        self._next_window = stop_window
        yield from batches(held, first, stop_window)

    def _move(self, events: np.ndarray, capacity: int) -> None:
        self._buffer, self._n_held = np.empty(capacity, EVENT_DTYPE), len(events)
        self._buffer[: len(events)].view(np.uint8)[:] = events.view(np.uint8)
