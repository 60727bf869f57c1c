"""What every format's reader gives, and the helpers that they share."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from oddspike.recording import Truth

BLOCK_EVENTS = 1 << 16
"""Small enough for a block's columns to stay in the processor's cache."""

SAMPLE_EVENTS = 1 << 19
"""What a file does not state is inferred from this many of its first events."""

MAX_HEADER_BYTES = 1 << 24
PER_EVENT_TRUTH = ("object_ids", "anomalous")

Columns = dict[str, np.ndarray]
"""Equally long arrays: x, y, t and p, and any of ``PER_EVENT_TRUTH``."""


class FormatError(Exception):
    """The content is not what its format demands. The message gives the cause and the fix."""


class NoEventsError(FormatError):
    """The file is no recording at all, as opposed to a damaged one."""


class CutShortError(Exception):
    """Raised by a reader after its last whole event, if the file should have gone on."""


@dataclass(frozen=True)
class Header:
    """What a file states about itself."""

    width: int | None = None
    height: int | None = None
    start_us: int | None = None
    end_us: int | None = None

    @classmethod
    def pick(cls, found: Mapping[str, Any]) -> "Header":
        """From the entries of a file's metadata that have our own names."""
        return cls(**{key: int(found[key]) for key in cls.__annotations__ if key in found})

    def stated(self) -> dict[str, int]:
        """The fields that have a value."""
        return {key: value for key, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class EventSource:
    """One camera's events in an opened file, before they are checked and put in order."""

    format: str
    blocks: Callable[[], Iterator[Columns]]
    """Reads the file from its start, in bounded memory."""
    header: Header = field(default_factory=Header)
    clock_period_us: int = 1 << 32
    """The count at which the stored time wraps."""
    from_camera: bool = True
    """Whether events lie in order of arrival, so that a long step back is a reset of the clock."""
    truth: Callable[[], Truth | None] = lambda: None
    """Reads the part of the truth that is not per event."""
    time_unit: str | None = "us"
    """The unit of the times in ``blocks``, or None if the file does not state it."""
    offset_us: int = 0
    """What to add to every time."""
    name: str = ""
    """What the file calls this camera, if anything."""


def first_events(blocks: Callable[[], Iterator[Columns]], count: int = SAMPLE_EVENTS) -> Columns:
    """At least ``count`` events from the start of a file, as stored, or all if it has fewer."""
    parts, n_events = [], 0
    with suppress(CutShortError):
        for block in blocks():
            parts.append(block)
            if (n_events := n_events + len(block["t"])) >= count:
                break
    return join(parts) if parts else {name: np.empty(0, np.int64) for name in "xytp"}


def records(path: Path, offset: int, dtype: np.dtype) -> Iterator[np.ndarray]:
    """The fixed-size records from ``offset`` to the end of the file, a block at a time."""
    with path.open("rb") as file:
        file.seek(offset)
        while block := file.read(BLOCK_EVENTS * dtype.itemsize):
            yield np.frombuffer(block, dtype, len(block) // dtype.itemsize)
            if len(block) % dtype.itemsize:
                raise CutShortError


def text_header(path: Path, mark: bytes, last_lines: tuple[bytes, ...]) -> tuple[str, int]:
    """The lines of text that begin with ``mark``, and the offset of the binary data after them.

    The data may begin with the mark too, so a line with control characters ends the header.
    """
    lines, offset = [], 0
    with path.open("rb") as file:
        while (line := file.readline(MAX_HEADER_BYTES)).startswith(mark):
            if min(line[:16].translate(None, b"\t\r\n")) < ord(" "):
                break
            lines.append(line)
            offset += len(line)
            if offset > MAX_HEADER_BYTES:
                raise FormatError("its header is longer than 16 MiB. Copy or record it again")
            if line.strip().lower() in last_lines:
                break
    return b"".join(lines).decode("latin-1"), offset


def is_text(head: bytes) -> bool:
    """Whether a file begins without control characters, or as UTF-16."""
    if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        head = head.replace(b"\0", b"")
    return min(head.translate(None, b"\t\r\n\f\x1a"), default=32) >= 32


def take(columns: Columns, index: np.ndarray | slice) -> Columns:
    """The events that a mask, indices or a slice select."""
    return {name: column[index] for name, column in columns.items()}


def join(parts: list[Columns]) -> Columns:
    """Consecutive blocks as one."""
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
