"""AEDAT 4, as iniVation's DV writes it: a header, then compressed FlatBuffers packets.

Packets are walked here, and not by faery, so that a file that was cut short still gives its events
and a damaged length is never allocated.
"""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import cramjam
import numpy as np

from oddspike.data.formats.source import (
    BLOCK_EVENTS,
    MAX_HEADER_BYTES,
    Columns,
    CutShortError,
    EventSource,
    FormatError,
    Header,
)

MAGIC = b"#!AER-DAT4.0\r\n"
MAX_PACKET_BYTES = 1 << 27
_EVENT = np.dtype(
    {"names": list("txyp"), "formats": ["<i8", "<i2", "<i2", "u1"], "itemsize": 16},
)
_PACKET_HEAD = struct.Struct("<iI")
_INT32, _UINT16 = struct.Struct("<i").unpack_from, struct.Struct("<H").unpack_from

Decompress = Callable[..., int]


def _copy_into(packet: bytes, out: np.ndarray) -> int:
    out[: len(packet)] = np.frombuffer(packet, np.uint8)
    return len(packet)


_LZ4, _ZSTD = cramjam.lz4.decompress_into, cramjam.zstd.decompress_into
_DECOMPRESS: dict[int, Decompress] = {0: _copy_into, 1: _LZ4, 2: _LZ4, 3: _ZSTD, 4: _ZSTD}


def recognise(path: Path, head: bytes) -> bool:
    return head.startswith(MAGIC)


def read_header(path: Path) -> tuple[Decompress, int, int, bytes]:
    """The decompressor, the offsets of the first packet and of the index, and the streams' XML."""
    with path.open("rb") as file:
        file.seek(len(MAGIC))
        length = int.from_bytes(file.read(4), "little")
        table = memoryview(file.read(min(length, MAX_HEADER_BYTES)))
        if not 0 < length == len(table):
            raise FormatError("its header is cut short or damaged. Copy or record it again")
        first_packet = file.tell()
    compression_at, index_at = _field(table, 0), _field(table, 1)
    decompress = _DECOMPRESS[_INT32(table, compression_at)[0] if compression_at else 0]
    index_offset = struct.unpack_from("<q", table, index_at)[0] if index_at else -1
    return decompress, first_packet, index_offset, bytes(_vector(table, 2, 1))


def open_cameras(path: Path) -> list[EventSource]:
    decompress, first_packet, index_offset, description = read_header(path)

    def blocks(stream: int) -> Iterator[Columns]:
        packets = _packets(path, first_packet, index_offset, stream)
        for block in _unpacked(packets, decompress):
            events = np.frombuffer(block, _EVENT)
            yield {name: events[name].copy() for name in "xytp"}

    sources = []
    for node in sorted(ElementTree.fromstring(description).iterfind("node/node"), key=_number):
        found = {attr.get("key", ""): attr.text or "" for attr in node.iter("attr")}
        if found.get("typeIdentifier") == "EVTS":
            header = Header.pick(found | {"width": found["sizeX"], "height": found["sizeY"]})
            name = found.get("source", "")
            sources.append(EventSource("aedat4", partial(blocks, _number(node)), header, name=name))
    if not sources:
        raise FormatError("it has no stream of events. Record with the camera's events connected")
    return sources


def _number(stream: ElementTree.Element) -> int:
    return int(stream.attrib["name"])


def _field(buffer: memoryview, number: int) -> int:
    """Where a field of a FlatBuffer's root table lies, or 0 if it is left out."""
    table = _INT32(buffer)[0]
    vtable = table - _INT32(buffer, table)[0]
    slot = 4 + 2 * number
    offset = _UINT16(buffer, vtable + slot)[0] if slot < _UINT16(buffer, vtable)[0] else 0
    return table + offset if offset else 0


def _vector(buffer: memoryview, number: int, item_bytes: int) -> memoryview:
    at = _field(buffer, number)
    if not at:
        return buffer[:0]
    start = at + _INT32(buffer, at)[0] + 4
    end = start + _INT32(buffer, start - 4)[0] * item_bytes
    if not 0 <= start <= end <= len(buffer):
        raise ValueError("a packet is shorter than it says")
    return buffer[start:end]


def _packets(path: Path, offset: int, index_offset: int, stream: int) -> Iterator[bytes]:
    """One stream's packets. An index follows them, unless the recorder never closed the file."""
    size = path.stat().st_size
    end = index_offset if index_offset >= offset else size
    with path.open("rb") as file:
        file.seek(offset)
        while offset < end:
            if offset + _PACKET_HEAD.size > size:
                raise CutShortError
            number, length = _PACKET_HEAD.unpack(file.read(_PACKET_HEAD.size))
            offset += _PACKET_HEAD.size + length
            if length > MAX_PACKET_BYTES or end < offset <= size:
                raise ValueError(f"a packet claims {length:,} bytes")
            if offset > size:
                raise CutShortError
            if number == stream:
                yield file.read(length)
            else:
                file.seek(offset)


def _unpacked(packets: Iterator[bytes], decompress: Decompress) -> Iterator[bytearray]:
    """The packets' events, gathered into blocks because a packet may hold only a few."""
    scratch = np.empty(MAX_PACKET_BYTES, np.uint8)  # only the pages that are used cost memory
    view, block = scratch.data, bytearray()
    try:
        for packet in packets:
            block += _vector(view[4 : decompress(packet, scratch)], 0, _EVENT.itemsize)
            if len(block) >= BLOCK_EVENTS * _EVENT.itemsize:
                yield block
                block = bytearray()
    except CutShortError:
        yield block
        raise
    except cramjam.DecompressionError as error:
        raise ValueError(f"a packet does not decompress: {error}") from error
    yield block
