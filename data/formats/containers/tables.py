"""Telling which column of a table is which, and what unit its times have.

Text, numpy and HDF5 files share these rules.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from oddspike.data.formats.source import Columns, FormatError

_NAMES = {
    "x": r"xs?|x ?(pos|coord|addr)\w*|(pos|addr|pixel) ?x|col(umn)?",
    "y": r"ys?|y ?(pos|coord|addr)\w*|(pos|addr|pixel) ?y|row",
    "t": r"ts?|time ?(stamp)?s?",
    "p": r"ps?|pols?|polarity|polarities|on|on off|sign",
}
_UNITS_US = {
    r"n|ns|nsec|nanoseconds?": 1e-3,
    r"us|[µμ]s|usec|microseconds?": 1.0,
    r"ms|msec|milliseconds?": 1e3,
    r"s|secs?|seconds?": 1e6,
}
_UNIX_NS = 1e17
_MAX_TIME_US = 2**62


def words(name: str) -> list[str]:
    """The words of a column's name, whatever its case and punctuation."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_unit(name: str) -> tuple[str, float | None]:
    """'Time (ms)' gives 'time' and 1000.0, the unit in µs."""
    *rest, last = [word for word in words(name) if word not in ("in", "px")] or [""]
    for pattern, unit_us in _UNITS_US.items():
        if rest and re.fullmatch(pattern, last):
            return " ".join(rest), unit_us
    return " ".join([*rest, last]), None


def role_of(name: str) -> str | None:
    """Which of x, y, t and p a column of this name holds."""
    plain = re.sub(r"^events? ?|( \d+)+$", "", split_unit(name)[0])
    return next((role for role, names in _NAMES.items() if re.fullmatch(names, plain)), None)


def roles_by_name(names: Iterable[str]) -> dict[str, str] | None:
    """The name of each of x, y, t and p, or None unless all four are there."""
    roles: dict[str, str] = {}
    for name in sorted(names, key=len):
        roles.setdefault(role_of(name) or "", name)
    return {role: roles[role] for role in "xytp"} if set("xytp") <= set(roles) else None


def roles_by_content(columns: Sequence[np.ndarray]) -> dict[str, int]:
    """The place of each of x, y, t and p among four unnamed columns. x comes before y."""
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
        raise FormatError(
            "its columns are not whole x and y, a time, and a polarity of 0/1 or ±1, in any usual "
            "order. Correct them, or name them t, x, y and p"
        )
    order = max(scored, key=lambda entry: entry[0])[1]
    return {role: order.index(role) for role in "xytp"}


def in_microseconds(blocks: Iterator[Columns], time_name: str = "t") -> Iterator[Columns]:
    """Convert times by the unit in their column's name, or else by the look of the first block."""
    for first in blocks:
        unit_us = split_unit(time_name)[1] or _unit_by_content(first["t"])
        for block in chain([first], blocks):
            yield block | {"t": _scaled(block["t"], unit_us)}


def _unit_by_content(t: np.ndarray) -> float:
    t = t[np.isfinite(t)]
    if t.dtype.kind == "f" and (t != np.rint(t)).any():
        if t.max() > _UNIX_NS / 1e3:
            return 1.0
        if len(t) > 10 and (np.diff(np.sort(t)) >= 0.5).mean() > 0.5:
            raise FormatError(
                "its times have fractions, but lie too far apart to be seconds. "
                "Name their column t_s, t_ms or t_us"
            )
        return 1e6
    return 1e-3 if len(t) and t[0] > _UNIX_NS else 1.0


def _scaled(t: np.ndarray, unit_us: float) -> np.ndarray:
    """Whole and fractional parts are scaled apart, so that Unix times lose no precision."""
    if len(t) and not max(-float(t.min()), float(t.max())) * max(unit_us, 1) < _MAX_TIME_US:
        raise FormatError("one of its times is not a number, or is absurdly large. Correct it")
    whole = t.astype(np.int64, copy=False)
    if unit_us < 1:
        return (whole + 500) // 1000
    if t.dtype.kind == "f":
        return whole * int(unit_us) + np.rint((t - whole) * unit_us).astype(np.int64)
    return whole if unit_us == 1 else whole * int(unit_us)
