"""Finding the events, and what is stated about them, among the arrays of a numpy or HDF5 file."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from oddspike.data.formats.containers.tables import (
    by_camera,
    roles_by_content,
    roles_by_name,
    time_unit_in,
)
from oddspike.data.formats.source import (
    BLOCK_EVENTS,
    PER_EVENT_TRUTH,
    Columns,
    CutShortError,
    EventSource,
    FormatError,
    Header,
    NoEventsError,
    first_events,
)

_MAX_RECORD_BYTES = 256
_SIZE_KEYS = ("geometry", "sensor_size", "calib/resolution", "sensor_resolution", "resolution")
_WIDTH_FIRST = _SIZE_KEYS[:3]
METADATA = re.compile(
    rf"(.*/)?({'|'.join([*_SIZE_KEYS, *Header.__annotations__])}|t_offset|time_unit|units?)"
)
"""The names of the small arrays and attributes that say something about the events."""


class Array(Protocol):
    """An array on disk, from which slices are read in ascending order."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, key: Any) -> np.ndarray: ...


Opener = Callable[[], AbstractContextManager[Mapping[str, Array]]]


@dataclass(frozen=True)
class _Events:
    """Where one camera's events lie."""

    name: str
    """The group of arrays, or the single array."""
    blocks: Callable[[Mapping[str, Array]], Iterator[Columns]]
    time_name: str = "t"


def table_cameras(
    format: str, opener: Opener, metadata: Mapping[str, np.ndarray], in_us: bool
) -> list[EventSource]:
    """A source for each camera in a file of named arrays.

    Args:
        format: The format's name.
        opener: Opens the file, and gives its arrays by their paths within it.
        metadata: The values whose paths match ``METADATA``.
        in_us: Whether the file's layout shows a writer whose times are µs.
    """
    with opener() as arrays:
        found = _find_events(arrays)

    def blocks(events: _Events) -> Iterator[Columns]:
        with opener() as arrays:
            yield from events.blocks(arrays)
            if any(getattr(array, "cut", False) for array in arrays.values()):
                raise CutShortError

    sources = []
    for events in found:
        stated = _stated_about(posixpath.join(events.name, events.time_name), metadata)
        source = EventSource(format, partial(blocks, events), from_camera=False, name=events.name)
        first = first_events(source.blocks, 1)
        names = [
            str(stated[key].astype(str).item())
            for key in ("time_unit", "unit", "units")
            if key in stated and stated[key].size == 1
        ]
        unit = time_unit_in(events.time_name, *(f"t {name}" for name in names))
        whole = first["t"].dtype.kind in "iu"
        source = replace(
            source,
            header=_header(stated, source),
            time_unit=unit
            or ("us" if whole and (in_us or {"start_us", "end_us"} & set(stated)) else None),
            offset_us=int(stated["t_offset"].item()) if "t_offset" in stated else 0,
        )
        sources += by_camera(source) if "camera" in first else [source]
    return sources


def _find_events(arrays: Mapping[str, Array]) -> list[_Events]:
    """Four arrays side by side, or else an array of records, or else one with four columns."""
    plain = (name for name, array in arrays.items() if array.dtype.itemsize <= _MAX_RECORD_BYTES)
    names = sorted(plain, key=lambda name: ("event" not in name.lower(), name))
    lists = [name for name in names if _is_list(arrays[name])]
    found = []
    for group in dict.fromkeys(map(posixpath.dirname, lists)):
        members = {posixpath.basename(n): n for n in lists if posixpath.dirname(n) == group}
        if roles := roles_by_name(members):
            chosen = {role: members[name] for role, name in roles.items()}
            chosen |= {name: members[name] for name in PER_EVENT_TRUTH if name in members}
            if "camera" in chosen and not _is_camera_column(
                arrays[chosen["camera"]], arrays[chosen["t"]]
            ):
                del chosen["camera"]
            found.append(_Events(group, partial(_side_by_side, chosen), roles["t"]))
    for name in lists:
        if roles := roles_by_name(arrays[name].dtype.names or ()):
            found.append(_Events(name, partial(_records, name, roles), roles["t"]))
    tables = [name for name in names if len(arrays[name].shape) == 2 and 4 in arrays[name].shape]
    alike = (name for name in tables if _without_camera(name) == _without_camera(tables[0]))
    found = found or [_Events(name, partial(_four_columns, name)) for name in alike]
    if not found:
        raise NoEventsError(
            f"it holds no events (its arrays: {', '.join(names[:8]) or 'none'}). "
            "Save arrays named t, x, y and p"
        )
    return found


