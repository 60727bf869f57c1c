"""Whether a detector's map points at the anomalous pixels, among those that have events."""

from itertools import pairwise

import numpy as np

from oddspike.metrics import Ranking
from oddspike.recording import WINDOW_US, Recording
from oddspike.scores import Scores

_LEVEL_BITS = 21
_BATCH_WINDOWS = 64


class PixelTally:
    """Counts normal and anomalous pixels by their map value, in constant memory.

    A pixel counts once in each window in which it has events, and is anomalous if any of them is.
    Map values that agree in their first 13 significant bits are ties.
    """

    def __init__(self) -> None:
        self._counts = np.zeros((2, 1 << _LEVEL_BITS), np.int64)

    def add(self, recording: Recording, anomalous: np.ndarray, scores: Scores) -> None:
        """Count a recording's pixels, given the truth of each event."""
        width, height, _ = recording.sensor_size
        _, rows, cols = scores.maps.shape
        edges = np.append(np.arange(0, len(scores), _BATCH_WINDOWS), len(scores))
        cuts = np.searchsorted(recording.events["t"], recording.start_us + edges * WINDOW_US)
        for start, stop in pairwise(cuts):
            events = recording.events[start:stop]
            window = (events["t"] - recording.start_us) // WINDOW_US
            pixel = (window * height + events["y"]) * width + events["x"]
            keys = np.sort(2 * pixel + anomalous[start:stop])
            last_of_pixel = keys[np.diff(keys >> 1, append=-1) != 0]
            window, y, x = np.unravel_index(last_of_pixel >> 1, (len(scores), height, width))
            row = np.minimum(y // scores.map_cell_px, rows - 1)
            col = np.minimum(x // scores.map_cell_px, cols - 1)
            level = _falling_level(scores.maps[window, row, col])
            np.add.at(self._counts.ravel(), (last_of_pixel & 1) << _LEVEL_BITS | level, 1)

    def auroc(self, others: "PixelTally") -> float | None:
        """The AUROC of these pixels pooled with others, if any of these is anomalous."""
        levels = np.flatnonzero(self._counts.any(0) | others._counts.any(0))
        own = self._counts[:, levels]
        negatives, positives = own + others._counts[:, levels]
        if not own[1].any() or not negatives.any():
            return None
        return float(Ranking(positives, negatives).auroc())


def _falling_level(values: np.ndarray) -> np.ndarray:
    """The leading bits of each float, rearranged so that they fall as it rises."""
    bits = (values.astype(np.float32) + np.float32(0)).view(np.uint32)  # adding 0 turns −0 into 0
    return np.where(bits >> 31, bits, bits ^ 0x7FFFFFFF) >> (32 - _LEVEL_BITS)
