"""AEDAT 2.0, as jAER writes it: text lines, then big-endian pairs of address and time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oddspike.data.formats.source import (
    Columns,
    CutShortError,
    EventSource,
    FormatError,
    Header,
    records,
    text_header,
)
from oddspike.errors import notify


class Layout(NamedTuple):
    """The lowest bit of each field in an address. jAER counts x and y from the bottom right."""

    x: int
    y: int
    p: int
    x_mask: int
    y_mask: int
    on: int = 1
    not_an_event: int = 0
    """The bits that mark frames, IMU samples and triggers."""


_DVS128 = Layout(1, 8, 0, 127, 127, on=0, not_an_event=1 << 15)
_DAVIS = Layout(12, 22, 11, 1023, 511, not_an_event=1 << 31 | 1 << 10)
CHIPS = {
    "dvs128": (128, 128, _DVS128),
    "tmpdiff128": (128, 128, _DVS128),
    "dvs640": (640, 480, Layout(1, 11, 0, 1023, 1023)),
    "dvs1280x720": (1280, 720, Layout(1, 12, 0, 2047, 1023)),
    "davis128": (128, 128, _DAVIS),
    "davis208": (208, 192, _DAVIS),
    "davis240": (240, 180, _DAVIS),
    "sbret": (240, 180, _DAVIS),
    "davis346": (346, 260, _DAVIS),
    "davis640": (640, 480, _DAVIS),
}
"""The width, the height and the layout of addresses."""

_UNNAMED_CHIPS = ("dvs128", "dvs640", "dvs1280x720", "davis240", "davis346", "davis640")
_DAVIS_CAMERA, _STEREO_CAMERA = 0b1111, 1 << 15
_SAMPLE_BLOCKS = 16
_MAX_MISFIT_SHARE, _FEW_MISFITS, _MIN_CAMERA_SHARE = 0.05, 100, 0.001
_RECORD = np.dtype((">u4", 2))


def recognise(path: Path, head: bytes) -> bool:
    return head.startswith(b"#!AER-DAT2")


def find_chip(name: str) -> str | None:
    """The entry of ``CHIPS`` that a camera's name, such as Davis346red, belongs to."""
    plain = re.sub(r"[^a-z0-9]|blue|red|color", "", name.lower())
    return max((chip for chip in CHIPS if chip in plain), key=len, default=None)


def open_cameras(path: Path) -> list[EventSource]:
    text, offset = text_header(path, b"#", (b"#end of ascii header",))
    named = re.search(r"^#\s*AEChip:[ \t]*(\S+)", text, re.MULTILINE)
    name = named[1].rpartition(".")[2] if named else ""
    sample = _first_addresses(path, offset)
    chip = find_chip(name) if named else _chip_by_addresses(path, sample, "v2e" in text)
    if chip is None:
        raise FormatError(
            f"its chip, {named[1] if named else 'which it does not name'}, is not a known DVS or "
            "DAVIS. Name one on a header line such as '# AEChip: DAVIS346'"
        )
    width, height, layout = CHIPS[chip]
    if _n_misfits(sample, chip) > max(_MAX_MISFIT_SHARE * len(sample), _FEW_MISFITS):
        raise FormatError(
            f"its addresses are not those of the chip that it names, {name}. "
            "Correct the header line that begins with '# AEChip:'"
        )
    camera_mask, cameras = 0, [0]
    if layout == _DAVIS:
        camera_mask, cameras = _davis_cameras(sample[sample & layout.not_an_event == 0], name)
    elif layout == _DVS128 and "stereo" in name.lower():
        camera_mask, cameras = _STEREO_CAMERA, [0, _STEREO_CAMERA]

    def blocks(camera: int) -> Iterator[Columns]:
        for block in records(path, offset, _RECORD):
            address = block[:, 0].astype(np.uint32)
            wanted = address & (layout.not_an_event | camera_mask) == camera
            bits = address[wanted].view(np.int32)
            yield {
                "x": width - 1 - (bits >> layout.x & layout.x_mask),
                "y": height - 1 - (bits >> layout.y & layout.y_mask),
                "t": block[:, 1].astype(np.int64)[wanted],
                "p": bits & 1 << layout.p == layout.on << layout.p,
            }

    return [
        EventSource("aedat2", partial(blocks, camera), Header(width, height)) for camera in cameras
    ]


def _first_addresses(path: Path, offset: int) -> np.ndarray:
    parts = [np.empty(0, np.uint32)]
    with suppress(CutShortError):
        for block in islice(records(path, offset, _RECORD), _SAMPLE_BLOCKS):
            parts.append(block[:, 0].astype(np.uint32))
    return np.concatenate(parts)


def _n_misfits(address: np.ndarray, chip: str) -> int:
    """How many addresses lie outside the chip, or set a bit that it does not use."""
    width, height, layout = CHIPS[chip]
    bits = address[address & layout.not_an_event == 0] if layout == _DAVIS else address
    used = layout.x_mask << layout.x | layout.y_mask << layout.y | 1 << layout.p
    unused = 0xFFFFFFFF & ~(used | layout.not_an_event | (1023 if layout == _DAVIS else 0))
    x, y = bits >> layout.x & layout.x_mask, bits >> layout.y & layout.y_mask
    return int(np.count_nonzero((x >= width) | (y >= height) | (bits & unused != 0)))


def _chip_by_addresses(path: Path, address: np.ndarray, from_v2e: bool) -> str | None:
    """Early files and simulators name no chip: take the first that all the addresses fit."""
    davis_events = address[address & _DAVIS.not_an_event == 0]
    n_with_low_bits = np.count_nonzero(davis_events & 1023 > _DAVIS_CAMERA)
    like_a_davis = n_with_low_bits <= _MAX_MISFIT_SHARE * len(davis_events)
    for chip in _UNNAMED_CHIPS[from_v2e:]:  # v2e never writes a DVS128's addresses
        if (like_a_davis or CHIPS[chip][2] != _DAVIS) and not _n_misfits(address, chip):
            if chip != "dvs128":
                notify(
                    f"{path} names no chip, and was read as a {chip.upper()}. If that is wrong, "
                    "add a header line such as '# AEChip: DAVIS346'."
                )
            return chip
    return None


def _davis_cameras(address: np.ndarray, name: str) -> tuple[int, list[int]]:
    """The mask and the values of the camera's number, in low bits that one DAVIS leaves at 0."""
    counts = np.bincount(address & 1023, minlength=1)
    numbers = np.flatnonzero(counts > _MIN_CAMERA_SHARE * len(address))
    last = int(numbers.max(initial=0))
    if 0 < last <= _DAVIS_CAMERA and (len(numbers) > 1 or "multi" in name.lower()):
        return _DAVIS_CAMERA, list(range(last + 1))
    return 0, [0]
