"""Scoring events as they arrive."""

from collections.abc import Iterable, Iterator

import numpy as np

from oddspike.calibration import Calibration
from oddspike.errors import OddspikeError
from oddspike.model import Scorer
from oddspike.ops import OpCounts
from oddspike.recording import WINDOW_US, as_events
from oddspike.scores import Scores
from oddspike.windowing import Batch, Windower


class Stream:
    """One recording or live camera being scored, in constant memory. Use it in a ``with`` block.

    Neither the size of the chunks nor the offset of the clock changes a score. An event that
    arrives late counts at the latest time seen.
    """

    def __init__(
        self,
        scorer: Scorer,
        calibration: Calibration,
        hot_pixels: np.ndarray,
        map_cell_px: int,
        start_us: int | None,
    ) -> None:
        self._scorer, self._calibration, self._cell_px = scorer, calibration, map_cell_px
        self._windower = Windower(hot_pixels, start_us)
        self._last_px = np.array(hot_pixels.shape[::-1]) - 1
        self._n_scored = 0
        self._active = False

    def push(self, events: np.ndarray, until_us: int | None = None) -> Scores:
        """Take a structured array with fields x, y, t and p; give the windows that it completes.

        ``until_us`` says how far the camera's clock has run, so that silence is scored too.
        """
        return self._scores(self._run(self._windower.push(as_events(events), until_us)))

    def finish(self, end_us: int | None = None) -> Scores:
        """Give the remaining windows, up to ``end_us`` or else the last event."""
        parts = self._run(self._windower.finish(end_us))
        held_back = self._scorer.finish()
        return self._scores(parts if held_back is None else [*parts, held_back])

    def follow(
        self, chunks: Iterable[np.ndarray], end_us: int | None = None, live: bool = True
    ) -> Iterator[Scores]:
        """Score all chunks and finish, a few windows at a time however long a chunk lasts.

        Unless ``live``, up to 32 windows wait to be scored together, which is faster for a file.
        """
        for chunk in chunks:
            for batch in self._windower.push(as_events(chunk), live=live):
                yield self._scores(self._run([batch]))
        for batch in self._windower.finish(end_us):
            yield self._scores(self._run([batch]))
        yield self.finish(end_us)

    def ops(self) -> OpCounts:
        """The work done so far."""
        return OpCounts(self._scorer.ops(), self._n_scored)

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self._scorer.close()

    def _run(self, batches: Iterable[Batch]) -> list[tuple[np.ndarray, np.ndarray]]:
        return [self._scorer.push(*batch) for batch in batches]

    def _scores(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> Scores:
        parts = parts or [(np.empty(0), np.empty((0, 1, 1), np.float32))]
        score = np.concatenate([part[0] for part in parts]).astype(np.float64)
        maps = np.concatenate([part[1] for part in parts])
        if not np.isfinite(score).all():
            raise OddspikeError("the model gave a score that is not a number. Train it again.")
        n, rows, cols = maps.shape
        row, col = np.divmod(maps.reshape(n, rows * cols).argmax(axis=1), cols)
        centre_px = np.stack([col, row], axis=1) * self._cell_px + self._cell_px // 2
        alarm = self._calibration.alarms(score, self._active)
        t_start_us = (self._windower.start_us or 0) + (self._n_scored + np.arange(n)) * WINDOW_US
        self._n_scored += n
        self._active = bool(alarm[-1]) if n else self._active
        place_px = np.minimum(centre_px, self._last_px)
        return Scores(t_start_us, score, alarm, place_px, maps, self._cell_px)
