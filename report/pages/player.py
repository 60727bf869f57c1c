"""Stretches of test clips, which the page plays and the reader can scrub."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddspike.evaluation import ScoredClip
from oddspike.recording import WINDOW_US
from oddspike.report.animations.pictures import alarm_level, event_codes, glow, paint
from oddspike.store import SampleFrames


@dataclass(frozen=True)
class Player:
    title: str
    caption: str
    strip_png: bytes
    """All frames, one under the other."""
    size: tuple[int, int]
    frames: list[dict[str, float]]
    """Each frame's time, score, alarm and truth, and the score's height from 0 to 100."""
    threshold_height: float
    poster: int
    """The frame that is shown at rest and in print."""

    @classmethod
    def of(
        cls,
        title: str,
        caption: str,
        sample: SampleFrames,
        clip: ScoredClip,
        threshold: float,
        false_alarm: bool = False,
    ) -> "Player":
        """A player of a ``sample`` of ``clip``. With ``false_alarm``, it rests on that alarm."""
        windows = sample.first_window + np.arange(len(sample.counts))
        score, truth = clip.score[windows], clip.labels()[windows]
        codes = np.array([event_codes(counts, sample.cell_px) for counts in sample.counts])
        cells_per_dot = sample.cell_px / sample.map_cell_px
        heat = np.array([glow(values, cells_per_dot, codes.shape[1:]) for values in sample.maps])
        heat *= alarm_level(clip.score, threshold)[windows, None, None]
        strip = io.BytesIO()
        paint(np.vstack(list(codes)), np.vstack(list(heat))).save(strip, "PNG")
        levels = np.append(score, threshold)
        heights = np.interp(levels, (levels.min(), levels.max()), (14, 92)).round(1)
        columns = {
            "t_s": windows * WINDOW_US / 1e6,
            "score": score,
            "alarm": clip.alarm[windows],
            "truth": truth,
            "height": heights,
        }
        frames = [{key: float(v[i]) for key, v in columns.items()} for i in range(len(windows))]
        poster = _poster(clip, windows, false_alarm)
        _, rows, cols = codes.shape
        return cls(title, caption, strip.getvalue(), (cols, rows), frames, heights[-1], poster)


def _poster(clip: ScoredClip, windows: np.ndarray, false_alarm: bool) -> int:
    """The peak of the alarm in question, the middle of a missed anomaly, or else the peak."""
    notable = clip.labels()
    if false_alarm:
        notable[:] = False
        for span in clip.false_alarm_spans():
            notable[span] = True
    frames = np.flatnonzero(notable[windows])
    if not len(frames):
        return int(clip.score[windows].argmax())
    if not clip.alarm[windows[frames]].any():
        return int(frames[len(frames) // 2])
    return int(frames[clip.score[windows[frames]].argmax()])


@dataclass(frozen=True)
class Players:
    """A row of players."""

    title: str
    players: Sequence[Player]
