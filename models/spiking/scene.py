"""Measuring a scene, so that the encoding suits its speeds and sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.models.spiking.encoding import CELL, QUIET_BINS, STEP_US, Encoder, Encoding
from oddspike.models.spiking.slopes import slopes_us
from oddspike.recording import Recording, SensorSize

MAX_PIXELS = 23_000
"""The largest input that a network is given."""
MIN_TIME_BIN_US, MAX_TIME_BIN_US = 1_000, 250_000
_PIXELS_PER_BIN = 0.9, 1.3
_ROUNDS = 4
_MAX_EVENTS, _MIN_EXAMPLES = 1_000_000, 10
_MAX_BURST, _LONE_DENSITY = 4, 0.004
_WIDEST_PX, _MIN_SIDE_PX = 12, 64


def spread_over(recordings: Sequence[Recording]) -> Iterator[Recording]:
    """All recordings, in an order whose every beginning is a fair sample."""
    for i in np.argsort(np.arange(len(recordings)) * 0.618_034 % 1):
        yield recordings[i]


def require_activity(n_examples: int, source: str = "the training recordings") -> None:
    if n_examples < _MIN_EXAMPLES:
        raise OddspikeError(
            f"{source} show almost no moving edges, so there is nothing to learn. "
            "Record the scene while it is active, or use --model event-rate for a still one."
        )


def choose_encoding(normal: Sequence[Recording], sensor_size: SensorSize) -> Encoding:
    """The finest pixels that are allowed, and a time bin in which a usual edge crosses one."""
    encoding = Encoding(sensor_size[0], sensor_size[1], CELL, STEP_US)
    while encoding.shape[1] * encoding.shape[2] > MAX_PIXELS:
        encoding = replace(encoding, cell_px=encoding.cell_px + 1)
    sample: list[np.ndarray] = []
    for recording in spread_over(normal):
        sample.append(recording.events[:_MAX_EVENTS])
        if sum(map(len, sample)) > _MAX_EVENTS:
            break
    crossing_us = float(STEP_US)
    for _ in range(_ROUNDS):  # what counts as an onset depends on the time bin in turn
        encoding = _denoised(sample, encoding)
        times_us = _crossings_us(sample, encoding, QUIET_BINS - 1)
        if not times_us.any():
            break
        crossing_us = float(np.median(times_us[times_us > 0]))
        encoding = replace(encoding, time_bin_us=_time_bin_us(crossing_us))
    return _coarsened(sample, encoding, crossing_us)


def interlaced_if_slow(encoding: Encoding) -> Encoding:
    """Edges that move less than a pixel in a step meet too few neurons to be judged steadily.

    Faster ones gain little from interlacing, which doubles the network's work.
    """
    return replace(encoding, interlaced=encoding.time_bin_us > STEP_US)


def _time_bin_us(crossing_us: float) -> int:
    """More pixels to a time bin tell speeds apart better, but delay a slow scene's alarm."""
    fewest, most = _PIXELS_PER_BIN
    time_bin_us = np.clip(STEP_US, fewest * crossing_us, most * crossing_us)
    return int(np.clip(time_bin_us, MIN_TIME_BIN_US, MAX_TIME_BIN_US))


def _denoised(sample: Sequence[np.ndarray], encoding: Encoding) -> Encoding:
    """Ask for the shortest burst that leaves few onsets without a neighbour."""
    _, height, width = encoding.shape
    n_bins = sum(np.ptp(e["t"]) + 1 for e in sample if len(e)) / encoding.time_bin_us
    for burst in range(1, _MAX_BURST + 1):
        encoding = replace(encoding, burst=burst)
        n_lone = np.sum(_crossings_us(sample, encoding, 1) == 0)
        if n_lone <= _LONE_DENSITY * 2 * height * width * n_bins:
            break
    return encoding


def _coarsened(sample: Sequence[np.ndarray], encoding: Encoding, crossing_us: float) -> Encoding:
    """Bin further where objects are so wide that no ring would reach across them."""
    _, height, width = encoding.shape
    passing_us = np.concatenate([_passing_us(Encoder(encoding).onsets(e)) for e in sample])
    if not len(passing_us):
        return encoding
    # Up to half of the waits are for the next object, so the usual width lies below the median.
    width_px = np.quantile(passing_us, 0.4) / crossing_us
    factor = max(min(width_px / _WIDEST_PX, min(height, width) / _MIN_SIDE_PX), 1)
    time_bin_us = _time_bin_us(crossing_us * factor)
    return replace(encoding, cell_px=round(encoding.cell_px * factor), time_bin_us=time_bin_us)


def _passing_us(onsets: np.ndarray) -> np.ndarray:
    """The times from an onset to the next at its pixel, where that has the other polarity."""
    x, y, t_us, p = onsets[np.lexsort(onsets[:, :2].T)].T
    return np.diff(t_us)[(np.diff(x) == 0) & (np.diff(y) == 0) & (np.diff(p) != 0)]


def _crossings_us(sample: Sequence[np.ndarray], encoding: Encoding, reach_bins: int) -> np.ndarray:
    """For each onset, the time that its edge takes to cross a pixel, or 0 if it is alone."""
    _, height, width = encoding.shape
    reach_us = float(reach_bins * encoding.time_bin_us)
    slopes = [slopes_us(Encoder(encoding).onsets(e), height, width, reach_us) for e in sample]
    return np.hypot(*np.concatenate(slopes).T)
