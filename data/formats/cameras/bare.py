"""N-MNIST and ANTShapes binaries: x, y, then 1 bit of polarity and 23 of time, big-endian.

They have no header, and differ in whether a coordinate takes one byte or two. Each is known by its
times running forwards.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from oddspike.data.formats.source import Columns, EventSource, records
from oddspike.recording import MAX_SIDE_PX

CLOCK_PERIOD_US = 1 << 23
_NMNIST_OVERFLOW_ROW, _NMNIST_OVERFLOW_US = 240, 1 << 13
_SAMPLE_RECORDS, _FEW_RECORDS = 2000, 16
_MAX_BACKWARD_SHARE = 0.05
_MAX_USUAL_STEP_US = 1 << 16


def _record(x: str, y: str) -> np.dtype:
    """The last four bytes are read as one word, of which the first belongs to y."""
    side = np.dtype(x).itemsize
    layout = {"formats": [x, y, ">u4"], "offsets": [0, side, 2 * side - 1]}
    return np.dtype({"names": ["x", "y", "word"], **layout})  # type: ignore[call-overload]


_RECORDS = {"antshapes": _record(">u2", ">u2"), "nmnist": _record("u1", "u1")}
ANOMALY_RECORD = _record(">u2", "<u2")
"""A pixel of an anomalous object in one frame, in ANTShapes' anomalies.bin."""


def columns_of(block: np.ndarray) -> Columns:
    """Decode records into events, whose times wrap at ``CLOCK_PERIOD_US``."""
    word = block["word"].astype(np.uint32)
    x, y = block["x"].astype(np.uint16), block["y"].astype(np.uint16)
    t_us = (word & CLOCK_PERIOD_US - 1).astype(np.int64)
    return {"x": x, "y": y, "t": t_us, "p": word & CLOCK_PERIOD_US != 0}


def _layout(path: Path) -> str | None:
    """The format that both the start and the middle of the file look like."""
    size = path.stat().st_size
    for name, record in _RECORDS.items():
        n_records, left_over = divmod(size, record.itemsize)
        if n_records < _FEW_RECORDS and (left_over or path.suffix.lower() != ".bin"):
            continue
        starts = {0, max(n_records - _SAMPLE_RECORDS, 0) // 2 * record.itemsize}
        count = min(n_records, _SAMPLE_RECORDS)
        if all(_plausible(np.fromfile(path, record, count, offset=start)) for start in starts):
            return name
    return None


def _plausible(block: np.ndarray) -> bool:
    """Whether times run forwards in small steps, over pixels that vary as a scene's do."""
    x, y, t_us, _ = columns_of(block).values()
    steps_us = np.diff(t_us)
    steps_us = steps_us[steps_us != 0]
    n_backward = np.count_nonzero(steps_us < 0)
    on_a_sensor = (np.maximum(x, y) < MAX_SIDE_PX).mean() > 0.9
    if len(block) < _FEW_RECORDS:
        return bool(on_a_sensor and not n_backward and (x | y | t_us).any())
    return bool(
        on_a_sensor
        and n_backward <= max(_MAX_BACKWARD_SHARE * len(steps_us), len(steps_us) > 2)
        and (not len(steps_us) or np.median(steps_us) < _MAX_USUAL_STEP_US)
        and (x == y).mean() < 0.5  # filler, and the flat parts of raw pictures
        and (len(steps_us) or len(np.unique(x.astype(np.int64) << 16 | y)) > len(block) / 10)
    )


def recognise(path: Path, head: bytes) -> bool:
    return _layout(path) is not None


def open_cameras(path: Path) -> list[EventSource]:
    name = _layout(path)
    assert name is not None

    def blocks() -> Iterator[Columns]:
        decoded = map(columns_of, records(path, 0, _RECORDS[name]))
        return _without_overflow_marks(decoded) if name == "nmnist" else decoded

    return [EventSource(name, blocks, clock_period_us=CLOCK_PERIOD_US)]


def _without_overflow_marks(blocks: Iterator[Columns]) -> Iterator[Columns]:
    offset_us = 0
    for block in blocks:
        is_mark = block["y"] == _NMNIST_OVERFLOW_ROW
        if offset_us or is_mark.any():
            block["t"] += offset_us + np.cumsum(is_mark) * _NMNIST_OVERFLOW_US
            offset_us += int(is_mark.sum()) * _NMNIST_OVERFLOW_US
            block = {name: column[~is_mark] for name, column in block.items()}
        yield block
