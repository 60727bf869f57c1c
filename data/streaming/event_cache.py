"""Decoded events in a scratch file, from which any stretch can be read again at once."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from oddspike.data.streaming.activity import ActivityMeter
from oddspike.data.streaming.feed import Feed, naming
from oddspike.data.streaming.splitting import Piece
from oddspike.lazy import LazySequence
from oddspike.recording import EVENT_DTYPE, WINDOW_US, Recording, SensorSize
from oddspike.windowing import Batch, Windower

_NEARLY_FULL_US = WINDOW_US // 10


class EventCache:
    """Holds decoded recordings of one sensor in the folder ``scratch``. Use a ``with`` block.

    Camera files can be read only from their start, and models read their data many times. The
    scratch file has no name, so not even a kill leaves it behind.
    """

    def __init__(self, sensor_size: SensorSize, scratch: Path) -> None:
        self.sensor_size = sensor_size
        self._n_events = 0
        self._file = TemporaryFile(dir=scratch)  # noqa: SIM115 (closed on leaving the block)
        self.names: list[str] = []
        self.offsets: list[np.ndarray] = []
        """For each recording, the number of cached events before each window, and at its end."""
        self.activity: list[np.ndarray] = []
        """For each recording, the activity (windows, 3) that ``ActivityMeter`` gives."""

    def __enter__(self) -> "EventCache":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, feed: Feed) -> None:
        """Decode a recording of this sensor."""
        width, height, _ = self.sensor_size
        windower = Windower(np.zeros((height, width), bool), feed.start_us)
        offsets = [np.array([self._n_events])]
        meter, activity = ActivityMeter(self.sensor_size), [np.empty((0, 3), np.int64)]
        self._file.seek(self._n_events * EVENT_DTYPE.itemsize)
        with naming(feed.path):
            for chunk in chain(feed.chunks(), [None]):
                for batch in (
                    windower.finish(feed.end_us) if chunk is None else windower.push(chunk)
                ):
                    offsets.append(self._write(batch))
                    activity.append(meter(*batch))
        # A last window that the recording only part fills would look like a drop in activity.
        n_full = max((feed.end_us - feed.start_us + _NEARLY_FULL_US) // WINDOW_US, 1)
        self.names.append(feed.path.name)
        self.offsets.append(np.concatenate(offsets)[: n_full + 1])
        self.activity.append(np.concatenate(activity)[:n_full])

    def recordings(self, pieces: Sequence[Piece]) -> Sequence[Recording]:
        """Each is read when it is asked for, and timed from the start of its file."""
        return LazySequence(len(pieces), lambda i: self._read(pieces[i]))

    def count(self, pieces: Sequence[Piece]) -> int:
        """The number of events in some pieces."""
        return sum(len(self._span(piece)) for piece in pieces)

    def _write(self, batch: Batch) -> np.ndarray:
        events, first_window, n_windows = batch
        ends_us = (first_window + 1 + np.arange(n_windows)) * WINDOW_US
        offsets = self._n_events + np.searchsorted(events["t"], ends_us)
        self._file.write(events.view(np.uint8).data)
        self._n_events += len(events)
        return offsets

    def _span(self, piece: Piece) -> range:
        offsets = self.offsets[piece.recording]
        return range(offsets[piece.first], offsets[piece.stop])

    def _read(self, piece: Piece) -> Recording:
        span = self._span(piece)
        self._file.seek(span.start * EVENT_DTYPE.itemsize)
        events = np.empty(len(span), EVENT_DTYPE)
        self._file.readinto(events.view(np.uint8).data)
        start_us, end_us = piece.first * WINDOW_US, piece.stop * WINDOW_US
        return Recording(
            events, self.sensor_size, start_us, end_us, name=self.names[piece.recording]
        )
