"""AEDAT 4, encoded by faery."""

import errno
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import cramjam
import faery
import numpy as np
from faery import aedat

from oddspike.data.formats.cameras.aedat4 import read_header
from oddspike.data.formats.source import FormatError, Header
from oddspike.errors import OddspikeError
from oddspike.recording import Recording

_PACKET_EVENTS = 1 << 14
_ROOT = "/mainloop/Recorder/outInfo/"


def _node(path: str, values: dict[str, int | str], *children: object) -> object:
    def kind(key: str) -> str:
        return "string" if isinstance(values[key], str) else "long" if "_us" in key else "int"

    attributes = {key: aedat.DescriptionAttribute(kind(key), values[key]) for key in values}
    return aedat.DescriptionNode(path.split("/")[-2], path, attributes, list(children))


def write(path: Path, pieces: Iterable[Recording], header: Header) -> None:
    """The stated start and end travel as two attributes of our own, which other readers ignore."""
    try:
        _encode(path, pieces, header)
    except RuntimeError as error:
        if not (found := re.search(r"os error (\d+)", str(error))):
            raise
        raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
    if not _is_whole(path):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _is_whole(path: Path) -> bool:
    """Whether the index at the file's end was written, as faery ignores errors while closing."""
    with suppress(FormatError, cramjam.DecompressionError), path.open("rb") as file:
        _, first_packet, index_offset, _ = read_header(path)
        file.seek(max(index_offset, 0))
        if index_offset >= first_packet and (index := file.read()):
            table = bytes(cramjam.lz4.decompress(index))
            return len(table) >= 4 + int.from_bytes(table[:4], "little")
    return False


def _encode(path: Path, pieces: Iterable[Recording], header: Header) -> None:
    stated = header.stated()
    info = {"sizeX": stated.pop("width"), "sizeY": stated.pop("height"), "source": "oddspike"}
    about = {"compression": "LZ4", "originalOutputName": "events", "typeIdentifier": "EVTS"}
    stream = _node(f"{_ROOT}0/", {**about}, _node(f"{_ROOT}0/info/", {**info, **stated}))  # type: ignore[dict-item]
    with aedat.Encoder(path, [_node(_ROOT, {}, stream)], ("lz4", 1)) as encoder:
        for piece in pieces:
            for start in range(0, len(piece.events), _PACKET_EVENTS):
                events = piece.events[start : start + _PACKET_EVENTS]
                if events["t"][0] < 0:
                    raise OddspikeError(f"{path.name} cannot hold negative times. Use npz or HDF5.")
                packet = np.empty(len(events), faery.EVENTS_DTYPE)
                for theirs, ours in zip(("t", "x", "y", "on"), "txyp", strict=True):
                    packet[theirs] = events[ours]
                encoder.write(0, packet)
