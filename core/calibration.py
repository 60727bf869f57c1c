"""From scores to alarms."""

from collections import defaultdict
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
_MIN_EXPOSURE_WINDOWS = 200


@dataclass(frozen=True)
class Calibration:
    """An alarm starts above ``threshold``, and lasts while the score exceeds ``release``."""

    threshold: float
    release: float
    false_alarms_per_min: float
    normal_s: float
    """How much normal data the levels were set on."""

    def alarms(
        self, scores: np.ndarray, active: bool = False, spikes: np.ndarray | None = None
    ) -> np.ndarray:
        """Whether each window is in alarm, given whether the one before them was.

        Where a network has alarm neurons, their ``spikes`` start the alarms.
        """
        above = np.concatenate([[active], scores > self.threshold if spikes is None else spikes])
        decided = above | np.concatenate([[True], scores <= self.release])
        last_decided = np.maximum.accumulate(np.where(decided, np.arange(len(above)), 0))
        return above[last_decided][1:]


def require_rate(false_alarms_per_min: float) -> None:
    """Refuse a rate of false alarms for which no threshold can be set."""
    if not 0 < false_alarms_per_min <= 60:
        raise OddspikeError(
            f"--false-alarms-per-min must be above 0 and at most 60, not {false_alarms_per_min}."
        )


def calibrate(
    scores: Sequence[np.ndarray],
    false_alarms_per_min: float,
    busy: Sequence[bool] | None = None,
    tail_factor: float = 1.0,
) -> Calibration:
    """Set the levels from the scores of normal recordings that the model did not train on.

    Args:
        scores: For each recording, the score of each window.
        false_alarms_per_min: The rate to aim for.
        busy: Whether each recording is of a busy spell, if others are of the quiet in between.
            The two kinds are fitted apart, so that neither hides the other, and the higher
            threshold is taken.
        tail_factor: How much further the rare peaks reach than an exponential tail would.
    """
    require_rate(false_alarms_per_min)
    n_windows = sum(map(len, scores))
    if n_windows == 0:
        raise OddspikeError("there is no normal data to set the threshold on. Record for longer.")
    kinds = defaultdict(list)
    for clip, is_busy in zip(scores, busy or [True] * len(scores), strict=True):
        if len(clip):
            kinds[is_busy].append(clip)
    levels = []
    for clips in kinds.values():
        # A rare, brief spell is too little to extrapolate the whole rate from.
        exposure = max(sum(map(len, clips)), min(n_windows, _MIN_EXPOSURE_WINDOWS))
        allowed = false_alarms_per_min * exposure / WINDOWS_PER_MIN
        levels.append(_levels(clips, allowed, tail_factor))
    return Calibration(*max(levels), false_alarms_per_min, n_windows * WINDOW_US / 1e6)


def _levels(
    scores: Sequence[np.ndarray], allowed: float, tail_factor: float
) -> tuple[float, float]:
    """The threshold that data like these would pass ``allowed`` times, and the release level.

    Neighbouring windows rise and fall together, so the unit is the peak of each second. Where the
    data are too short to show the rate asked for, an exponential tail extends the highest peaks.
    Its scale is itself uncertain, and allowing for that gives the Pareto form that is used here.
    """
    block = int(np.clip(sum(map(len, scores)) // _MIN_BLOCKS, 1, _BLOCK_WINDOWS))
    peaks = np.sort(
        [clip[i : i + block].max() for clip in scores for i in range(0, len(clip), block)]
    )
    n_tail = min(max(round(_TAIL_SHARE * len(peaks)), 1), max(round(4 * allowed), _TAIL_PEAKS))
    base = peaks[max(len(peaks) - n_tail - 1, 0)]
    excess = peaks[peaks > base] - base  # peaks that tie with the base say nothing of the scale
    spread = float(excess.mean()) if len(excess) else 0.0
    if allowed < len(excess):
        spreads = tail_factor * n_tail * ((len(excess) / allowed) ** (1 / n_tail) - 1)
        threshold = float(base + spread * spreads)
    else:
        threshold = float(np.quantile(peaks, max(1 - allowed / len(peaks), 0)))
    return threshold, max(threshold - _RELEASE_SPREADS * spread, min(float(base), threshold))
