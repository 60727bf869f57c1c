"""Streaming a file at the size that a model takes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import numpy as np

from oddspike.data.reading import EventFile
from oddspike.errors import OddspikeError
from oddspike.recording import EVENT_DTYPE, Recording, SensorSize, require_same_sensor
from oddspike.windowing import MAX_SILENCE_US

MAX_MEAN_GAP_US = 1_000_000


class Feed:
    """A recording on disk, as chunks of a sensor of ``wanted_size``.

    ``sensor_size``, ``time_unit`` and ``camera`` are as for ``EventFile``. A file of another size
    is rescaled if ``resize`` is set, and refused if not.
    """

    def __init__(
        self,
        path: Path | str,
        wanted_size: SensorSize,
        sensor_size: Sequence[int] | None = None,
        *,
        time_unit: str | None = None,
        camera: int | None = None,
        resize: bool = True,
    ) -> None:
        file = EventFile(
            path, sensor_size, time_unit=time_unit, camera=camera, expected_size=wanted_size
        )
        if not resize:
            require_same_sensor(path, file.sensor_size, wanted_size)
        self.path, self.size, self.wanted_size = file.path, file.sensor_size, wanted_size
        rest = file.chunks()
        first = list(islice(rest, 1))
        self._chunks = chain(first, rest)
        first_us = int(first[0]["t"][0]) if first else 0
        self.start_us = first_us if file.stated_start_us is None else file.stated_start_us
        self.stated_end_us = file.stated_end_us
        self.end_us = self.start_us if file.stated_end_us is None else file.stated_end_us
        """Final only when all chunks have been read, as is ``n_events``."""
        self.n_events = 0

    def chunks(self) -> Iterator[np.ndarray]:
        """The events, which can be gone through once."""
        for chunk in self._chunks:
            self.n_events += len(chunk)
            self.end_us = max(self.end_us, int(chunk["t"][-1]) + 1)
            require_camera_rate(self.path, self.n_events, int(chunk["t"][-1]) - self.start_us)
            yield chunk if self.size == self.wanted_size else self._rescaled(chunk)

    def head(self, duration_us: int) -> Recording:
        """The start of the recording, without reading the rest."""
        stop_us, parts = self.start_us + duration_us, [np.empty(0, EVENT_DTYPE)]
        for chunk in self.chunks():
            parts.append(chunk[chunk["t"] < stop_us])
            if len(parts[-1]) < len(chunk):
                break
        span_us = self.start_us, min(stop_us, self.end_us)
        return Recording(np.concatenate(parts), self.wanted_size, *span_us, name=self.path.name)

    def _rescaled(self, chunk: np.ndarray) -> np.ndarray:
        from oddspike.data.encoding.filters import resize

        return resize(chunk, self.size, self.wanted_size)


def require_camera_rate(name: Path | str, n_events: int, duration_us: int) -> None:
    """Work grows with time, so a few events with a wrong clock could ask for years of it."""
    if duration_us > 2 * MAX_SILENCE_US + n_events * MAX_MEAN_GAP_US:
        raise OddspikeError(
            f"{name} spreads {n_events:,} events over {duration_us / 3.6e9:,.0f} hours, fewer than "
            "any camera's noise. Check that its times are in microseconds."
        )


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Add the file to the message of an error that comes from code which sees only events."""
    try:
        yield
    except OddspikeError as error:
        if str(path) in str(error):
            raise
        raise OddspikeError(f"{path}: {error}") from error
