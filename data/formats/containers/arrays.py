"""Finding the events among the named arrays of a numpy or HDF5 file."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from oddspike.data.formats.containers.tables import in_microseconds, roles_by_content, roles_by_name
from oddspike.data.formats.source import BLOCK_EVENTS, PER_EVENT_TRUTH, Columns, FormatError, Header

_MAX_RECORD_BYTES = 256


class Array(Protocol):
    """An array on disk, from which slices are read in ascending order."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, key: Any) -> np.ndarray: ...


def event_blocks(arrays: Mapping[str, Array]) -> Iterator[Columns]:
    """From four arrays side by side, or one array of records, or one with four columns."""
    plain = (name for name, array in arrays.items() if array.dtype.itemsize <= _MAX_RECORD_BYTES)
    names = sorted(plain, key=lambda name: ("event" not in name.lower(), name))
    lists = [name for name in names if _is_list(arrays[name])]
    for group in dict.fromkeys(map(posixpath.dirname, lists)):
        members = {posixpath.basename(n): arrays[n] for n in lists if posixpath.dirname(n) == group}
        if roles := roles_by_name(members):
            chosen = {role: members[name] for role, name in roles.items()}
            chosen |= {name: members[name] for name in PER_EVENT_TRUTH if name in members}
            return in_microseconds(_side_by_side(chosen), roles["t"])
    for name in lists:
        if roles := roles_by_name(arrays[name].dtype.names or ()):
            return in_microseconds(_records(arrays[name], roles), roles["t"])
    for name in names:
        if len(shape := arrays[name].shape) == 2 and 4 in shape:
            return in_microseconds(_four_columns(arrays[name]))
    raise FormatError(
        f"it holds no events (its arrays: {', '.join(names[:8]) or 'none'}). "
        "Save arrays named t, x, y and p"
    )


def stated_header(small: Mapping[str, np.ndarray]) -> Header:
    """From the file's single numbers, or its ``sensor_size``, which begins with the width."""
    found = {name: array.item() for name, array in small.items() if array.size == 1}
    sides = zip(("width", "height"), np.ravel(small.get("sensor_size", ())), strict=False)
    return Header.pick(dict(sides) | found)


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


def _side_by_side(arrays: Mapping[str, Array]) -> Iterator[Columns]:
    lengths = {name: array.shape[0] for name, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        raise FormatError(f"its arrays differ in length: {lengths}. Save one entry for each event")
    for span in _spans(lengths["t"]):
        yield {name: _numbers(array[span]) for name, array in arrays.items()}


def _records(array: Array, roles: Mapping[str, str]) -> Iterator[Columns]:
    for span in _spans(array.shape[0]):
        block = array[span]
        yield {role: _numbers(block[name]) for role, name in roles.items()}


def _four_columns(array: Array) -> Iterator[Columns]:
    by_row = array.shape[1] == 4
    roles = None
    for span in _spans(array.shape[0 if by_row else 1]):
        columns = [_numbers(column) for column in (array[span].T if by_row else array[:, span])]
        roles = roles or roles_by_content(columns)
        yield {role: columns[place] for role, place in roles.items()}
