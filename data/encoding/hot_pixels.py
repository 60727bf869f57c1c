"""Finding pixels that fire by themselves.

Light falls on several pixels at once, so real activity always has neighbours that are about as
busy. A hot or stuck pixel has none.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.jit import kernel
from oddspike.recording import Recording

MIN_RATE_HZ = 5.0
_MIN_EVENTS = 20
_RATIO, _SIGMAS = 4.0, 5.0
_MIN_EXCESS = 1.25
_LONE_US = 5_000
_SPELL_US, _MIN_SHARE_OF_SPELLS = 500_000, 0.9
_FITFUL_RATE_HZ = 100.0
_REACH_PX = 2


@kernel
def _count(events: np.ndarray, start_us: int, counts: np.ndarray) -> bool:
    """Each pixel's events, those that no neighbour's just precede, and its spells with any."""
    total, lone, spells = counts[0], counts[1], counts[2]
    height, width = total.shape
    last_us = np.full((height + 2, width + 2), -(2**62), np.int64)
    for i in range(len(events)):
        x, y, t_us = events[i]["x"], events[i]["y"], events[i]["t"]
        if not (0 <= x < width and 0 <= y < height):
            return False
        above = max(last_us[y, x], last_us[y, x + 1], last_us[y, x + 2])
        below = max(last_us[y + 2, x], last_us[y + 2, x + 1], last_us[y + 2, x + 2])
        beside = max(last_us[y + 1, x], last_us[y + 1, x + 2])
        total[y, x] += 1
        lone[y, x] += max(above, below, beside) < t_us - _LONE_US
        spells[y, x] += last_us[y + 1, x + 1] < t_us - (t_us - start_us) % _SPELL_US
        last_us[y + 1, x + 1] = t_us
    return True


def _peer(counts: np.ndarray) -> np.ndarray:
    """The second-highest count around each pixel: a hot pair stands out, a line's end does not."""
    height, width = counts.shape
    padded = np.pad(counts, _REACH_PX)
    first, second = np.zeros_like(counts), np.zeros_like(counts)
    for row, col in np.ndindex(2 * _REACH_PX + 1, 2 * _REACH_PX + 1):
        if (row, col) != (_REACH_PX, _REACH_PX):
            shifted = padded[row : row + height, col : col + width]
            second = np.maximum(second, np.minimum(first, shifted))
            first = np.maximum(first, shifted)
    return second


def _stands_out(counts: np.ndarray, least: float) -> np.ndarray:
    peer = _peer(counts)
    return (counts >= least) & (counts > _RATIO * peer + _SIGMAS * np.sqrt(peer))


def hot_pixel_mask(recordings: Iterable[Recording], sensor_size: Sequence[int]) -> np.ndarray:
    """Booleans of the sensor's height and width, true for hot and stuck pixels.

    Such a pixel fires several times as often as those around it, which in a busy scene shows only
    among the events that no neighbour accompanies. It also fires all the time, at ``MIN_RATE_HZ``
    or more, or else very fast; a pixel that is merely sensitive rests when the scene does.
    """
    width, height = sensor_size[:2]
    total, lone, spells = counts = np.zeros((3, height, width), np.int64)
    duration_us = 0
    for recording in recordings:
        duration_us += recording.duration_us
        if not _count(recording.events, recording.start_us, counts):
            raise OddspikeError(f"{recording.name} has events outside a {width}×{height} sensor.")
    least = max(MIN_RATE_HZ * duration_us / 1e6, _MIN_EVENTS)
    busiest = total > _MIN_EXCESS * _peer(total)
    odd = _stands_out(total, least) | (_stands_out(lone, least) & busiest)
    steady = spells >= _MIN_SHARE_OF_SPELLS * (duration_us // _SPELL_US)
    return odd & (steady | (total >= _FITFUL_RATE_HZ * duration_us / 1e6))
