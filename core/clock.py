"""Repairing a camera's clock, in files and live streams alike: wraps, resets and stray times."""

from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

MAX_STEP_US = 1_000_000
"""A step between two timestamps that is longer than this, either way, is a jump."""

_MIN_RESET_US = 100_000
_MAX_GAP_AT_WRAP_US, _MAX_LATE_AT_WRAP_US = 60_000_000, 100_000
_MAX_STRAY_EVENTS = 1 << 19
_MAX_LONE_END_US = 3_600_000_000
_LOOK_AHEAD = 8
_TABLE_STEP_US, _MAX_TABLE_JUMP_SHARE = 60_000_000, 0.01


class Reading(NamedTuple):
    """One moment, as the camera stamped it and on the repaired clock."""

    raw_us: int
    repaired_us: int


class Clock:
    """Maps timestamps, in their order of arrival, onto a clock that runs on.

    A wrap is undone. Times that jump away and come back are strays, and are dropped. A jump that
    lasts is a gap if it goes forward, and a reset if it goes back; after a reset, time carries on
    from where it was. Events that are slightly late keep their times.

    Args:
        tally: Counts the events that were ``stray``, and each ``reset``.
        period_us: The count at which the timestamps wrap.
        max_stray_us: A jump has lasted once the clock has run this long after it.
        from_camera: False for a table, which need not be in order of time. It is only unwrapped,
            and loses only single times that lie over a minute from both neighbours.
    """

    def __init__(
        self,
        tally: Counter[str],
        period_us: int = 1 << 32,
        max_stray_us: int = MAX_STEP_US,
        from_camera: bool = True,
    ) -> None:
        self._tally, self._period_us = tally, period_us
        self._max_stray_us, self._from_camera = max_stray_us, from_camera
        self._max_step_us = MAX_STEP_US if from_camera else _TABLE_STEP_US
        self.last: Reading | None = None
        """The last time that was kept."""

    def repair(self, t_us: np.ndarray, final: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Repair the next timestamps, as far as they can be judged without later ones.

        Args:
            t_us: int64 timestamps, beginning with those that the last call left over.
            final: Judge them all, as no more follow.

        Returns:
            The repaired times of those that are kept, and whether each of the first n is kept.
            The others are left over. If nothing needs repair, the times are ``t_us`` itself.
        """
        if not len(t_us) or (self.last is None and len(t_us) < 2 and not final):
            return t_us[:0], np.ones(0, bool)
        before = self.last or Reading(int(t_us[0]), int(t_us[0]))
        steps_us = np.diff(t_us, prepend=before.raw_us)
        if steps_us.min() >= -_MIN_RESET_US and steps_us.max() <= self._max_step_us:
            offset_us = before.repaired_us - before.raw_us
            repaired_us, keep = t_us + offset_us if offset_us else t_us, np.ones(len(t_us), bool)
            self.last = Reading(int(t_us[-1]), int(repaired_us[-1]))
            return repaired_us, keep
        keep = self._judge(t_us, final)
        self._tally["stray"] += int((~keep).sum())
        return self._carry_on(t_us[: len(keep)][keep]), keep

    def step_us(self, from_us: Any, to_us: Any) -> Any:
        """The time from one timestamp to another, allowing for a wrap. Takes arrays too."""
        step_us, period_us = to_us - from_us, self._period_us
        longest_us = min(period_us // 2, _MAX_GAP_AT_WRAP_US)
        wraps = (-period_us <= step_us) & (step_us < longest_us - period_us)
        from_before_wrap = (period_us - _MAX_LATE_AT_WRAP_US < step_us) & (step_us < period_us)
        return step_us + period_us * wraps - period_us * from_before_wrap

    def jumps(self, from_us: Any, to_us: Any) -> Any:
        """Whether the clock jumps between two timestamps, or falls back to nearly 0."""
        step_us = self.step_us(from_us, to_us)
        restarts = (step_us < -_MIN_RESET_US) & (to_us >= 0) & (to_us < from_us // 10)
        return (abs(step_us) > self._max_step_us) | (restarts & self._from_camera)

    def _judge(self, t_us: np.ndarray, final: bool) -> np.ndarray:
        """Whether to keep each time, up to the first run between jumps that is still in doubt."""
        keep = np.ones(len(t_us), bool)
        edges = [0, *(np.flatnonzero(self.jumps(t_us[:-1], t_us[1:])) + 1).tolist(), len(t_us)]
        if not self._from_camera and len(edges) - 2 > max(2, _MAX_TABLE_JUMP_SHARE * len(t_us)):
            return keep  # a table that was never in order
        last_us = None if self.last is None else self.last.raw_us
        for i in range(len(edges) - 1):
            start, stop = edges[i : i + 2]
            if last_us is None:
                stray: bool | None = self._starts_with_stray(t_us[start : start + 3], final)
            elif not self.jumps(last_us, int(t_us[start])):
                stray = False
            else:
                stray = self._is_stray(t_us, edges[i : i + _LOOK_AHEAD + 2], last_us, final)
            if stray is None:
                return keep[:start]
            if stray:
                keep[start:stop] = False
            else:
                last_us = int(t_us[stop - 1])
        return keep

    def _starts_with_stray(self, t_us: np.ndarray, final: bool) -> bool | None:
        """The very first time may really be alone, unless it is far off or ahead of the next."""
        jumps = self.jumps(t_us[:-1], t_us[1:]).tolist()
        if jumps == [True] and not final:
            return None
        return jumps == [True, False] and self._is_lone_end(
            self.step_us(int(t_us[0]), int(t_us[1]))
        )

    def _is_lone_end(self, step_us: int) -> bool:
        return abs(step_us) > _MAX_LONE_END_US or (self._from_camera and step_us < 0)

    def _is_stray(
        self, t_us: np.ndarray, edges: list[int], last_us: int, final: bool
    ) -> bool | None:
        """Judge the run that jumps away from ``last_us``, or give None if it is too soon.

        ``edges`` are the indices at which it and the next few runs start and stop.
        """
        run_us = t_us[edges[0] : edges[1]]
        first_us, lone = int(run_us[0]), len(run_us) == 1
        if not lone and (
            not self._from_camera
            or len(run_us) > _MAX_STRAY_EVENTS
            or self.step_us(first_us, run_us).max() >= self._max_stray_us
        ):
            return False
        step_us, previous_us = self.step_us(last_us, first_us), first_us
        for start, stop in pairwise(edges[1:]):
            next_us = int(t_us[start])
            if not self.jumps(last_us, next_us):
                return True
            if not (lone and self._from_camera):
                return False
            # Sparse events are in order of time. Corrupt ones are not.
            if self.step_us(previous_us, next_us) < 0 or step_us < 0 < next_us - last_us:
                return True
            if stop - start > 1:
                return False
            previous_us = next_us
        if len(edges) == _LOOK_AHEAD + 2:
            return False
        return lone and len(edges) == 2 and self._is_lone_end(step_us) if final else None

    def _carry_on(self, t_us: np.ndarray) -> np.ndarray:
        if not len(t_us):
            return t_us
        before = self.last or Reading(int(t_us[0]), int(t_us[0]))
        previous_us = np.append(before.raw_us, t_us[:-1])
        steps_us = self.step_us(previous_us, t_us)
        if self._from_camera:
            resets = (steps_us < 0) & self.jumps(previous_us, t_us)
            self._tally["reset"] += int(resets.sum())
            steps_us[resets] = 0
        repaired_us = before.repaired_us + np.cumsum(steps_us)
        self.last = Reading(int(t_us[-1]), int(repaired_us[-1]))
        return repaired_us
