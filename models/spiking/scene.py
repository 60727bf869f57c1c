"""Measuring a scene, so that the encoding suits its speeds and sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.models.spiking.encoding import CELL, QUIET_BEATS, Encoder, Encoding
from oddspike.models.spiking.slopes import slopes_us
from oddspike.recording import Recording, SensorSize

MAX_PIXELS = 23_000
"""The largest input whose network fits one Loihi 2 chip."""
MIN_BEAT_US, MAX_BEAT_US = 1_000, 250_000
_PIXELS_PER_BEAT = 1.3
_FIRST_BEAT_US, _ROUNDS = 25_000, 4
_MAX_EVENTS, _MIN_EXAMPLES = 1_000_000, 10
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
    """The finest pixels that fit the chip, and a beat in which the usual edge moves one or two."""
    encoding = Encoding(sensor_size[0], sensor_size[1], CELL, _FIRST_BEAT_US)
    while encoding.shape[1] * encoding.shape[2] > MAX_PIXELS:
        encoding = replace(encoding, cell_px=encoding.cell_px + 1)
    sample: list[np.ndarray] = []
    for recording in spread_over(normal):
        sample.append(recording.events[:_MAX_EVENTS])
        if sum(map(len, sample)) > _MAX_EVENTS:
            break
    for _ in range(_ROUNDS):  # what counts as an onset depends on the beat in turn
        beat_us = _PIXELS_PER_BEAT * _crossing_us(sample, encoding)
        encoding = replace(encoding, beat_us=int(np.clip(beat_us, MIN_BEAT_US, MAX_BEAT_US)))
    return _coarsened(sample, encoding)


def _coarsened(sample: Sequence[np.ndarray], encoding: Encoding) -> Encoding:
    """Bin further where objects are so wide that no ring would reach across them."""
    _, height, width = encoding.shape
    passing_us = np.concatenate([_passing_us(Encoder(encoding).onsets(e)) for e in sample])
    if not len(passing_us):
        return encoding
    # Half of the waits are for the next object, so the usual width is the lower quartile.
    width_px = np.quantile(passing_us, 0.25) / encoding.beat_us * _PIXELS_PER_BEAT
    factor = max(min(width_px / _WIDEST_PX, min(height, width) / _MIN_SIDE_PX), 1)
    beat_us = min(int(encoding.beat_us * factor), MAX_BEAT_US)
    return replace(encoding, cell_px=round(encoding.cell_px * factor), beat_us=beat_us)


def _passing_us(onsets: np.ndarray) -> np.ndarray:
    """The times from an onset to the next at its pixel, where that has the other polarity."""
    x, y, t_us, p = onsets[np.lexsort(onsets[:, :2].T)].T
    return np.diff(t_us)[(np.diff(x) == 0) & (np.diff(y) == 0) & (np.diff(p) != 0)]


def _crossing_us(sample: Sequence[np.ndarray], encoding: Encoding) -> float:
    """The median time that an edge takes to cross a pixel."""
    _, height, width = encoding.shape
    reach_us = (QUIET_BEATS - 1.0) * encoding.beat_us
    slopes = [slopes_us(Encoder(encoding).onsets(e), height, width, reach_us) for e in sample]
    times_us = np.hypot(*np.concatenate(slopes).T)
    return float(np.median(times_us[times_us > 0])) if times_us.any() else _FIRST_BEAT_US
