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
    _require_precision(sample["t"], TIME_UNITS[unit])
    if fractional and _UNIX_S[0] < typical < _UNIX_S[1]:
        return unit
    x, y = (np.nan_to_num(sample[axis][finite]).clip(0, None).astype(np.float64) for axis in "xy")
    t_us = t * TIME_UNITS[unit]
    doubt = _too_slow(t_us, x, y, fractional) or _too_fast(t_us, x, y, complete, fractional)
    if _UNIX_S[0] < typical / 1e3 < _UNIX_S[1] and (
        fractional or np.median(np.diff(t, prepend=0)) < 10
    ):
        doubt = "they would be far from zero, and they have the size of Unix times in ms"
    if doubt:
        raise FormatError(
            f"its times state no unit. As {'seconds' if fractional else 'µs'}, {doubt}. Give "
            "their unit with --time-unit (s, ms, us or ns), or name their column t_s, t_ms or t_us"
        )
    return unit


def _too_slow(t_us: np.ndarray, x: np.ndarray, y: np.ndarray, fractional: bool) -> str | None:
    """Why these look like ns taken for µs, or ms taken for seconds, if they do."""
    if len(t_us) <= _FEW_EVENTS:
        return None
    ascending, lag = np.sort(t_us), len(t_us) // 50 + 1
    gap_s = np.median(ascending[lag:] - ascending[:-lag]) / lag / 1e6  # blind to a few long pauses
    length_s = gap_s * len(t_us)
    sparse = gap_s >= 0.5 and (fractional or length_s > 60)
    if not sparse and length_s > 60:
        on_ms_grid = np.abs(t_us - 1000 * np.rint(t_us / 1000)).max() < 0.5
        sparse = (on_ms_grid or 1 / gap_s < 2 * length_s) and _refire_share(t_us, x, y) < 0.01
    if not sparse:
        return None
    return (
        f"{len(t_us):,} events would take {np.ptp(t_us) / 1e6:,.0f} s, which is slow for a camera"
    )


def _too_fast(
    t_us: np.ndarray, x: np.ndarray, y: np.ndarray, complete: bool, fractional: bool
) -> str | None:
    """Why these look like whole ms or seconds taken for µs, if they do."""
    if fractional or len(t_us) < _MANY_EVENTS:
        return None
    span_us = np.ptp(t_us) + 1
    limit_hz = _MAX_SHORT_RATE_HZ if complete and span_us < 1e6 else _MAX_RATE_HZ
    max_per_us = max(1, (x.max() + 1) * (y.max() + 1) * limit_hz / 1e6)
    short, dense = complete and span_us < WINDOW_US, len(t_us) > max_per_us * span_us
    if short or dense or _refire_share(t_us, x, y, 4, 100) > 0.5:
        return f"{len(t_us):,} events would take only {span_us / 1e3:,.3g} ms"
    return None


def _refire_share(
    t_us: np.ndarray, x: np.ndarray, y: np.ndarray, least_us: int = 1, most_us: int = 30_000
) -> float:
    """The share of events that follow their pixel's previous one by a time within these bounds.

    In real scenes, most do so within 1 to 100 ms, whatever the overall rate.
    """
    pixel, t_us = (x * 2**16 + y)[:_REFIRE_EVENTS], t_us[:_REFIRE_EVENTS]
    order = np.argsort(pixel, kind="stable")
    gaps_us = np.diff(t_us[order])[np.diff(pixel[order]) == 0]
    return np.count_nonzero((gaps_us >= least_us) & (gaps_us <= most_us)) / len(t_us)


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
        if not step * unit_us > _MAX_ROUNDING_US:
            return
        if short != t.dtype:
            if len(t) < _MANY_EVENTS or (t[:_MANY_EVENTS] != t[:_MANY_EVENTS].astype(short)).any():
                return
            if (t != t.astype(short)).any():
                return
    if step <= 1 and unit_us < 1e6 and (t == np.rint(t)).all():
        return  # whole ms, which are held exactly
    raise FormatError(
        f"its times were stored as {short}, which at {largest:.6g} rounds them to steps of "
        f"{step:.3g}. Save them again from the original, as float64 or int64"
    )
