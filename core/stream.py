"""Scoring events as they arrive."""

from collections.abc import Iterable, Iterator

import numpy as np

from oddspike.calibration import Calibration
from oddspike.errors import OddspikeError
from oddspike.live import LiveInput
from oddspike.model import Scorer
from oddspike.ops import OpCounts
from oddspike.recording import EVENT_DTYPE, WINDOW_US, as_events
from oddspike.scores import Scores
from oddspike.windowing import MAX_SILENCE_US, Batch, Windower

_MAX_SILENT_MAP_CELLS = 1 << 26


class Stream:
    """One recording or live camera being scored, in bounded memory. Use it in a ``with`` block.

    Neither the size of the chunks nor the offset of the clock changes a score. An event that
    arrives late counts at the latest time seen. The clock is repaired as a file's is, and a chunk
    that is refused leaves the stream as it was.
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
        max_silent_windows = _MAX_SILENT_MAP_CELLS * map_cell_px**2 // hot_pixels.size
        max_silence_us = min(max_silent_windows * WINDOW_US, MAX_SILENCE_US)
        self._input = LiveInput(hot_pixels.shape, start_us, max_silence_us)
        self._windower = Windower(hot_pixels, start_us)
        self._last_px = np.array(hot_pixels.shape[::-1]) - 1
        self._n_scored = self._skipped_us = 0
        self._active = False

    @property
    def repairs(self) -> dict[str, int]:
        """Counts of ``invalid`` and ``stray`` events, and of each ``reset``, ``stall``, ``gap``."""
        return dict(+self._input.repairs)

    def push(self, events: np.ndarray, until_us: int | None = None) -> Scores:
        """Take the next chunk, and give the windows that it completes.

        Args:
            events: A structured array with the fields x, y, t (µs) and p. It may be empty.
            until_us: How far the camera's clock has run, so that silence is scored too.
        """
        repaired = self._input.push(as_events(events), until_us)
        return self._scores(self._run(self._windower.push(*repaired)))

    def finish(self, end_us: int | None = None) -> Scores:
        """Give the remaining windows, up to ``end_us`` or else the last event."""
        return self._finished(self._run(self._last_batches(end_us)))

    def follow(
        self, chunks: Iterable[np.ndarray], end_us: int | None = None, live: bool = True
    ) -> Iterator[Scores]:
        """Score all chunks and finish, a few windows at a time however long a chunk lasts.

        Args:
            chunks: Events, as for ``push``.
            end_us: As for ``finish``.
            live: False for a recording, whose events are valid and in order already. Nothing is
                then repaired, and up to 32 windows wait to be scored together, which is faster.
        """
        for chunk in map(as_events, chunks):
            events = self._input.push(chunk, None)[0] if live else chunk
            for batch in self._windower.push(events, live=live):
                yield self._scores(self._run([batch]))
        for batch in self._last_batches(end_us) if live else self._windower.finish(end_us):
            yield self._scores(self._run([batch]))
        yield self._finished([])

    def ops(self) -> OpCounts:
        """The work done so far."""
        return OpCounts(self._scorer.ops(), self._n_scored)

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self._scorer.close()

    def _last_batches(self, end_us: int | None) -> Iterator[Batch]:
        events, end_us = self._input.push(np.empty(0, EVENT_DTYPE), end_us, final=True)
        yield from self._windower.push(events)
        yield from self._windower.finish(end_us)

    def _finished(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> Scores:
        held_back = self._scorer.finish()
        return self._scores(parts if held_back is None else [*parts, held_back])

    def _next_starts_us(self, n_windows: int) -> np.ndarray:
        """The start times of the next windows, with the gaps that were skipped put back."""
        windows = self._n_scored + np.arange(n_windows)
        starts_us = (self._windower.start_us or 0) + windows * WINDOW_US
        skips, cuts_us = self._input.skips, np.zeros(n_windows, np.int64)
        while n_windows and skips and skips[0][0] < starts_us[-1]:
            at_us, cut_us = skips.popleft()
            cuts_us[np.searchsorted(starts_us, at_us, "right")] += cut_us
        starts_us += self._skipped_us + np.cumsum(cuts_us)
        self._skipped_us += int(cuts_us.sum())
        return starts_us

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
        alarm = self._calibration.alarms(score, self._active, self._scorer.alarm_spikes())
        t_start_us = self._next_starts_us(n)
        self._n_scored += n
        self._active = bool(alarm[-1]) if n else self._active
        place_px = np.minimum(centre_px, self._last_px)
        return Scores(t_start_us, score, alarm, place_px, maps, self._cell_px)
