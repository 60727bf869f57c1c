"""From scores to alarms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.recording import WINDOW_US

WINDOWS_PER_MIN = 60_000_000 / WINDOW_US
_BLOCK_WINDOWS = 20
_MIN_BLOCKS = 16
_TAIL_SHARE, _TAIL_PEAKS = 0.6, 14
_RELEASE_SPREADS = 2.5


@dataclass(frozen=True)
class Calibration:
    """An alarm starts above ``threshold``, and lasts while the score exceeds ``release``."""

    threshold: float
    release: float
    false_alarms_per_min: float
    normal_s: float
    """How much normal data the levels were set on."""

    def alarms(self, scores: np.ndarray, active: bool = False) -> np.ndarray:
        """Whether each window is in alarm, given whether the one before them was."""
        above = np.concatenate([[active], scores > self.threshold])
        decided = above | np.concatenate([[True], scores <= self.release])
        last_decided = np.maximum.accumulate(np.where(decided, np.arange(len(above)), 0))
        return above[last_decided][1:]


def calibrate(scores: Sequence[np.ndarray], false_alarms_per_min: float) -> Calibration:
    """Set the levels from the scores of normal recordings that the model did not train on.

    Neighbouring windows rise and fall together, so the unit is the peak of each second. Where the
    data are too short to show the rate asked for, an exponential tail extends the highest peaks.
    Its scale is itself uncertain, and allowing for that gives the Pareto form that is used here.
    """
    if not 0 < false_alarms_per_min <= 60:
        raise OddspikeError(
            f"the false-alarm rate must be above 0 and at most 60 a minute, "
            f"not {false_alarms_per_min}."
        )
    n_windows = sum(len(clip) for clip in scores)
    if n_windows == 0:
        raise OddspikeError("there is no normal data to set the threshold on. Record for longer.")
    block = int(np.clip(n_windows // _MIN_BLOCKS, 1, _BLOCK_WINDOWS))
    peaks = np.sort(
        [clip[i : i + block].max() for clip in scores for i in range(0, len(clip), block)]
    )
    allowed = false_alarms_per_min * n_windows / WINDOWS_PER_MIN
    n_tail = min(max(round(_TAIL_SHARE * len(peaks)), 1), max(round(4 * allowed), _TAIL_PEAKS))
    base = peaks[max(len(peaks) - n_tail - 1, 0)]
    spread = float(np.mean(peaks[-n_tail:] - base))
    if allowed < n_tail:
        threshold = float(base + spread * n_tail * ((n_tail / allowed) ** (1 / n_tail) - 1))
    else:
        threshold = float(np.quantile(peaks, max(1 - allowed / len(peaks), 0)))
    release = max(threshold - _RELEASE_SPREADS * spread, min(float(base), threshold))
    return Calibration(threshold, release, false_alarms_per_min, n_windows * WINDOW_US / 1e6)
