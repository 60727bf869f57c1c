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
_MAX_GAP_AT_WRAP_US = 60_000_000
_MAX_LATE_AT_WRAP_US = 100_000
_MAX_STRAY_SHARE = 0.01


class UnorderedError(FormatError):
    """The events are too far out of order to be sorted as they stream."""


def is_sorted(t_us: np.ndarray) -> bool:
    return bool((t_us[1:] >= t_us[:-1]).all())


def steadied(blocks: Iterator[Columns], source: Source, tally: Counter[str]) -> Iterator[Columns]:
    """Unwrap the clock, drop lone wild times, and carry a camera's clock on across a reset."""
    offset_us, last_us = 0, None
    for block, following in pairwise(chain(blocks, [None])):
        assert block is not None
        t_us = block["t"]
        before_us = t_us[0] if last_us is None else last_us
        after_us = t_us[-1] if following is None else following["t"][0]
        shift_us: np.ndarray | int = offset_us
        span_us = int(after_us) - int(before_us)
        in_order = before_us <= t_us[0] and t_us[-1] <= after_us and is_sorted(t_us)
        if not in_order or (offset_us and span_us > source.clock_period_us // 2):
            stray = _strays(np.concatenate([[before_us], t_us, [after_us]]), source)
            tally["stray"] += int(stray.sum())
            block = take(block, ~stray)
            if not len(t_us := block["t"]):
                continue
            mends_us = _mends(np.diff(t_us, prepend=before_us), source, tally)
            shift_us = offset_us + np.cumsum(mends_us)
            offset_us += int(mends_us.sum())
        last_us = t_us[-1]
        yield block | {"t": t_us + shift_us} if np.any(shift_us) else block


def _strays(t_us: np.ndarray, source: Source) -> np.ndarray:
    """Which of the inner times lie far from two neighbours that agree with each other."""
    limit_us = _MAX_LATE_US if source.from_camera else _TABLE_STRAY_US
    far = np.abs(np.diff(t_us)) > limit_us
    stray = far[:-1] & far[1:] & (np.abs(t_us[2:] - t_us[:-2]) <= limit_us)
    if stray.any():
        step_us = np.abs(np.diff(t_us)[:-1])
        stray &= np.abs(step_us - source.clock_period_us) > _MAX_LATE_AT_WRAP_US
    shuffled = not source.from_camera and far.sum() > max(2, _MAX_STRAY_SHARE * len(far))
    return stray & (not shuffled)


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
