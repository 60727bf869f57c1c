"""Writing a recording, whole or as a stream, in the format that its extension names."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from oddspike.data.clock import is_sorted
from oddspike.data.formats import writer_for
from oddspike.data.formats.source import BLOCK_EVENTS, PER_EVENT_TRUTH, Header
from oddspike.data.sensor_sizes import as_sensor_size
from oddspike.errors import OddspikeError
from oddspike.files import atomic, refuse_existing
from oddspike.recording import EVENT_DTYPE, Recording

Piece = Recording | np.ndarray


def write(
    path: Path | str,
    events: Piece | Iterable[Piece],
    sensor_size: Sequence[int] | None = None,
    *,
    start_us: int | None = None,
    end_us: int | None = None,
    force: bool = False,
) -> int:
    """Write a recording atomically and in constant memory.

    Args:
        path: The file. Its extension chooses the format: .npz, .aedat4, .h5, .hdf5 or .csv.
        events: A ``Recording`` or an array of ``EVENT_DTYPE``, or consecutive pieces of either
            kind. Only npz keeps truth, which it joins from the pieces, and the last piece's end.
        sensor_size: The width and height in pixels. By default the first ``Recording``'s.
        start_us: The start to state, on the events' clock. By default the first ``Recording``'s.
        end_us: The exclusive end to state.
        force: Whether to replace an existing file.

    Returns:
        The number of events written.
    """
    path = Path(path)
    writer = writer_for(path)
    refuse_existing(path, force)
    if isinstance(events, Recording) and end_us is None:
        end_us = events.stated_end_us
    rest = iter([events] if isinstance(events, Recording | np.ndarray) else events)
    first = next(rest, np.empty(0, EVENT_DTYPE))
    if isinstance(first, Recording):
        sensor_size = sensor_size or first.sensor_size
        start_us = first.stated_start_us if start_us is None else start_us
    if sensor_size is None:
        raise OddspikeError(f"cannot write {path} without the sensor's size. Give sensor_size.")
    size = as_sensor_size(sensor_size, path)
    n_events = 0

    def checked() -> Iterator[Recording]:
        nonlocal n_events
        last_us = start_us
        for item in chain([first], rest):
            piece = item if isinstance(item, Recording) else Recording(item, size)
            if fault := _fault(piece, size, last_us):
                raise OddspikeError(f"cannot write {path}: {fault}.")
            n_events += len(piece.events)
            last_us = int(piece.events["t"][-1]) if len(piece.events) else last_us
            yield piece

    with atomic(path, force) as draft:
        try:
            writer.write(draft, checked(), Header(size[0], size[1], start_us, end_us))
        except OSError as error:
            error.filename = error.filename or str(path)
            raise
    return n_events


def _fault(piece: Recording, size: Sequence[int], last_us: int | None) -> str | None:
    """Why this piece would not read back as it is, if it would not."""
    if piece.events.dtype != EVENT_DTYPE:
        return "pack the events with oddspike.recording.make_events"
    for name in PER_EVENT_TRUTH:
        column = getattr(piece.truth, name, None)
        if column is not None and len(column) != len(piece.events):
            return f"{name} needs one entry for each event"
    for start in range(0, len(piece.events), BLOCK_EVENTS):
        block = piece.events[start : start + BLOCK_EVENTS + 1]
        for name, limit in zip("xyp", size, strict=True):
            column = block[name].copy()
            if column.min() < 0 or column.max() >= limit:
                return f"{name} must be from 0 to {limit - 1}"
        if not is_sorted(block["t"].copy()) or (last_us is not None and block["t"][0] < last_us):
            return "the events must be in time order, and none before the stated start"
    return None
