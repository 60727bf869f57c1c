"""What a detector says about a recording."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddspike.recording import WINDOW_US


@dataclass(frozen=True, eq=False)
class Scores:
    """Consecutive windows of 50 ms, on the recording's own clock."""

    t_start_us: np.ndarray
    score: np.ndarray
    alarm: np.ndarray
    place_px: np.ndarray
    """For each window, the x and y at which its map peaks."""
    maps: np.ndarray
    """Windows, rows and columns; a cell covers a square of ``map_cell_px`` pixels."""
    map_cell_px: int

    @property
    def t_end_us(self) -> np.ndarray:
        return self.t_start_us + WINDOW_US

    def __len__(self) -> int:
        return len(self.score)

    def __repr__(self) -> str:
        peak = f", peak {self.score.max():.4g}" if len(self) else ""
        return f"Scores({len(self):,} windows{peak}, {self.alarm.sum():,} in alarm)"

    @classmethod
    def join(cls, parts: Sequence["Scores"]) -> "Scores":
        """Consecutive stretches, of which there is at least one, as one."""
        parts = [part for part in parts if len(part)] or parts[:1]
        columns = ("t_start_us", "score", "alarm", "place_px", "maps")
        joined = (np.concatenate([getattr(part, name) for part in parts]) for name in columns)
        t_start_us, score, alarm, place_px, maps = joined
        return cls(t_start_us, score, alarm, place_px, maps, parts[0].map_cell_px)


@dataclass(frozen=True)
class Alarm:
    """An unbroken stretch of windows in alarm, with the place of its highest score."""

    start_us: int
    end_us: int
    peak_score: float
    x_px: int
    y_px: int


class AlarmTracker:
    """Gathers streamed windows into alarms."""

    def __init__(self) -> None:
        self.current: Alarm | None = None
        """The alarm that is still going on."""

    def push(self, scores: Scores) -> list[Alarm]:
        """The alarms that ended within these windows."""
        ended = []
        was_on = np.concatenate([[self.current is not None], scores.alarm[:-1]])[: len(scores)]
        for i in np.flatnonzero(scores.alarm | was_on):
            if not scores.alarm[i]:
                ended += self.finish()
                continue
            start_us, score = int(scores.t_start_us[i]), float(scores.score[i])
            x_px, y_px = scores.place_px[i].tolist()
            window = Alarm(start_us, start_us + WINDOW_US, score, x_px, y_px)
            so_far = self.current or window
            peak = window if score > so_far.peak_score else so_far
            self.current = replace(peak, start_us=so_far.start_us, end_us=window.end_us)
        return ended

    def finish(self) -> list[Alarm]:
        """End the alarm that is still going on, if there is one."""
        ended, self.current = [self.current] if self.current else [], None
        return ended
