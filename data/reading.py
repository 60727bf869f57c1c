"""Reading a recording in any format, whole or as a stream."""

import csv
import struct
import zipfile
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from tokenize import TokenError
from typing import Any, TypeVar

import numpy as np

from oddspike.data.clock import HORIZON_EVENTS, UnorderedError, ordered, repaired
from oddspike.data.formats import TIME_UNITS, reader_for
from oddspike.data.formats.source import (
    PER_EVENT_TRUTH,
    SAMPLE_EVENTS,
    Columns,
    CutShortError,
    EventSource,
    FormatError,
    first_events,
    join,
    take,
)
from oddspike.data.formats.time_units import in_microseconds, inferred_unit
from oddspike.data.sensor_sizes import as_sensor_size, note_inferred_size, size_shown
from oddspike.errors import OddspikeError, notify, unknown_choice
from oddspike.recording import EVENT_DTYPE, MAX_SIDE_PX, Recording, SensorSize, Truth, make_events

T = TypeVar("T")

_MAX_OUTSIDE_SHARE, _FEW_EVENTS = 0.05, 100
_OFTEN_CROPPED = ("nmnist", "dat")
_DAMAGE = (
    *(ValueError, LookupError, TypeError, ArithmeticError, EOFError, RuntimeError),
    *(SyntaxError, TokenError, csv.Error, struct.error, zipfile.BadZipFile, zlib.error),
)
_NOTES = {
    "cut": "it was cut short. Its whole events were read",
    "outside": "dropped {:,} event(s) that lie outside the sensor",
    "stray": "dropped {:,} event(s) whose time is far from that of their neighbours",
    "reset": "the camera's clock was reset {:,} time(s). Later times carry on from before that",
    "late": "its times go back in {:,} place(s). The events were sorted",
}


