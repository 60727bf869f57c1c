"""Making a live camera's chunks fit to be windowed, whatever they hold."""

from collections import Counter, deque

import numpy as np

from oddspike.clock import MAX_STEP_US, Clock, Reading
from oddspike.errors import OddspikeError, notify
from oddspike.jit import kernel
from oddspike.recording import EVENT_DTYPE, WINDOW_US, too_many_outside

MAX_STRAY_US = 100_000
"""After a jump of the clock, events wait this long to show that it lasts."""
MAX_STALLED_EVENTS = 1 << 20
"""So many events without a later time mean that the clock has stopped."""
_MAX_TIME_US = 1 << 56
_NOTES = {
    "invalid": "dropped events that lie outside the sensor, or have no valid time or polarity",
    "stray": "dropped events whose time is far from that of their neighbours",
    "reset": "the camera's clock was reset. Later times carry on from before that",
    "stall": "the camera's clock stands still. Windows are closed by the number of events",
    "gap": "a long gap was skipped. Only its last second is scored",
}


@kernel
def _valid(events: np.ndarray, width: int, height: int) -> np.ndarray:
    valid = np.empty(len(events), np.bool_)
    for i in range(len(events)):
        x, y, p = events[i]["x"], events[i]["y"], events[i]["p"]
        inside = 0 <= x < width and 0 <= y < height and 0 <= p <= 1
        valid[i] = inside and -_MAX_TIME_US < events[i]["t"] < _MAX_TIME_US
    return valid


