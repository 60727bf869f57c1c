"""Telling which column of a table is which, and what unit its name states.

Text, numpy and HDF5 files share these rules.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from oddspike.data.formats.source import (
    Columns,
    CutShortError,
    EventSource,
    FormatError,
    NoEventsError,
    take,
)

_NAMES = {
    "x": r"xs?|x ?(pos|coord|addr)\w*|(pos|addr|pixel) ?x|col(umn)?",
    "y": r"ys?|y ?(pos|coord|addr)\w*|(pos|addr|pixel) ?y|row",
    "t": r"ts?|time ?(stamp)?s?",
    "p": r"ps?|pols?|polarity|polarities|on|on off|sign",
    "camera": r"cam(era)?( ?(id|index|number|no))?",
}
_UNIT_WORDS = {
    "ns": r"n|ns|nsecs?|nanos|nanoseconds?",
    "us": r"us|[uµμ]s(ecs?)?|micros|microseconds?",
    "ms": r"ms|msecs?|millis|milliseconds?",
    "s": r"s|secs?|seconds?",
}
_MAX_CAMERAS = 64


def words(name: str) -> list[str]:
    """The words of a column's name, whatever its case and punctuation."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_unit(name: str) -> tuple[str, str | None]:
    """A name without its unit, and the unit: 'Time (msec)' gives 'time' and 'ms'."""
    *rest, last = [word for word in words(name) if word not in ("in", "px")] or [""]
    for unit, pattern in _UNIT_WORDS.items():
        if rest and re.fullmatch(pattern, last):
            return " ".join(rest), unit
    return " ".join([*rest, last]), None


def time_unit_in(*names: str) -> str | None:
    """The first unit of time that one of these names ends with."""
    return next(filter(None, (split_unit(name)[1] for name in names)), None)


def role_of(name: str) -> str | None:
    """Which of x, y, t, p and camera a column of this name holds."""
    plain = re.sub(r"^events? ?|( \d+)+$", "", split_unit(name)[0])
    return next((role for role, names in _NAMES.items() if re.fullmatch(names, plain)), None)


def roles_by_name(names: Iterable[str]) -> dict[str, str] | None:
    """The names of x, y, t, p and any camera column, or None unless the first four are there."""
    roles: dict[str, str] = {}
    for name in sorted(names, key=len):
        roles.setdefault(role_of(name) or "", name)
    found = {role: roles[role] for role in _NAMES if role in roles}
    return found if set("xytp") <= set(found) else None


def roles_by_content(columns: Sequence[np.ndarray]) -> dict[str, int]:
    """The position of each of x, y, t and p among four unnamed columns. x comes before y."""
    values = [column.astype(np.float64) for column in columns]
    scored = []
    for order in ("txyp", "xytp", "xypt", "tpxy", "ptxy", "pxyt"):
        x, y, t, p = (values[order.index(role)] for role in "xytp")
        pixels = np.concatenate([x, y])
        if np.isin(p, (-1, 0, 1)).all() and (pixels == np.rint(pixels)).all():
            small = np.count_nonzero(np.abs(pixels) >= 2**15) <= len(pixels) // 4
            forwards = np.count_nonzero(t[1:] >= t[:-1]) / max(len(t) - 1, 1)
            scored.append(((small, forwards > 0.75, (t != t[:1]).any(), forwards), order))
    if not scored:
        raise NoEventsError(
            "its columns are not whole x and y, a time, and a polarity of 0/1 or ±1, in any usual "
            "order. Correct them, or name them t, x, y and p"
        )
    order = max(scored, key=lambda entry: entry[0])[1]
    return {role: order.index(role) for role in "xytp"}


def by_camera(source: EventSource) -> list[EventSource]:
    """Split a table by its camera column, whose values take one pass to find."""
    numbers: set[float] = set()
    with suppress(CutShortError):
        for block in source.blocks():
            numbers.update(np.unique(block["camera"]).tolist())
            if len(numbers) > _MAX_CAMERAS:
                raise FormatError("its camera column has too many values. Rename that column")

    def blocks(number: float) -> Iterator[Columns]:
        for block in source.blocks():
            wanted = block.pop("camera") == number
            yield take(block, wanted)

    return [
        replace(source, blocks=partial(blocks, n), name=f"{n:g}") for n in sorted(numbers) or [0]
    ]
