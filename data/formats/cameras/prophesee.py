"""Prophesee's files: lines that begin with %, then EVT 2.0, EVT 3.0 or DAT records."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from oddspike.data.formats.cameras.evt3 import evt3_blocks
from oddspike.data.formats.source import (
    Columns,
    EventSource,
    FormatError,
    Header,
    is_text,
    records,
    text_header,
)

_SIGNS = re.compile(rb"^% (evt \d|format evt|data file containing)", re.IGNORECASE | re.MULTILINE)
_EVT2_TIME_HIGH, _EVT2_KINDS = 8, (0, 1, 8, 10, 14, 15)
_DAT_OPENINGS = (b"\x00\x08", b"\x0c\x08")
"""The type and the size of an event, for the two types that are changes in brightness."""

_CAMERAS = {
    (640, 480): ((21, 23, 25, 28, 29, 33, 34, 35, 40, 41, 151, 153, 161, 162), "gen3"),
    (1280, 720): ((26, 30, 31, 32, 39, 46, 48, 49, 50, 58, 154), "gen4|imx636"),
    (320, 320): ((59, 64), "genx320"),
}
"""For each size, OpenEB's system IDs and the names of the sensors."""


def recognise(path: Path, head: bytes) -> bool:
    return head.startswith(b"% ") and (bool(_SIGNS.search(head)) or not is_text(head))


def open_cameras(path: Path) -> list[EventSource]:
    text, offset = text_header(path, b"% ", (b"% end",))
    text = text.lower()
    width, height = (_number(text, rf"[ ;]{side}[ =](\d+)") for side in ("width", "height"))
    if geometry := re.search(r"% geometry (\d+)x(\d+)", text):
        width, height = int(geometry[1]), int(geometry[2])
    if width is None or height is None:
        width, height = _size_of_camera(text) or (None, None)
    with path.open("rb") as file:
        file.seek(offset)
        opening = file.read(4096)
    name, t0_us = _format(text, opening), _number(text, r"% t0 (\d{1,18})") or 0

    def blocks() -> Iterator[Columns]:
        if name == "dat":
            return _dat_blocks(path, offset + 2, _number(text, r"% version (\d)") or 2)
        if name == "evt2":
            return _evt2_blocks(path, offset)
        return evt3_blocks(records(path, offset, np.dtype("<u2")))

    period_us = 1 << (34 if name == "evt2" else 32)
    return [EventSource(name, blocks, Header(width, height), period_us, offset_us=t0_us)]


def _size_of_camera(text: str) -> tuple[int, int] | None:
    """Older headers give no size, but name the camera by its number or by its sensor."""
    system_id = _number(text, r"% system_id (\d{1,9})")
    for size, (system_ids, sensors) in _CAMERAS.items():
        named = re.search(rf"% (plugin_name hal_plugin_|sensor_name )({sensors})", text)
        if named or system_id in system_ids:
            return size
    return None


def _number(text: str, pattern: str) -> int | None:
    return int(found[1]) if (found := re.search(pattern, text)) else None


def _format(text: str, opening: bytes) -> str:
    """By the header, or by the first words in the early files whose header does not say."""
    if stated := re.search(r"% (?:evt |format evt)([\d.]+)", text):
        version = stated[1].removesuffix(".0")
        if version not in ("2", "3"):
            raise FormatError(
                f"it is EVT {'2.1' if version == '21' else version}, which is not supported. "
                "Record as EVT 2.0 or 3.0, or convert it to DAT with Metavision"
            )
        return f"evt{version}"
    if opening.startswith(_DAT_OPENINGS) or not opening:
        return "dat"
    if "data file containing" in text:
        raise FormatError("this DAT file holds no changes in brightness. Use the _cd or _td file")
    kinds = np.frombuffer(opening, "<u4", len(opening) // 4) >> 28
    if np.isin(kinds, _EVT2_KINDS).all():
        return "evt2"
    raise FormatError("its header names no format. Add the line '% evt 3.0' if that is what it is")


def _dat_blocks(path: Path, offset: int, version: int) -> Iterator[Columns]:
    x_bits, y_bits = (9, 8) if version == 1 else (14, 14)
    for block in records(path, offset, np.dtype(("<u4", 2))):
        bits = block[:, 1].copy()
        x, y = bits & (1 << x_bits) - 1, bits >> x_bits & (1 << y_bits) - 1
        yield {"x": x, "y": y, "t": block[:, 0].astype(np.int64), "p": bits >> x_bits + y_bits != 0}


def _evt2_blocks(path: Path, offset: int) -> Iterator[Columns]:
    """An event holds the 6 low bits of its time; those before the first high bits have no time."""
    high_us = np.array([-1 << 6])
    for words in records(path, offset, np.dtype("<u4")):
        kinds = (words >> 28).astype(np.uint8)
        is_high = kinds == _EVT2_TIME_HIGH
        high_us = np.append(high_us[-1], (words[is_high] & 0xFFFFFFF).astype(np.int64) << 6)
        at = np.flatnonzero(kinds < 2)
        bits = words[at]
        t_us = high_us.take(np.cumsum(is_high, dtype=np.int32)[at]) + (bits >> 22 & 63)
        if high_us[0] < 0:
            bits, t_us = bits[t_us >= 0], t_us[t_us >= 0]
        yield {"x": bits >> 11 & 2047, "y": bits & 2047, "t": t_us, "p": bits >= 1 << 28}