class LiveInput:
    """Gives valid events on a clock that keeps running, and that has no very long gap.

    Args:
        shape: The sensor's height and width.
        start_us: The time at which windows start, or None for the first time that is seen.
        max_silence_us: How much silence in gaps one chunk may bring. Further gaps are skipped.
    """

    def __init__(self, shape: tuple[int, ...], start_us: int | None, max_silence_us: int) -> None:
        self._height, self._width = shape
        self._max_silence_us = max_silence_us
        self.repairs: Counter[str] = Counter()
        self.skips: deque[tuple[int, int]] = deque()
        """For each skipped gap, the time at which it was cut out, and its length in µs."""
        self._clock = Clock(self.repairs, max_stray_us=MAX_STRAY_US)
        self._clock.last = None if start_us is None else Reading(start_us, start_us)
        self._tick: Reading | None = None
        """The last ``until_us``, which may come from another clock than the events' times."""
        self._now_us = start_us
        self._held = np.empty(0, EVENT_DTYPE)
        self._skipped_us = self._n_seen = self._n_stalled = 0
        self._noted: set[str] = set()

    def push(
        self, events: np.ndarray, until_us: int | None, final: bool = False
    ) -> tuple[np.ndarray, int | None]:
        """Repair a chunk and the camera's time after it. ``final`` holds no event back."""
        if until_us is not None:
            if not abs(until_us) < _MAX_TIME_US:
                raise OddspikeError(f"until_us must be a time in microseconds, not {until_us}.")
            until_us = int(until_us)
        events = self._checked(events)
        if len(self._held):
            events = np.concatenate([self._held, events])
        n_ready = 0
        if len(events):
            first_us, last_us = int(events["t"][0]), int(events["t"][-1])
            self._clock.last = self._nearest(first_us, self._clock.last or self._tick)
            final |= until_us is not None and not self._clock.jumps(last_us, until_us)
            events, n_ready = self._without_early(events, final)
        raw_us = np.ascontiguousarray(events["t"][:n_ready])
        t_us, keep = self._clock.repair(raw_us, final)
        self._held, events = events[len(keep) :].copy(), events[: len(keep)]
        events = events if len(t_us) == len(keep) else events[keep]
        if until_us is not None:
            t_us = np.append(t_us, self._ticked(until_us))
        if len(t_us):
            t_us = self._running(t_us, len(events))
        if t_us is not raw_us and not np.array_equal(t_us[: len(events)], raw_us):
            events = events.copy()
            events["t"] = t_us[: len(events)]
        for kind in (+self.repairs).keys() - self._noted:
            self._noted.add(kind)
            notify(f"live stream: {_NOTES[kind]}.")
        return events, None if until_us is None else int(t_us[-1])

    def _checked(self, events: np.ndarray) -> np.ndarray:
        valid = _valid(events, self._width, self._height)
        n_invalid = len(events) - int(np.count_nonzero(valid))
        if n_invalid and too_many_outside(
            self.repairs["invalid"] + n_invalid, self._n_seen + len(events)
        ):
            x, y, t_us, p = events[valid.argmin()].tolist()
            raise OddspikeError(
                f"many events are invalid, such as x={x}, y={y}, t={t_us}, p={p}. The model's "
                f"sensor is {self._width}×{self._height}, with times in µs and polarity 0 or 1."
            )
        self._n_seen += len(events)
        self.repairs["invalid"] += n_invalid
        return events[valid] if n_invalid else events

    def _without_early(self, events: np.ndarray, final: bool) -> tuple[np.ndarray, int]:
        """Drop each single time that is ahead by less than a jump. In a file it would be sorted.

        Also gives how many events are judged: the last waits for its successor if it is ahead.
        """
        before = self._clock.last
        steps_us = np.diff(events["t"], prepend=before.raw_us if before else events["t"][0])
        ahead = np.flatnonzero(steps_us > MAX_STRAY_US)
        ahead = ahead[steps_us[ahead] <= MAX_STEP_US]
        inner = ahead[ahead < len(events) - 1]
        early = inner[np.abs(steps_us[inner] + steps_us[inner + 1]) < MAX_STRAY_US // 2]
        self.repairs["stray"] += len(early)
        events = np.delete(events, early) if len(early) else events
        return events, len(events) - (len(inner) < len(ahead) and not final)

    def _nearest(self, raw_us: int, otherwise: Reading | None) -> Reading | None:
        """The later of the last event and the last tick, among those close to a timestamp."""
        known = filter(None, (self._clock.last, self._tick))
        close = (reading for reading in known if not self._clock.jumps(reading.raw_us, raw_us))
        return max(close, key=lambda reading: reading.repaired_us, default=otherwise)

    def _ticked(self, until_us: int) -> int:
        before = self._nearest(until_us, self._tick or self._clock.last)
        before = before or Reading(until_us, until_us)
        step_us = self._clock.step_us(before.raw_us, until_us)
        self._tick = Reading(until_us, before.repaired_us + step_us)
        return self._tick.repaired_us

    def _running(self, t_us: np.ndarray, n_events: int) -> np.ndarray:
        """Move the times of some events, and then of any tick, so that windows keep closing."""
        now_us = int(t_us[0]) if self._now_us is None else self._now_us
        latest_us = int(t_us.max())
        self._n_stalled = self._n_stalled + n_events if latest_us <= now_us else 0
        shift_us = 0
        if latest_us < now_us - MAX_STEP_US:
            self.repairs["reset"] += 1
            shift_us = now_us - int(t_us[0])
        elif self._n_stalled > MAX_STALLED_EVENTS:
            self.repairs["stall"] += 1
            shift_us, self._n_stalled = now_us + WINDOW_US - latest_us, 0
        if shift_us:
            t_us, latest_us = t_us + shift_us, latest_us + shift_us
            if n_events:
                self._clock.last = _shifted(self._clock.last, shift_us)
            if len(t_us) > n_events:
                self._tick = _shifted(self._tick, shift_us)
        self._now_us = max(now_us, latest_us)
        if latest_us - now_us > MAX_STEP_US or now_us - t_us.min() > MAX_STEP_US:
            return self._without_long_gaps(np.maximum.accumulate(np.append(now_us, t_us)))
        return t_us - self._skipped_us if self._skipped_us else t_us

    def _without_long_gaps(self, t_us: np.ndarray) -> np.ndarray:
        """Cut whole windows out of rising times, of which the first is from the last chunk."""
        t_us, room_us = t_us - self._skipped_us, self._max_silence_us
        steps_us, cuts_us = np.diff(t_us), np.zeros(len(t_us) - 1, np.int64)
        cut_so_far_us = 0
        for i in np.flatnonzero(steps_us > MAX_STEP_US + WINDOW_US).tolist():
            if steps_us[i] <= room_us:
                room_us -= int(steps_us[i])
                continue
            cuts_us[i] = cut_us = int(steps_us[i] - MAX_STEP_US) // WINDOW_US * WINDOW_US
            self.skips.append((int(t_us[i]) - cut_so_far_us, cut_us))
            self.repairs["gap"] += 1
            cut_so_far_us += cut_us
        self._skipped_us += cut_so_far_us
        return t_us[1:] - np.cumsum(cuts_us)


def _shifted(reading: Reading | None, shift_us: int) -> Reading | None:
    return reading and Reading(reading.raw_us, reading.repaired_us + shift_us)
