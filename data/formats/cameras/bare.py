"""N-MNIST and ANTShapes binaries: x, y, then 1 bit of polarity and 23 of time, big-endian.

They have no header, and differ in whether a coordinate takes one byte or two. Each is known by its
times running forwards.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from oddspike.data.formats.source import Columns, Source, records

CLOCK_PERIOD_US = 1 << 23
_NMNIST_OVERFLOW_ROW, _NMNIST_OVERFLOW_US = 240, 1 << 13
_SAMPLE_RECORDS, _FEW_RECORDS = 2000, 16
_MAX_BACKWARD_SHARE = 0.05


def _record(x: str, y: str) -> np.dtype:
    """The last four bytes are read as one word, of which the first belongs to y."""
    side = np.dtype(x).itemsize
    layout = {"formats": [x, y, ">u4"], "offsets": [0, side, 2 * side - 1]}
    return np.dtype({"names": ["x", "y", "word"], **layout})  # type: ignore[call-overload]


_RECORDS = {"antshapes": _record(">u2", ">u2"), "nmnist": _record("u1", "u1")}
ANOMALY_RECORD = _record(">u2", "<u2")
"""A pixel of an anomalous object in one frame, in ANTShapes' anomalies.bin."""


def columns_of(block: np.ndarray) -> Columns:
    word = block["word"].astype(np.uint32)
    x, y = block["x"].astype(np.uint16), block["y"].astype(np.uint16)
    t_us = (word & CLOCK_PERIOD_US - 1).astype(np.int64)
    return {"x": x, "y": y, "t": t_us, "p": word & CLOCK_PERIOD_US != 0}


def _layout(path: Path, head: bytes) -> str | None:
    for name, record in _RECORDS.items():
        n_records, left_over = divmod(len(head), record.itemsize)
        if n_records < _FEW_RECORDS and (left_over or path.suffix.lower() != ".bin"):
            continue
        sample = columns_of(np.frombuffer(head, record, min(n_records, _SAMPLE_RECORDS)))
        forwards = (np.diff(sample["t"]) < 0).sum() <= _MAX_BACKWARD_SHARE * len(sample["t"])
        small = (np.maximum(sample["x"], sample["y"]) < 1 << 12).mean() > 0.5
        if forwards and small and len(set(head)) > 1:
            return name
    return None


def recognise(path: Path, head: bytes) -> bool:
    return _layout(path, head) is not None


def open_source(path: Path) -> Source:
    with path.open("rb") as file:
        name = _layout(path, file.read(_SAMPLE_RECORDS * 7))
    assert name is not None

    def blocks() -> Iterator[Columns]:
        decoded = map(columns_of, records(path, 0, _RECORDS[name]))
        return _without_overflow_marks(decoded) if name == "nmnist" else decoded

    return Source(name, blocks, clock_period_us=CLOCK_PERIOD_US)


def _without_overflow_marks(blocks: Iterator[Columns]) -> Iterator[Columns]:
    offset_us = 0
    for block in blocks:
        is_mark = block["y"] == _NMNIST_OVERFLOW_ROW
        if offset_us or is_mark.any():
            block["t"] += offset_us + np.cumsum(is_mark) * _NMNIST_OVERFLOW_US
            offset_us += int(is_mark.sum()) * _NMNIST_OVERFLOW_US
            block = {name: column[~is_mark] for name, column in block.items()}
        yield block
