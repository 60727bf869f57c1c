"""EVT 3.0: 16-bit words that each set a row, a time or a column, or emit events with them.

The state machine is unrolled into array operations, so that reading needs no compiler.
"""

from collections.abc import Iterator

import numpy as np

from oddspike.data.formats.source import Columns, take

_ROW, _SINGLE, _BASE, _VECTOR_12, _VECTOR_8, _TIME_LOW, _TIME_HIGH = 0, 2, 3, 4, 5, 6, 8
_EXPOSURE_ROW = 1
"""Begins a row of exposure measurements, which OpenEB skips up to the next row of events."""

_VALUE, _PIXEL, _POLARITY = 0xFFF, 0x7FF, 0x800

_BITS = np.arange(1 << 12)[:, None] >> np.arange(12) & 1
_N_SET = _BITS.sum(axis=1)
_NTH_SET = np.argsort(1 - _BITS, axis=1, kind="stable").astype(np.int32).ravel()


def _latest(is_set: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A register's value at some words. ``values`` begins with the one that it had before."""
    return values.take(np.cumsum(is_set, dtype=np.int32).take(at))


class _Clock:
    """Turns time words into times. Before the first high word, times are negative."""

    def __init__(self) -> None:
        self._high, self._t_us = -1, -1 << 12

    def times(self, words: np.ndarray) -> np.ndarray:
        """The time before these words, and after each."""
        is_high = words >= _TIME_HIGH << 12
        stored = (words[is_high] & _VALUE).astype(np.int64)
        steps = np.diff(stored, prepend=self._high & _VALUE if self._high >= 0 else -1)
        steps[steps < -(1 << 11)] += 1 << 12
        highs = self._high + np.append(0, np.cumsum(steps))
        # A new high word clears the low bits, but a repeated one changes nothing.
        sets_low = ~is_high
        sets_low[is_high] = steps != 0
        lows = np.append(self._t_us & _VALUE, ((words & _VALUE) * ~is_high)[sets_low])
        t_us = highs.take(np.cumsum(is_high)) << 12 | lows.take(np.cumsum(sets_low))
        t_us = np.append(self._t_us, t_us)
        self._high, self._t_us = int(highs[-1]), int(t_us[-1])
        return t_us


class _Vectors:
    """Follows the column at which the next vector of events begins."""

    def __init__(self) -> None:
        self._x, self._polarity = 0, 0

    def decode(self, words: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first column, the polarity bit and the mask of each vector among these words."""
        kinds = words >> 12
        is_base, at = kinds == _BASE, np.flatnonzero(kinds != _BASE)
        widths = np.where(kinds[at] == _VECTOR_12, 12, 8)
        moved = np.append(0, np.cumsum(widths))
        bases, base_at = words[is_base], np.flatnonzero(is_base)
        origins = np.append(self._x, (bases & _PIXEL) - moved[base_at - np.arange(len(bases))])
        polarities = np.append(self._polarity, bases & _POLARITY)
        base = at - np.arange(len(at))
        self._x, self._polarity = min(int(origins[-1] + moved[-1]), 1 << 20), int(polarities[-1])
        return origins[base] + moved[:-1], polarities[base], words[at] & (1 << widths) - 1


def evt3_blocks(blocks: Iterator[np.ndarray]) -> Iterator[Columns]:
    """Decode consecutive blocks of uint16 words into events, with times in µs."""
    clock, vectors, rows = _Clock(), _Vectors(), np.array([_EXPOSURE_ROW << 12], np.uint16)
    for words in blocks:
        kinds = (words >> 12).astype(np.uint8)
        is_row, is_time = kinds <= _EXPOSURE_ROW, (kinds == _TIME_LOW) | (kinds == _TIME_HIGH)
        is_vector = (kinds == _VECTOR_12) | (kinds == _VECTOR_8)
        rows = np.append(rows[-1], words.compress(is_row))
        times_us = clock.times(words.compress(is_time))
        first_x, polarity, masks = vectors.decode(words.compress(is_vector | (kinds == _BASE)))

        # Each emitting word is repeated once for each of its events, as if all were singles.
        at = np.flatnonzero(is_vector | (kinds == _SINGLE))
        if len(masks):
            counts, n_set = np.ones(len(at), np.intp), _N_SET[masks]
            counts[is_vector.take(at)] = n_set
            at = np.repeat(at, counts)
        emitted = words.take(at)
        x, on = (emitted & _PIXEL).astype(np.int32), emitted & _POLARITY != 0
        if len(masks):
            slots = np.flatnonzero(emitted >= _VECTOR_12 << 12)
            vector = np.repeat(np.arange(len(masks)), n_set)
            table_at = (masks * 12 - (np.cumsum(n_set) - n_set))[vector] + np.arange(len(slots))
            x[slots], on[slots] = first_x[vector] + _NTH_SET[table_at], polarity[vector] != 0
        row = _latest(is_row, rows, at)
        block = {"x": x, "y": row & _PIXEL, "t": _latest(is_time, times_us, at), "p": on}
        if times_us[0] < 0 or rows.max() >> 12 != _ROW:
            block = take(block, (block["t"] >= 0) & (row >> 12 == _ROW))
        yield block
