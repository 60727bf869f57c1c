"""Event Stream 2 (.es), from DVS and ATIS cameras, decoded by faery."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from oddspike.data.formats.source import Columns, CutShortError, EventSource, FormatError, Header

_HEADER = struct.Struct("<12s3BBHH")
_DVS, _ATIS = 1, 2
_FILLERS = {_DVS: b"\xfe\xff", _ATIS: b"\xfc\xfd\xfe\xff"}
"""The bytes that only move the clock on, which may follow the last event."""


def recognise(path: Path, head: bytes) -> bool:
    return head.startswith(b"Event Stream\x02")


def open_cameras(path: Path) -> list[EventSource]:
    with path.open("rb") as file:
        *_, kind, width, height = _HEADER.unpack(file.read(_HEADER.size))
        file.seek(max(_HEADER.size, path.stat().st_size - 4096))
        tail = file.read()
    if kind not in _FILLERS:
        raise FormatError("it holds neither DVS nor ATIS events. Use the camera's own stream")

    def blocks() -> Iterator[Columns]:
        from faery import es

        last_position = b""
        with es.Decoder(path=path, t0=0) as decoder:
            for packet in filter(len, decoder):
                last_position = struct.pack("<HH", packet["x"][-1], packet["y"][-1])
                events = packet if kind == _DVS else packet[~packet["exposure"]]
                yield {
                    "x": events["x"].copy(),
                    "y": height - 1 - events["y"],  # the format counts rows from the bottom
                    "t": events["t"].astype(np.int64),
                    "p": events["on" if kind == _DVS else "polarity"].copy(),
                }
        if (ending := tail.rstrip(_FILLERS[kind])) and ending[-4:] != last_position:
            raise CutShortError

    return [EventSource("es", blocks, Header(width, height))]
