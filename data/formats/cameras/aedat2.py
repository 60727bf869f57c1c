"""AEDAT 2.0, as jAER writes it: text lines, then big-endian pairs of address and time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from oddspike.data.formats.source import (
    Columns,
    CutShortError,
    FormatError,
    Header,
    Source,
    records,
    text_header,
)
from oddspike.errors import notify

CHIPS = {
    "dvs128": (128, 128),
    "tmpdiff128": (128, 128),
    "davis128": (128, 128),
    "davis208": (208, 192),
    "davis240": (240, 180),
    "sbret": (240, 180),
    "davis346": (346, 260),
    "davis640": (640, 480),
}
_DVS128_LAYOUT = ("dvs128", "tmpdiff128")
_NOT_A_DAVIS_EVENT = 1 << 31 | 1 << 10
_SAMPLE_BLOCKS = 16
_RECORD = np.dtype((">u4", 2))


def recognise(path: Path, head: bytes) -> bool:
    return head.startswith(b"#!AER-DAT2")


def find_chip(name: str) -> str | None:
    """The entry of ``CHIPS`` that a camera's name, such as Davis346red, belongs to."""
    plain = re.sub(r"[^a-z0-9]|blue|red|color", "", name.lower())
    return next((chip for chip in CHIPS if chip in plain), None)


def open_source(path: Path) -> Source:
    text, offset = text_header(path, b"#", (b"#end of ascii header",))
    named = re.search(r"^#\s*AEChip:[ \t]*(\S+)", text, re.MULTILINE)
    chip = find_chip(named[1].rpartition(".")[2]) if named else _chip_by_addresses(path, offset)
    if chip is None:
        raise FormatError(
            f"its chip, {named[1] if named else 'which it does not name'}, is not a DVS128 or a "
            "known DAVIS. Name one on a header line such as '# AEChip: DAVIS346'"
        )
    width, height = CHIPS[chip]

    def blocks() -> Iterator[Columns]:
        for block in records(path, offset, _RECORD):
            address, t_us = block[:, 0].astype(np.uint32), block[:, 1].astype(np.int64)
            if chip in _DVS128_LAYOUT:
                yield _dvs128(address, t_us)
            else:
                yield _davis(address, t_us, width, height)

    return Source("aedat2", blocks, Header(width, height))


def _chip_by_addresses(path: Path, offset: int) -> str | None:
    """Early files and simulators name no chip. Only a DVS128's addresses fit in 16 bits."""
    parts = [np.zeros(1, np.uint32)]
    with suppress(CutShortError):
        for block in islice(records(path, offset, _RECORD), _SAMPLE_BLOCKS):
            parts.append(block[:, 0].astype(np.uint32))
    address = np.concatenate(parts)
    if address.max() < 1 << 16:
        return "dvs128"
    bits = address[address & _NOT_A_DAVIS_EVENT == 0]
    last_x, last_y = (bits >> 12 & 1023).max(), (bits >> 22).max()
    for chip in ("davis240", "davis346", "davis640"):
        if last_x < CHIPS[chip][0] and last_y < CHIPS[chip][1]:
            notify(
                f"{path} names no chip, and was read as a {chip.upper()}. If that is wrong, add a "
                "header line such as '# AEChip: DAVIS346'."
            )
            return chip
    return None


def _dvs128(address: np.ndarray, t_us: np.ndarray) -> Columns:
    is_event = address & 1 << 15 == 0
    bits = ~address[is_event].astype(np.int16)  # jAER stores x, y and polarity all reversed
    return {"x": bits >> 1 & 127, "y": bits >> 8 & 127, "t": t_us[is_event], "p": bits & 1}


def _davis(address: np.ndarray, t_us: np.ndarray, width: int, height: int) -> Columns:
    is_event = address & _NOT_A_DAVIS_EVENT == 0
    bits = address[is_event].view(np.int32)
    x, y = width - 1 - (bits >> 12 & 1023), height - 1 - (bits >> 22)
    return {"x": x, "y": y, "t": t_us[is_event], "p": bits >> 11 & 1}
