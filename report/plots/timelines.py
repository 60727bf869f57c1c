"""Plots against time: scores beside the truth, and spikes."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from oddspike.evaluation import ScoredClip
from oddspike.recording import WINDOW_US
from oddspike.report.animations.pictures import ALARM
from oddspike.report.plots.canvas import FAINT, GREY, INK, canvas, label, legend, name_rows

WINDOW_S = WINDOW_US / 1e6
RASTER_ROWS = 80
_MAX_POINTS = 600
_TRUTH_TINT = "#ffd0e6"


def score_timelines(clips: Mapping[str, ScoredClip], threshold: float) -> Figure:
    """Each named clip's score, with the truth behind it and the alarms under it, on one scale."""
    with canvas(max(0.5 + 0.85 * len(clips), 2)) as figure:
        grid = figure.subplots(len(clips), squeeze=False, sharey=True)[:, 0]
        for axes, (name, clip) in zip(grid, clips.items(), strict=True):
            _draw_clip(axes, clip, threshold)
            axes.set_title(label(name, 56), pad=3, size=9)
        if len({len(clip.score) for clip in clips.values()}) == 1:
            for axes in grid[:-1]:
                axes.set_xticks([])
        grid[-1].set_xlabel("Seconds")
        keys = {
            "score": Line2D([], [], color=INK, linewidth=1),
            "threshold": Line2D([], [], color=GREY, linewidth=0.8, linestyle="--"),
            "anomaly": Patch(color=_TRUTH_TINT),
            "alarm": Patch(color=ALARM),
        }
        if not any(clip.intervals for clip in clips.values()):
            del keys["anomaly"]
        legend(figure, list(keys.values()), list(keys))
    return figure


def every_clip(groups: Mapping[str, Sequence[ScoredClip]]) -> Figure:
    """One thin row for each clip, in named groups, showing its truth and its alarms."""
    n_windows = max(len(clip.score) for clips in groups.values() for clip in clips)
    n_rows = sum(max(len(clips), 3) for clips in groups.values())
    with canvas(0.6 + min(max(0.055 * n_rows, 0.35 * len(groups)), 6.5)) as figure:
        axes, top, middles = figure.subplots(), 0.0, []
        for clips in groups.values():
            height = max(len(clips), 3)
            states = _peaks(np.array([_states(clip, n_windows) for clip in clips]))
            colours = np.array(
                [(255, 255, 255), (241, 244, 248), (255, 208, 230), (255, 157, 28), (178, 20, 98)],
                np.uint8,
            )
            extent = (0, n_windows * WINDOW_S, top + height, top)
            axes.imshow(colours[states], extent=extent, aspect="auto", interpolation="none")
            middles.append(top + height / 2)
            top += height + max(0.012 * n_rows, 0.4)
        name_rows(axes, list(groups))
        axes.set_yticks(middles, [label(name, 16) for name in groups])
        axes.set(ylim=(top, 0), xlabel="Seconds")
        axes.grid(False)
        keys = {"anomaly, in alarm": 4, "anomaly, no alarm": 2, "alarm, no anomaly": 3, "normal": 1}
        if not any(clip.intervals for clips in groups.values() for clip in clips):
            keys = {"alarm": 3, "no alarm": 1}
        legend(figure, [Patch(color=colours[i] / 255) for i in keys.values()], list(keys))
    return figure


def raster(layers: Mapping[str, tuple[np.ndarray, np.ndarray]], step_us: int) -> Figure:
    """A row for some of the neurons that fired, from each layer's steps and neuron indices."""
    n_steps = 1 + max(step.max(initial=0) for step, _ in layers.values())
    dash_pt = float(np.clip(220 / n_steps, 1, 8))
    with canvas(0.5 + 0.75 * len(layers)) as figure:
        grid = figure.subplots(len(layers), squeeze=False, sharex=True)[:, 0]
        for axes, (name, (step, index)) in zip(grid, layers.items(), strict=True):
            fired = np.unique(index)
            shown = fired[:: -(-len(fired) // RASTER_ROWS) or 1]
            kept = np.isin(index, shown)
            t_ms, row = (step[kept] + 0.5) * step_us / 1e3, np.searchsorted(shown, index[kept])
            axes.plot(t_ms, row, "_", ms=dash_pt, mew=0.9, c="#1666c5", rasterized=True)
            axes.set_title(label(name, 56), pad=3, size=9)
            axes.set(yticks=[], xlim=(0, n_steps * step_us / 1e3))
            axes.invert_yaxis()
            axes.spines["left"].set_color(FAINT)
        grid[-1].set_xlabel("Milliseconds")
    return figure


def _draw_clip(axes: Axes, clip: ScoredClip, threshold: float) -> None:
    end_s = len(clip.score) * WINDOW_S
    score, alarm, labels = (_peaks(v) for v in (clip.score, clip.alarm, clip.labels()))
    edges, full_height = np.linspace(0, end_s, len(score) + 1), axes.get_xaxis_transform()
    for heights, colour in ((1.0 * labels, _TRUTH_TINT), (0.09 * alarm, ALARM)):
        axes.fill_between(
            edges, np.append(heights, 0), step="post", color=colour, lw=0, transform=full_height
        )
    axes.stairs(score, edges, baseline=None, color=INK, linewidth=1)
    axes.axhline(threshold, color=GREY, linewidth=0.8, linestyle="--")
    axes.set(xlim=(0, end_s), ymargin=0.16)
    axes.locator_params(axis="y", nbins=3)


def _states(clip: ScoredClip, n_windows: int) -> np.ndarray:
    """0 past the clip's end, 1 normal, 2 anomalous, 3 in alarm, 4 both."""
    return np.pad(1 + clip.labels() + 2 * clip.alarm, (0, n_windows - len(clip.score)))


def _peaks(values: np.ndarray) -> np.ndarray:
    """At most as many values as can be seen, each the highest of those that it stands for."""
    n = values.shape[-1]
    starts = np.linspace(0, n, min(n, _MAX_POINTS), endpoint=False).astype(int)
    return np.maximum.reduceat(values, starts, axis=-1)
