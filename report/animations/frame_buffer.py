"""Choosing and keeping the frames of an animation, in memory that does not grow with length."""

from collections.abc import Sequence

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.recording import WINDOW_US, Interval, SensorSize
from oddspike.report.animations.pictures import event_codes
from oddspike.scores import Scores

MAX_FRAMES = 400
MAX_SIDE_PX = 480


class FrameBuffer:
    """The frames of one stretch of a recording. Give it all scores first, and then the events.

    The stretch is cut into at most ``MAX_FRAMES`` slots. Where a slot is longer than a frame, it
    shows its highest-scoring moment, or else the onset of an anomaly, so that neither is skipped.
    """

    def __init__(
        self,
        sensor_size: SensorSize,
        origin_us: int,
        span_us: tuple[int, int],
        intervals: Sequence[Interval] = (),
        frame_us: int = WINDOW_US,
    ) -> None:
        """``span_us`` and ``intervals`` count from ``origin_us``, the recording's start."""
        start_us, end_us = span_us
        if end_us <= start_us:
            raise OddspikeError("there is nothing to show: the recording is empty.")
        self.origin_us, self.span_us, self.intervals = origin_us, span_us, intervals
        self.frame_us = frame_us
        self.slot_us = frame_us * -(-(end_us - start_us) // (frame_us * MAX_FRAMES))
        self.shown_us = np.arange(start_us, end_us, self.slot_us)
        """The start of each slot's frame."""
        for offset_us in (i.start_us - start_us for i in intervals):
            if 0 <= offset_us < end_us - start_us:
                self.shown_us[offset_us // self.slot_us] = (
                    start_us + offset_us // frame_us * frame_us
                )
        width, height, _ = sensor_size
        self.cell_px = -(-max(width, height) // MAX_SIDE_PX)
        shape = (-(-height // self.cell_px), -(-width // self.cell_px))
        self.codes = np.zeros((len(self), *shape), np.uint8)
        self.score = np.full(len(self), -np.inf)
        self.alarm = np.zeros(len(self), bool)
        self.maps: dict[int, np.ndarray] = {}
        self.map_cells_per_dot = np.ones(2)
        self._sensor_size = sensor_size
        self._counts = np.zeros((3, *shape), np.int64)
        self._counted_slot = -1

    def __len__(self) -> int:
        return len(self.shown_us)

    def add_scores(self, scores: Scores, model_size: SensorSize | None = None) -> None:
        """Take the next scored windows, with the size to which the events were rescaled, if any."""
        stretch = np.divide(model_size or self._sensor_size, self._sensor_size)[:2]
        self.map_cells_per_dot = stretch * self.cell_px / scores.map_cell_px
        first_us = self.span_us[0]
        for i, t_us in enumerate((scores.t_start_us - self.origin_us).tolist()):
            begin_us = max(t_us, first_us) - first_us
            end_us = min(t_us + WINDOW_US, self.span_us[1]) - first_us
            frames = np.arange(-(-begin_us // self.frame_us), -(-end_us // self.frame_us))
            for offset_us in (frames * self.frame_us).tolist():
                slot = offset_us // self.slot_us
                self.alarm[slot] |= scores.alarm[i]
                if scores.score[i] > self.score[slot]:
                    self.score[slot], self.maps[slot] = scores.score[i], scores.maps[i].copy()
                    self.shown_us[slot] = first_us + offset_us

    def add_events(self, events: np.ndarray, anomalous: np.ndarray | None = None) -> None:
        """Take the next events, with the truth of each where it is known."""
        t_us = events["t"] - self.origin_us
        starts = np.searchsorted(t_us, self.shown_us)
        stops = np.searchsorted(t_us, np.minimum(self.shown_us + self.frame_us, self.span_us[1]))
        for slot in np.flatnonzero(stops > starts):
            if slot != self._counted_slot:
                self._counts[:], self._counted_slot = 0, int(slot)
            span = slice(starts[slot], stops[slot])
            row, col = events["y"][span] // self.cell_px, events["x"][span] // self.cell_px
            np.add.at(self._counts, (events["p"][span], row, col), 1)
            if anomalous is not None:
                self._counts[2, row[anomalous[span]], col[anomalous[span]]] = 1
            self.codes[slot] = event_codes(self._counts, self.cell_px)

    def kinds(self, slot: int) -> list[str]:
        """The anomalies that go on during a slot's frame."""
        start_us, end_us = self.shown_us[slot], self.shown_us[slot] + self.frame_us
        return sorted(
            {i.kind for i in self.intervals if i.start_us < end_us and start_us < i.end_us}
        )
