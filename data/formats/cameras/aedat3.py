"""AEDAT 3.1, as cAER writes it: text lines, then little-endian packets of one kind of event."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from oddspike.data.formats.cameras.aedat2 import CHIPS, find_chip
from oddspike.data.formats.source import (
    BLOCK_EVENTS,
    Columns,
    CutShortError,
    FormatError,
    Header,
    Source,
    text_header,
)

_PACKET_HEAD = struct.Struct("<HHIIIIII")
_POLARITY_KIND, _EVENT_BYTES = 1, 8
_COMPRESSED = 1 << 15
_MAX_PACKET_BYTES = 1 << 30


def recognise(path: Path, head: bytes) -> bool:
    return head.startswith(b"#!AER-DAT3.1")


def open_source(path: Path) -> Source:
    text, offset = text_header(path, b"#", (b"#!end-header",))
    named = re.search(r"^#Source \d+:(.*)", text, re.MULTILINE)
    chip = find_chip(named[1]) if named else None

    def blocks() -> Iterator[Columns]:
        if "#!END-HEADER" not in text.upper():
            raise CutShortError
        for overflows, block in _polarity_events(path, offset):
            words = np.frombuffer(block, "<u4", len(block) // _EVENT_BYTES * 2).reshape(-1, 2)
            valid = words[:, 0] & 1 == 1
            bits, t_us = words[:, 0][valid], words[:, 1][valid].astype(np.int64) + (overflows << 31)
            yield {"x": bits >> 17, "y": bits >> 2 & 0x7FFF, "t": t_us, "p": bits & 2 != 0}

    return Source("aedat3", blocks, Header(*CHIPS[chip]) if chip else Header())


def _polarity_events(path: Path, offset: int) -> Iterator[tuple[int, bytearray]]:
    """Blocks of the first camera's events, each with the count of its clock's overflows."""
    size = path.stat().st_size
    camera, block, block_overflows = None, bytearray(), 0
    with path.open("rb") as file:
        file.seek(offset)
        while len(head := file.read(_PACKET_HEAD.size)) == _PACKET_HEAD.size:
            kind, source, item_bytes, _, overflows, capacity, n, _ = _PACKET_HEAD.unpack(head)
            if kind & _COMPRESSED:
                raise FormatError("its packets are compressed. Save it in the RAW form")
            if n > capacity or not item_bytes or capacity * item_bytes > _MAX_PACKET_BYTES:
                raise ValueError(f"a packet claims {capacity:,} events of {item_bytes:,} bytes")
            offset += _PACKET_HEAD.size + capacity * item_bytes
            if kind == _POLARITY_KIND and camera in (None, source):
                if item_bytes != _EVENT_BYTES or overflows >= 1 << 30:
                    raise ValueError("a packet of events has an impossible header")
                camera = source
                for first in range(0, n, BLOCK_EVENTS):
                    if overflows != block_overflows or len(block) >= BLOCK_EVENTS * _EVENT_BYTES:
                        yield block_overflows, block
                        block, block_overflows = bytearray(), overflows
                    block += file.read(min(n - first, BLOCK_EVENTS) * _EVENT_BYTES)
            file.seek(offset)
    yield block_overflows, block
    if offset != size:
        raise CutShortError
