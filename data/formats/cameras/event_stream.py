"""Event Stream 2 (.es), from DVS and ATIS cameras, decoded by faery."""

import struct
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType

import numpy as np

from oddspike.data.formats.source import Columns, CutShortError, FormatError, Header, Source

_HEADER = struct.Struct("<12s3BBHH")
_DVS, _ATIS = 1, 2
_FILLERS = {_DVS: b"\xfe\xff", _ATIS: b"\xfc\xfd\xfe\xff"}
"""The bytes that only move the clock on, which may follow the last event."""


def recognise(path: Path, head: bytes) -> bool:
    return head.startswith(b"Event Stream\x02")


def _faery_extension() -> ModuleType:
    """faery's compiled part alone. The whole package takes 0.2 s more, to build colour maps."""
    name = "faery.extension"
    if name not in sys.modules:
        spec = PathFinder.find_spec(
            name, getattr(find_spec("faery"), "submodule_search_locations", [])
        )
        if spec is None or spec.loader is None:
            raise ModuleNotFoundError(name)
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def open_source(path: Path) -> Source:
    with path.open("rb") as file:
        *_, kind, width, height = _HEADER.unpack(file.read(_HEADER.size))
        file.seek(max(_HEADER.size, path.stat().st_size - 4096))
        tail = file.read()
    if kind not in _FILLERS:
        raise FormatError("it holds neither DVS nor ATIS events. Use the camera's own stream")

    def blocks() -> Iterator[Columns]:
        last_place = b""
        with _faery_extension().es.Decoder(path=path, t0=0) as decoder:
            for packet in filter(len, decoder):
                last_place = struct.pack("<HH", packet["x"][-1], packet["y"][-1])
                events = packet if kind == _DVS else packet[~packet["exposure"]]
                yield {
                    "x": events["x"].copy(),
                    "y": height - 1 - events["y"],  # the format counts rows from the bottom
                    "t": events["t"].astype(np.int64),
                    "p": events["on" if kind == _DVS else "polarity"].copy(),
                }
        if (ending := tail.rstrip(_FILLERS[kind])) and ending[-4:] != last_place:
            raise CutShortError

    return Source("es", blocks, Header(width, height))
