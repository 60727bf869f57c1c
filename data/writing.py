"""Writing a recording, whole or as a stream, in the format that its extension names."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from oddspike.data.clock import is_sorted
from oddspike.data.formats import writer_for
from oddspike.data.formats.source import BLOCK_EVENTS, PER_EVENT_TRUTH, Header
from oddspike.data.reading import as_sensor_size
from oddspike.errors import OddspikeError
from oddspike.files import atomic
from oddspike.recording import EVENT_DTYPE, Recording, Truth


def write(
    path: Path | str,
    events: Recording | np.ndarray | Iterable[np.ndarray],
    sensor_size: Sequence[int] | None = None,
    *,
    start_us: int | None = None,
    end_us: int | None = None,
    truth: Truth | None = None,
    force: bool = False,
) -> int:
    """Write atomically and in constant memory, and give the number of events.

    A ``Recording`` brings its own size, stated start and end, and truth. Only npz keeps truth.
    """
    path = Path(path)
    if isinstance(events, Recording):
        sensor_size, truth = events.sensor_size, events.truth
        start_us, end_us, events = events.stated_start_us, events.stated_end_us, events.events
    if sensor_size is None:
        raise OddspikeError(f"cannot write {path} without the sensor's size. Give sensor_size.")
    width, height, _ = as_sensor_size(sensor_size, path)
    header, writer = Header(width, height, start_us, end_us), writer_for(path)
    lengths = []

    def blocks(chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        last_us = start_us
        for chunk in chunks:
            for first in range(0, len(chunk), BLOCK_EVENTS):
                block = chunk[first : first + BLOCK_EVENTS]
                if fault := _fault(block, width, height, last_us):
                    raise OddspikeError(f"cannot write {path}: {fault}.")
                last_us = int(block["t"][-1])
                lengths.append(len(block))
                yield block

    with atomic(path, force) as draft:
        writer.write(
            draft, blocks([events] if isinstance(events, np.ndarray) else events), header, truth
        )
        for name in PER_EVENT_TRUTH:
            if (column := getattr(truth, name, None)) is not None and len(column) != sum(lengths):
                raise OddspikeError(f"cannot write {path}: {name} needs one entry for each event.")
    return sum(lengths)


def _fault(block: np.ndarray, width: int, height: int, last_us: int | None) -> str | None:
    """Why these events would not read back as they are, if they would not."""
    if block.dtype != EVENT_DTYPE:
        return "pack the events with oddspike.recording.make_events"
    for name, limit in (("x", width), ("y", height), ("p", 2)):
        column = block[name].copy()
        if column.min() < 0 or column.max() >= limit:
            return f"{name} must be from 0 to {limit - 1}"
    if not is_sorted(block["t"].copy()) or (last_us is not None and block["t"][0] < last_us):
        return "the events must be in time order, and none before the stated start"
    return None
