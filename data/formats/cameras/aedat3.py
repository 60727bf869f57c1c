"""AEDAT 3.1, as cAER writes it: text lines, then little-endian packets of one kind of event."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from oddspike.data.formats.cameras.aedat2 import CHIPS, find_chip
from oddspike.data.formats.source import (
    BLOCK_EVENTS,
    Columns,
    CutShortError,
    EventSource,
    FormatError,
    Header,
    text_header,
)

_PACKET_HEAD = struct.Struct("<HHIIIIII")
_POLARITY_KIND, _EVENT_BYTES = 1, 8
_COMPRESSED = 1 << 15
_MAX_PACKET_BYTES = 1 << 30
_SAMPLE_PACKETS = 1000


def recognise(path: Path, head: bytes) -> bool:
    return head.startswith(b"#!AER-DAT3.1")


def open_cameras(path: Path) -> list[EventSource]:
    text, offset = text_header(path, b"#", (b"#!end-header",))
    names = {int(n): name for n, name in re.findall(r"^#Source (\d+): *(.*\S)", text, re.MULTILINE)}
    seen = set()
    with path.open("rb") as file, suppress(CutShortError):
        for source, _, _ in islice(_event_packets(file, offset), _SAMPLE_PACKETS):
            seen.add(source)
    named = {number for number, name in names.items() if find_chip(name)}
    cameras = sorted(seen | named if len(named) > 1 else seen) or [min(names, default=0)]

    def header(camera: int) -> Header:
        chip = find_chip(names.get(camera) or next(iter(names.values()), ""))
        return Header(*CHIPS[chip][:2]) if chip else Header()

    def blocks(camera: int) -> Iterator[Columns]:
        if "#!END-HEADER" not in text.upper():
            raise CutShortError
        for overflows, block in _polarity_events(path, offset, camera):
            words = np.frombuffer(block, "<u4", len(block) // _EVENT_BYTES * 2).reshape(-1, 2)
            valid = words[:, 0] & 1 == 1
            bits, t_us = words[:, 0][valid], words[:, 1][valid].astype(np.int64) + (overflows << 31)
            yield {"x": bits >> 17, "y": bits >> 2 & 0x7FFF, "t": t_us, "p": bits & 2 != 0}

    return [
        EventSource("aedat3", partial(blocks, n), header(n), name=names.get(n, "")) for n in cameras
    ]


def _event_packets(file: BinaryIO, offset: int) -> Iterator[tuple[int, int, int]]:
    """Each packet's camera, clock overflows and number of events, with the file at its events."""
    file.seek(offset)
    while len(head := file.read(_PACKET_HEAD.size)) == _PACKET_HEAD.size:
        kind, source, item_bytes, _, overflows, capacity, n, _ = _PACKET_HEAD.unpack(head)
        if kind & _COMPRESSED:
            raise FormatError("its packets are compressed. Save it in the RAW form")
        if n > capacity or not item_bytes or capacity * item_bytes > _MAX_PACKET_BYTES:
            raise ValueError(f"a packet claims {capacity:,} events of {item_bytes:,} bytes")
        if kind == _POLARITY_KIND:
            if item_bytes != _EVENT_BYTES or overflows >= 1 << 30:
                raise ValueError("a packet of events has an impossible header")
            yield source, overflows, n
        offset = file.seek(offset + _PACKET_HEAD.size + capacity * item_bytes)
    if offset != file.seek(0, os.SEEK_END):
        raise CutShortError


def _polarity_events(path: Path, offset: int, camera: int) -> Iterator[tuple[int, bytearray]]:
    """Blocks of one camera's events, each with the count of its clock's overflows."""
    block, block_overflows = bytearray(), 0
    with path.open("rb") as file:
        try:
            for source, overflows, n in _event_packets(file, offset):
                for first in range(0, n if source == camera else 0, BLOCK_EVENTS):
                    if overflows != block_overflows or len(block) >= BLOCK_EVENTS * _EVENT_BYTES:
                        yield block_overflows, block
                        block, block_overflows = bytearray(), overflows
                    block += file.read(min(n - first, BLOCK_EVENTS) * _EVENT_BYTES)
        except CutShortError:
            yield block_overflows, block
            raise
    yield block_overflows, block
