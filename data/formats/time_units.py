"""The unit of a table's times: inferring it, checking that a camera could give it, converting."""

import numpy as np

from oddspike.data.formats import TIME_UNITS
from oddspike.data.formats.source import Columns, FormatError
from oddspike.recording import WINDOW_US

_UNIX_S = 1.2e9, 4e9
"""Unix times from the first event cameras, in 2008, to the end of the century."""

_MAX_TIME_US = 2**62
_MAX_ROUNDING_US = WINDOW_US / 1000
_FEW_EVENTS, _MANY_EVENTS = 10, 200
_MAX_SHORT_RATE_HZ, _MAX_RATE_HZ = 20, 100
"""For each pixel, averaged over under a second and over longer."""

_LONG_S = 60
_SHORT_US = 4_000, 104_000
_REFIRE_EVENTS = 1 << 16


def inferred_unit(sample: Columns, complete: bool) -> str:
    """Seconds for times with fractions and µs for whole ones, unless no camera would give that.

    Args:
        sample: The table's first events, with times as stored.
        complete: Whether they are all of its events.

    Returns:
        A key of ``TIME_UNITS``.
    """
    finite = np.isfinite(sample["t"])
    t = sample["t"][finite].astype(np.float64)
    if not len(t):
        return "us"
    fractional, typical = bool((t != np.rint(t)).any()), np.median(t[:: len(t) // 1000 + 1])
    if typical > 1e14:
        return "ns" if typical > 1e17 else "us"
    unit = "s" if fractional else "us"
    if not fractional:
        _require_precision(sample["t"], 1)  # float32 makes Unix seconds whole
    elif _UNIX_S[0] < typical < _UNIX_S[1]:
        return unit
    x, y = (np.nan_to_num(sample[axis][finite]).clip(0, None).astype(np.float64) for axis in "xy")
    t_us = t * TIME_UNITS[unit]
    span = f"{np.ptp(t_us) / 1e6:,.3f} s"
    doubt = None
    if _UNIX_S[0] < typical / 1e3 < _UNIX_S[1] and (fractional or _usual_gap(t) < 10):
        doubt = "they would begin long after zero, at what looks like a Unix time in ms"
    elif _too_slow(t_us, x, y, fractional):
        doubt = f"{len(t):,} events would take {span}, which is too slow for a camera"
    elif not fractional and _too_fast(t_us, x, y, complete):
        doubt = f"{len(t):,} events would take only {span}"
    if doubt:
        raise FormatError(
            f"its times state no unit. As {'seconds' if fractional else 'µs'}, {doubt}. Give "
            "their unit with --time-unit (s, ms, us or ns), or name their column t_s, t_ms or t_us"
        )
    return unit


def _usual_gap(t: np.ndarray) -> float:
    """The mean step from event to event, disregarding a few long pauses and wild times."""
    ascending, lag = np.sort(t), len(t) // 50 + 1
    return float(np.median(ascending[lag:] - ascending[:-lag])) / lag if len(t) > 1 else np.inf


def _too_slow(t_us: np.ndarray, x: np.ndarray, y: np.ndarray, fractional: bool) -> bool:
    """Whether these look like ns taken for µs, or ms taken for seconds."""
    if len(t_us) <= _FEW_EVENTS or np.ptp(t_us) < 5e6:
        return False
    gap_s = _usual_gap(t_us) / 1e6
    length_s = gap_s * len(t_us)
    if gap_s >= 0.5 and (fractional or length_s > _LONG_S):
        return True
    gaps_us, n_first = _refire_gaps_us(t_us, x, y), min(len(t_us), _REFIRE_EVENTS)
    if length_s > _LONG_S and _n_within(gaps_us, 4_000, 10_000) < 0.003 * n_first:
        on_ms_grid = np.abs(t_us - 1000 * np.rint(t_us / 1000)).max() < 0.5
        if on_ms_grid:  # as a camera's whole µs are, when multiplied by 1,000
            return True
    if _n_within(gaps_us, *_SHORT_US) > 0.02 * n_first:
        return False
    if length_s > _LONG_S and 1 / gap_s < 2 * length_s:
        return True
    # Scenes and noise both give short gaps more densely than long ones. A pixel's refractory
    # period gives the opposite, and never lasts a tenth of a second.
    gaps_us = _refire_gaps_us(t_us, x, y, len(t_us))
    short_per_s, long_per_s = (
        _n_within(gaps_us, *_SHORT_US) / 0.1,
        _n_within(gaps_us, 1e6, 1.1e7) / 10,
    )
    return long_per_s > 200 and short_per_s < long_per_s / 4


def _too_fast(t_us: np.ndarray, x: np.ndarray, y: np.ndarray, complete: bool) -> bool:
    """Whether these look like whole ms or seconds taken for µs."""
    if len(t_us) < _MANY_EVENTS:
        return False
    span_us = np.ptp(t_us) + 1
    limit_hz = _MAX_SHORT_RATE_HZ if complete and span_us < 1e6 else _MAX_RATE_HZ
    max_per_us = max(1, (x.max() + 1) * (y.max() + 1) * limit_hz / 1e6)
    if (complete and span_us < WINDOW_US) or len(t_us) > max_per_us * span_us:
        return True
    return _n_within(_refire_gaps_us(t_us, x, y), 4, 100) > min(len(t_us), _REFIRE_EVENTS) / 2


def _refire_gaps_us(
    t_us: np.ndarray, x: np.ndarray, y: np.ndarray, count: int = _REFIRE_EVENTS
) -> np.ndarray:
    """The times between one pixel's events, among the first ``count``.

    In real scenes most are 1 to 100 ms, whatever the overall rate. A DVS128 also gives pairs up to
    3 µs apart, so counts of short gaps begin above that.
    """
    pixel = x[:count] * 2**16 + y[:count]
    order = np.argsort(pixel, kind="stable")
    return np.diff(t_us[order])[np.diff(pixel[order]) == 0]


def _n_within(values: np.ndarray, least: float, most: float) -> int:
    return int(np.count_nonzero((values >= least) & (values <= most)))


def in_microseconds(t: np.ndarray, unit: str) -> np.ndarray:
    """Stored times in a unit of ``TIME_UNITS``, as int64 µs.

    Whole and fractional parts are scaled apart, so that Unix times lose no precision.
    """
    unit_us = TIME_UNITS[unit]
    if len(t) and not max(-float(t.min()), float(t.max())) * max(unit_us, 1) < _MAX_TIME_US:
        raise FormatError("one of its times is not a number, or is absurdly large. Correct it")
    _require_precision(t, unit_us)
    whole = t.astype(np.int64, copy=False)
    if unit_us < 1:
        return (whole + 500) // 1000
    if t.dtype.kind == "f":
        return whole * int(unit_us) + np.rint((t - whole) * unit_us).astype(np.int64)
    return whole if unit_us == 1 else whole * int(unit_us)


def _require_precision(t: np.ndarray, unit_us: float) -> None:
    """Refuse times that a short float has rounded, even if they were widened afterwards."""
    if t.dtype.kind != "f" or not len(t):
        return
    short = t.dtype if t.dtype.itemsize < 8 else np.dtype(np.float32)
    largest = np.abs(t[-3:]).min()  # not the maximum: a lone wild time is dropped later
    with np.errstate(over="ignore", invalid="ignore"):
        step = float(np.spacing(largest.astype(short)))
        if not step * unit_us > _MAX_ROUNDING_US or (short != t.dtype and not _widened(t, step)):
            return
    if step <= 1 and unit_us < 1e6 and (t == np.rint(t)).all():
        return  # whole ms, which are held exactly
    raise FormatError(
        f"its times were stored as {short}, which at {largest:.6g} rounds them to steps of "
        f"{step:.3g}. Save them again from the original, as float64 or int64"
    )


def _widened(t: np.ndarray, step: float) -> bool:
    """Whether float64 times were once float32: all fit that type, and some are one step apart."""
    if len(t) < _MANY_EVENTS or (t != t.astype(np.float32)).any():
        return False
    gaps = np.diff(np.unique(t))
    return not len(gaps) or gaps.min() <= step