def _is_camera_column(array: Array, times: Array) -> bool:
    return array.dtype.kind in "biuf" and array.shape[0] == times.shape[0]


def _without_camera(name: str) -> str:
    """What the paths of a file's cameras have in common."""
    return re.sub(r"left|right|master|slave|(?<![a-z])[a-dlr](?![a-z])|\d+", "", name.lower())


def _stated_about(path: str, metadata: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The metadata of an array and of the groups above it, of which the nearest wins."""
    parts = path.split("/")
    stated: dict[str, np.ndarray] = {}
    for depth in range(len(parts) + 1):
        prefix = "".join(f"{part}/" for part in parts[:depth])
        stated |= {k.removeprefix(prefix): v for k, v in metadata.items() if k.startswith(prefix)}
    return stated


def _header(stated: Mapping[str, np.ndarray], source: EventSource) -> Header:
    """Writers give a pair of sides in either order, so the first events must fit it."""
    numbers = {
        key: stated[key].item()
        for key in Header.__annotations__
        if key in stated and stated[key].size == 1
    }
    key = next((key for key in _SIZE_KEYS if key in stated), None)
    if key is None or {"width", "height"} <= set(numbers):
        return Header.pick(numbers)
    sides = [int(side) for side in re.findall(r"(?<![\d.])\d+", str(stated[key].tolist()))]
    if len(sides) == 3 and sides[0] <= 2 < sides[2]:
        del sides[0]  # polarities first, as in a tensor's shape
    if len(sides) < 2:
        return Header.pick(numbers)
    usual = sides[:2] if key in _WIDTH_FIRST else sorted(sides[:2], reverse=True)
    first = first_events(source.blocks)
    outside = [
        np.count_nonzero((first["x"] >= w) | (first["y"] >= h)) for w, h in (usual, usual[::-1])
    ]
    width, height = usual[::-1] if outside[1] < outside[0] / 10 else usual
    if key == "resolution" and min(outside) > len(first["t"]) / 20:
        return Header.pick(numbers)  # the resolution of something else
    return Header.pick({"width": width, "height": height} | numbers)


def _is_list(array: Array) -> bool:
    return len(array.shape) == 1 or array.shape[1:] == (1,)


def _spans(length: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK_EVENTS) for start in range(0, length, BLOCK_EVENTS))


def _numbers(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind not in "biuf" or column.size != len(column):
        raise FormatError(f"its events hold {column.dtype} values. Save plain numbers")
    column = np.ascontiguousarray(column).reshape(-1)
    if column.dtype.kind == "f" and not np.isfinite(column).all():
        raise FormatError("a time, coordinate or polarity is not a number. Remove such events")
    return column


def _side_by_side(names: Mapping[str, str], arrays: Mapping[str, Array]) -> Iterator[Columns]:
    lengths = {role: arrays[name].shape[0] for role, name in names.items()}
    if len(set(lengths.values())) > 1:
        raise FormatError(f"its arrays differ in length: {lengths}. Save one entry for each event")
    for span in _spans(lengths["t"]):
        yield {role: _numbers(arrays[name][span]) for role, name in names.items()}


def _records(name: str, roles: Mapping[str, str], arrays: Mapping[str, Array]) -> Iterator[Columns]:
    for span in _spans(arrays[name].shape[0]):
        block = arrays[name][span]
        yield {role: _numbers(block[field]) for role, field in roles.items()}


def _four_columns(name: str, arrays: Mapping[str, Array]) -> Iterator[Columns]:
    array, roles = arrays[name], None
    by_row = array.shape[1] == 4
    for span in _spans(array.shape[0 if by_row else 1]):
        columns = [_numbers(column) for column in (array[span].T if by_row else array[:, span])]
        roles = roles or roles_by_content(columns)
        yield {role: columns[position] for role, position in roles.items()}