class EventFile:
    """One camera's recording on disk. Opening it reads only the start of the file.

    Args:
        path: A file in any format.
        sensor_size: The width and height in pixels, for a file that states none.
        time_unit: "s", "ms", "us" or "ns", for a table that states none.
        camera: Which of a file's cameras to read, counted from 0. By default the first.
        expected_size: A model's size. A file whose size is neither stated nor given takes it,
            unless its events fill another sensor.
    """

    def __init__(
        self,
        path: Path | str,
        sensor_size: Sequence[int] | None = None,
        *,
        time_unit: str | None = None,
        camera: int | None = None,
        expected_size: Sequence[int] | None = None,
    ) -> None:
        if time_unit is not None and time_unit not in TIME_UNITS:
            raise unknown_choice("time unit", time_unit, TIME_UNITS)
        self.path = Path(path)
        if not self.path.is_file():
            cause = "is a folder or a device" if self.path.exists() else "does not exist"
            raise OddspikeError(f"{path} {cause}. Give the path of a recording.")
        with self._explained():
            cameras = reader_for(self.path).open_cameras(self.path)
        self.camera, self.n_cameras = camera or 0, len(cameras)
        self._source = self._chosen(cameras)
        self._camera_note = _camera_note(cameras) if camera is None and len(cameras) > 1 else None
        self._time_unit = self._source.time_unit or time_unit
        self.time_unit_inferred = self._time_unit is None
        if time_unit not in (None, self._time_unit) and not self._source.from_camera:
            notify(f"{path} states its times in {self._time_unit}, so --time-unit does not apply.")
        header = self._source.header
        self.format = self._source.format
        self.stated_start_us, self.stated_end_us = header.start_us, header.end_us
        if (header.start_us or 0) > (header.end_us if header.end_us is not None else np.inf):
            raise OddspikeError(f"{path} states an end before its start. Correct start_us, end_us.")
        self.stated_size: SensorSize | None = None
        if header.width is not None and header.height is not None:
            self.stated_size = as_sensor_size((header.width, header.height), path)
        given = None if sensor_size is None else as_sensor_size(sensor_size, path)
        self._size = self.stated_size or given
        self.size_inferred = self._size is None
        if self._size is None and expected_size is not None:
            expected = as_sensor_size(expected_size, path)
            with self._explained():
                first = first_events(self._source.blocks)
            self._size = size_shown(first["x"], first["y"], expected, self.format in _OFTEN_CROPPED)
            self.size_inferred = self._size != expected
            if self.size_inferred:
                note_inferred_size(path, self._size)
        self._reach: SensorSize | None = None
        self._noted: set[str] = set()

    @property
    def sensor_size(self) -> SensorSize:
        """As stated, else as given, else as far as the events reach, which takes one pass."""
        if self._size is None and self._reach is None:
            with self._explained():
                for _ in self._inside(Counter()):
                    pass
        size = self._size or self._reach
        assert size is not None
        return size

    @property
    def time_unit(self) -> str:
        """The unit of the stored times: as stated, else as given, else inferred from the first."""
        if self._time_unit is None:
            with self._explained():
                next(self._timed(Counter()), None)
        return self._time_unit or "us"

    @cached_property
    def truth(self) -> Truth | None:
        """The stored intervals and extras. Per-event truth comes with ``read``."""
        with self._explained():
            return self._source.truth()

    def has_events(self, count: int) -> bool:
        """Whether the file begins with at least ``count`` events. It reads no further."""
        with self._explained():
            return len(first_events(self._source.blocks, count)["t"]) >= count

    def chunks(self) -> Iterator[np.ndarray]:
        """Arrays of ``EVENT_DTYPE`` in time order, in bounded memory. No chunk is empty."""
        return map(_packed, self.columns())

    def columns(self, horizon: float = HORIZON_EVENTS) -> Iterator[Columns]:
        """As ``chunks``, but with an array for each field, which is faster to count over.

        An event that is stored up to ``horizon`` events too late is still sorted into position.
        """
        tally: Counter[str] = Counter()
        with self._explained():
            clock = self._source.clock_period_us, self._source.from_camera
            for block in ordered(repaired(self._inside(tally), *clock, tally), tally, horizon):
                if self.stated_start_us is not None and block["t"][0] < self.stated_start_us:
                    raise FormatError("it has events before its stated start. Correct start_us")
                yield block
        for kind, count in tally.items():
            if count and kind not in self._noted:
                self._noted.add(kind)
                notify(f"{self.path}: {_NOTES[kind].format(count)}.")

    def retrying_unordered(self, consume: Callable[[Iterator[Columns]], T]) -> T:
        """Call ``consume(self.columns())``, and again with a sort in memory if streaming fails."""
        try:
            return consume(self.columns())
        except OddspikeError as error:
            if not isinstance(error.__cause__, UnorderedError):
                raise
        return consume(self.columns(horizon=np.inf))

    def read(self) -> Recording:
        """The whole recording, with its truth if the file holds any."""
        blocks: list[Columns] = self.retrying_unordered(list)
        per_event: dict[str, Any] = {
            name: np.concatenate([block[name] for block in blocks])
            for name in PER_EVENT_TRUTH
            if blocks and name in blocks[0]
        }
        truth = replace(self.truth or Truth(), **per_event) if per_event else self.truth
        events, end_us = _packed_all(blocks), self.stated_end_us
        if end_us is not None and len(events):
            end_us = max(end_us, int(events["t"][-1]) + 1)
        size = self.sensor_size
        return Recording(events, size, self.stated_start_us, end_us, truth, self.path.name)

    def _chosen(self, cameras: list[EventSource]) -> EventSource:
        if 0 <= self.camera < len(cameras):
            return cameras[self.camera]
        choices = f"from 0 to {len(cameras) - 1}" if len(cameras) > 1 else "0, or leave it out"
        raise OddspikeError(f"{self.path} has no camera {self.camera}. Give --camera {choices}.")

    def _stored(self, tally: Counter[str]) -> Iterator[Columns]:
        """The file's whole events, in blocks that are not empty."""
        try:
            yield from (block for block in self._source.blocks() if len(block["t"]))
        except CutShortError:
            tally["cut"] = 1

    def _timed(self, tally: Counter[str]) -> Iterator[Columns]:
        """The stored events with their times in µs."""
        if self._camera_note:
            notify(f"{self.path} {self._camera_note}")
            self._camera_note = None
        blocks, head = self._stored(tally), deque[Columns]()
        if self._time_unit is None:
            n_events = 0
            while n_events < SAMPLE_EVENTS and (block := next(blocks, None)):
                head.append(block)
                n_events += len(block["t"])
            if head:
                self._time_unit = inferred_unit(join([*head]), complete=n_events < SAMPLE_EVENTS)
        for block in chain((head.popleft() for _ in range(len(head))), blocks):
            if not self._source.from_camera:
                block["t"] = in_microseconds(block["t"], self.time_unit)
            if self._source.offset_us:
                block["t"] = block["t"] + self._source.offset_us
            yield block

    def _inside(self, tally: Counter[str]) -> Iterator[Columns]:
        """The stored events that lie on the sensor, with polarity 0 or 1."""
        width, height, _ = self._size or (MAX_SIDE_PX, MAX_SIDE_PX, 2)
        reach_x = reach_y = n_events = 0
        polarities: set[int] = set()
        for block in self._timed(tally):
            n_events += len(block["t"])
            block = block | {"p": _is_on(block["p"], polarities)}
            x, y = _whole(block["x"]), _whole(block["y"])
            last_x, last_y = x.max(), y.max()
            if min(x.min(), y.min()) < 0 or last_x >= width or last_y >= height:
                block = take(block, (x >= 0) & (x < width) & (y >= 0) & (y < height))
                tally["outside"] += len(x) - len(block["t"])
                self._require_fit(tally["outside"], n_events, last_x, last_y)
                last_x, last_y = block["x"].max(initial=0), block["y"].max(initial=0)
            reach_x, reach_y = max(reach_x, int(last_x)), max(reach_y, int(last_y))
            if len(block["t"]):
                yield block
        self._reach = reach_x + 1, reach_y + 1, 2

    def _require_fit(self, n_outside: int, n_events: int, last_x: int, last_y: int) -> None:
        """A few events outside a size that we assumed are noise; many mean another sensor."""
        if self.stated_size is None and n_outside > max(_MAX_OUTSIDE_SHARE * n_events, _FEW_EVENTS):
            width, height, _ = self._size or (MAX_SIDE_PX, MAX_SIDE_PX, 2)
            raise FormatError(
                f"its events reach at least {int(last_x) + 1}×{int(last_y) + 1}, but the sensor is "
                f"{width}×{height}. Give its true size with --sensor-size, and add --resize to "
                "use it with a model of another size"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn whatever a parser raises into a message that names the file."""
        try:
            yield
        except FormatError as error:
            raise OddspikeError(f"{self.path}: {error}.") from error
        except OSError as error:
            raise OddspikeError(
                f"cannot read {self.path} ({error.strerror or error}). Check it, or copy it again."
            ) from error
        except (CutShortError, *_DAMAGE) as error:
            raise OddspikeError(
                f"{self.path} is damaged or cut short ({error}). Copy or record it again."
            ) from error


def _camera_note(cameras: list[EventSource]) -> str:
    names = [f"{n} is {camera.name}" for n, camera in enumerate(cameras[:4]) if camera.name]
    listed = f" ({', '.join(names)})" if names else ""
    return f"holds {len(cameras)} cameras{listed}. Camera 0 was read; choose with --camera."


def _is_on(p: np.ndarray, seen: set[int]) -> np.ndarray:
    """Polarity as booleans, from 0/1 or ±1 but not from a mix of them."""
    if p.dtype == bool:
        return p
    on = p == 1
    off = int(p.min()) if p.min() in (0, -1) else 0
    n_off = np.count_nonzero(p == off)
    seen.update([off] if n_off else [])
    if np.count_nonzero(on) + n_off < len(p) or len(seen) > 1:
        values = ", ".join(f"{value:g}" for value in sorted({*np.unique(p)[:6].tolist(), *seen}))
        raise FormatError(f"its polarity has the values {values}. Use 0 and 1, or -1 and 1")
    return on


def _whole(coordinate: np.ndarray) -> np.ndarray:
    if coordinate.dtype.kind == "f" and (coordinate != np.rint(coordinate)).any():
        raise FormatError("its coordinates are not all whole numbers. Round them to pixels")
    return coordinate


def _packed(block: Columns) -> np.ndarray:
    return make_events(block["x"], block["y"], block["t"], block["p"])


def _packed_all(blocks: list[Columns]) -> np.ndarray:
    """Pack the blocks into one array, letting go of each so that the events are held only once."""
    end = sum(len(block["t"]) for block in blocks)
    events = np.empty(end, EVENT_DTYPE)
    while blocks:
        block = blocks.pop()
        start = end - len(block["t"])
        for name in "xytp":
            events[name][start:end] = block[name]
        end = start
    return events


def open_events(
    path: Path | str,
    sensor_size: Sequence[int] | None = None,
    *,
    time_unit: str | None = None,
    camera: int | None = None,
) -> EventFile:
    """Open a recording for streaming. The parameters are those of ``read``."""
    return EventFile(path, sensor_size, time_unit=time_unit, camera=camera)


def read(
    path: Path | str,
    sensor_size: Sequence[int] | None = None,
    *,
    time_unit: str | None = None,
    camera: int | None = None,
) -> Recording:
    """Read a whole recording.

    Args:
        path: A file in any format.
        sensor_size: The width and height in pixels, for a file that states none.
        time_unit: "s", "ms", "us" or "ns", for a table that states none.
        camera: Which of a file's cameras to read, counted from 0. By default the first.

    Returns:
        The events in time order, with times in µs, and any truth that the file holds.
    """
    file = EventFile(path, sensor_size, time_unit=time_unit, camera=camera)
    recording = file.read()
    if file.size_inferred:
        note_inferred_size(path, recording.sensor_size)
    return recording
