"""Putting a file's events in time order: wraps, resets, stray times and late events."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from oddspike.data.formats.source import Columns, FormatError, Source, join, take

HORIZON_EVENTS = 1 << 19
"""An event may be stored at least this many places too late, and still be put in its place."""

_MAX_LATE_US = 1_000_000
_TABLE_STRAY_US = 60_000_000
_MAX_LONE_END_US = 3_600_000_000
_MAX_GAP_AT_WRAP_US = 60_000_000
_MAX_LATE_AT_WRAP_US = 100_000
_MAX_STRAY_SHARE, _MAX_STRAY_RUN = 0.01, 10_000


class UnorderedError(FormatError):
    """The events are too far out of order to be sorted as they stream."""


def is_sorted(t_us: np.ndarray) -> bool:
    return bool((t_us[1:] >= t_us[:-1]).all())


def steadied(blocks: Iterator[Columns], source: Source, tally: Counter[str]) -> Iterator[Columns]:
    """Unwrap the clock, drop lone wild times, and carry a camera's clock on across a reset."""
    offset_us, before_us = 0, np.empty(0, np.int64)
    for block, following in pairwise(chain(blocks, [None])):
        assert block is not None
        after_us = before_us[:0] if following is None else following["t"][:2]
        around_us = np.concatenate([before_us, block["t"], after_us])
        shift_us: np.ndarray | int = offset_us
        if not is_sorted(around_us) or around_us[-1] - around_us[0] > _MAX_LATE_US:
            stray = _strays(around_us, source)[len(before_us) :][: len(block["t"])]
            if stray.any():
                tally["stray"] += int(stray.sum())
                block = take(block, ~stray)
            if not len(block["t"]):
                continue
            step_us = np.diff(
                block["t"], prepend=(before_us if len(before_us) else block["t"][:1])[-1]
            )
            if np.abs(step_us).max() > _MAX_LATE_US:
                mends_us = _mends(step_us, source, tally)
                shift_us = offset_us + np.cumsum(mends_us)
                offset_us += int(mends_us.sum())
        before_us = np.append(before_us, block["t"][-2:])[-2:]
        yield block | {"t": block["t"] + shift_us} if np.any(shift_us) else block


def _strays(t_us: np.ndarray, source: Source) -> np.ndarray:
    """Which times, alone or in a brief run, lie far from neighbours that agree with each other.

    The first or last time may really be alone, so it must be over an hour from the others.
    """
    limit_us = _MAX_LATE_US if source.from_camera else _TABLE_STRAY_US
    step_us, stray = np.diff(t_us), np.zeros(len(t_us), bool)
    far = np.abs(step_us) > limit_us
    if len(t_us) < 3 or not far.any():
        return stray
    far &= np.abs(np.abs(step_us) - source.clock_period_us) > _MAX_LATE_AT_WRAP_US
    if not source.from_camera and far.sum() > max(2, _MAX_STRAY_SHARE * len(far)):
        return stray  # a table that was never in order
    jumps = np.flatnonzero(far)
    for out, back in pairwise(jumps.tolist()):
        brief = back - out <= (_MAX_STRAY_RUN if source.from_camera else 1)
        if brief and abs(t_us[back + 1] - t_us[out]) <= limit_us and not stray[out]:
            stray[out + 1 : back + 1] = True
    for end, inner in ((0, 1), (-1, -2)):
        stray[end] = far[end] and not far[inner] and abs(step_us[end]) > _MAX_LONE_END_US
    return stray


def _mends(step_us: np.ndarray, source: Source, tally: Counter[str]) -> np.ndarray:
    """What to add to each step of the stored clock."""
    period_us = source.clock_period_us
    wraps = (step_us >= -period_us) & (
        step_us < min(period_us // 2, _MAX_GAP_AT_WRAP_US) - period_us
    )
    late_from_before_wrap = (step_us > period_us - _MAX_LATE_AT_WRAP_US) & (step_us < period_us)
    mends_us = period_us * (wraps.astype(np.int64) - late_from_before_wrap)
    if source.from_camera:
        resets = step_us + mends_us < -_MAX_LATE_US
        tally["reset"] += int(resets.sum())
        mends_us[resets] = -step_us[resets]
    return mends_us


def ordered(blocks: Iterator[Columns], tally: Counter[str], horizon: float) -> Iterator[Columns]:
    """Sort stably, holding back ``horizon`` events. Blocks that are in order are not copied."""
    held: list[Columns] = []
    n_held, released_us = 0, None
    for block in blocks:
        earliest_us = block["t"].min()
        if released_us is not None and earliest_us < released_us:
            raise UnorderedError(
                f"its events are far out of order: {earliest_us} µs comes long after "
                f"{released_us} µs. Sort it with 'oddspike convert'"
            )
        n_held += len(block["t"])
        held.append(block)
        if horizon == np.inf:
            continue
        _settle(held, earliest_us, tally)
        while n_held - len(held[0]["t"]) >= horizon:
            n_held, released_us = n_held - len(held[0]["t"]), held[0]["t"][-1]
            yield held.pop(0)
    if held and horizon == np.inf:
        held = [join(held)]
        _settle(held, 0, tally)
    yield from held


def _settle(held: list[Columns], earliest_us: int, tally: Counter[str]) -> None:
    """Merge the last block with those that it reaches back into, keeping every block's length."""
    first = len(held) - 1
    while first and held[first - 1]["t"][-1] > earliest_us:
        first -= 1
    if first == len(held) - 1 and is_sorted(held[-1]["t"]):
        return
    merged = join(held[first:])
    tally["late"] += int((merged["t"][1:] < merged["t"][:-1]).sum())
    order = np.argsort(merged["t"], kind="stable")
    ends = np.cumsum([len(block["t"]) for block in held[first:-1]], dtype=int)
    held[first:] = [take(merged, part) for part in np.split(order, ends)]
