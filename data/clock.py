"""Putting a file's events in time order: repairing its clock, and sorting late events."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from oddspike.clock import MAX_STEP_US, Clock
from oddspike.data.formats.source import Columns, FormatError, join, take

HORIZON_EVENTS = 1 << 19
"""An event may be stored at least this many places too late, and still be put in its place."""

_NEAR_ROWS, _CONTEXT_ROWS = 16, 1024
_MIN_TABLE_RESET_US = 10_000


class UnorderedError(FormatError):
    """The events are too far out of order to be sorted as they stream."""


def is_sorted(t_us: np.ndarray) -> bool:
    return bool((t_us[1:] >= t_us[:-1]).all())


def repaired(
    blocks: Iterator[Columns], period_us: int, from_camera: bool, tally: Counter[str]
) -> Iterator[Columns]:
    """Unwrap the clock, drop stray times, and carry on across a reset. See ``Clock``."""
    blocks = _through(Clock(tally, period_us, from_camera=from_camera), blocks)
    return blocks if from_camera else _across_resets(blocks, tally)


def _through(clock: Clock, blocks: Iterator[Columns]) -> Iterator[Columns]:
    held: list[Columns] = []
    for block, following in pairwise(chain(blocks, [None])):
        assert block is not None
        block = join([*held, block])
        t_us, keep = clock.repair(block["t"], final=following is None)
        held = [take(block, slice(len(keep), None))] if len(keep) < len(block["t"]) else []
        if len(t_us) < len(block["t"]):
            block = take(block, np.flatnonzero(keep))
        if len(t_us):
            yield block | {"t": t_us}


def _across_resets(blocks: Iterator[Columns], tally: Counter[str]) -> Iterator[Columns]:
    """Carry a table's clock on wherever it starts again. Other steps back are left for sorting."""
    before: list[Columns] = []
    offset_us, start_us = 0, None
    for block, following in pairwise(chain(_at_least(_CONTEXT_ROWS, blocks), [None])):
        assert block is not None
        t_us, shifts_us = block["t"], np.full(1, offset_us)
        start_us = int(t_us[0]) if start_us is None else start_us
        previous_us = before[0]["t"][-1] if before else t_us[0]
        if t_us[0] < previous_us or not is_sorted(t_us):
            after = [take(following, slice(_CONTEXT_ROWS))] if following else []
            rows, first = join([*before, block, *after]), _CONTEXT_ROWS * len(before)
            shifts_us = np.full(len(t_us), offset_us)
            for i in _clean_steps_back(rows["t"], first, first + len(t_us)):
                if _is_reset(rows, i, start_us):
                    start_us = int(rows["t"][i])
                    offset_us += int(rows["t"][i - 1]) - start_us
                    shifts_us[i - first :] = offset_us
                    tally["reset"] += 1
        before = [take(block, slice(-_CONTEXT_ROWS, None))]
        yield block | {"t": t_us + shifts_us} if offset_us else block


def _at_least(n_rows: int, blocks: Iterator[Columns]) -> Iterator[Columns]:
    """Join blocks until each but the last has so many rows."""
    held: list[Columns] = []
    for block in blocks:
        held.append(block)
        if sum(len(part["t"]) for part in held) >= n_rows:
            yield join(held)
            held = []
    if held:
        yield join(held)


def _clean_steps_back(t_us: np.ndarray, first: int, stop: int) -> list[int]:
    """The rows in a range at which time falls, and stays down, between stretches in order."""
    rows = np.flatnonzero(np.diff(t_us) < -_MIN_TABLE_RESET_US) + 1
    rows = rows[(rows >= max(first, 4)) & (rows < min(stop, len(t_us) - 3))]
    near_us = t_us.take(rows[:, None] + np.arange(-_NEAR_ROWS, _NEAR_ROWS), mode="clip")
    before_us, after_us = near_us[:, :_NEAR_ROWS], near_us[:, _NEAR_ROWS:]
    step_us = after_us[:, 0] - before_us[:, -1]
    alone = (np.diff(near_us) < step_us[:, None] / 4).sum(axis=1) == 1
    return rows[alone & (after_us[:, :4].max(axis=1) < before_us[:, -4:].min(axis=1))].tolist()


def _is_reset(rows: Columns, i: int, start_us: int) -> bool:
    """Whether the step back before row i restarts a clock that last started at ``start_us``."""
    last_us, next_us = rows["t"][i - 1 : i + 1].tolist()
    fall_us = last_us - next_us
    if fall_us <= MAX_STEP_US and next_us - start_us > fall_us // 10:
        return False
    around = take(rows, slice(max(i - _CONTEXT_ROWS, 0), i + _CONTEXT_ROWS))
    if (np.abs(np.diff(around.pop("t")) - fall_us) < fall_us // 10).any():
        return False  # time jumps forward again, so some rows are only misplaced
    # A table that is sorted by pixel, polarity or object starts again with each.
    keys = (column for column in around.values() if column[0] != column[-1])
    return not any(is_sorted(key) or is_sorted(key[::-1]) for key in keys)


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
