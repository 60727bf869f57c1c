"""Plots of objects that are in memory, for scripts and notebooks."""

from collections.abc import Mapping

import numpy as np

from oddspike.evaluation import ScoredClip
from oddspike.recording import Recording
from oddspike.report.plots import timelines
from oddspike.report.plots.canvas import Plot
from oddspike.scores import Scores
from oddspike.spikes import Spikes


def plot_scores(recording: Recording, scores: Scores, threshold: float) -> Plot:
    """A recording's score and alarms against time, over its truth.

    ``scores`` are those of ``recording``, and ``threshold`` is the score that starts an alarm.
    """
    clip = ScoredClip(
        scores.score, scores.alarm, recording.truth.intervals if recording.truth else ()
    )
    return Plot("scores", "Scores", timelines.score_timelines({recording.name: clip}, threshold))


def plot_spikes(layers: Mapping[str, Spikes], step_us: int) -> Plot:
    """A raster of named ``layers``, as an engine gives them, whose steps last ``step_us`` µs."""
    dots = {
        name: (np.repeat(np.arange(spikes.n_steps), np.diff(spikes.offsets)), spikes.index)
        for name, spikes in layers.items()
    }
    return Plot("raster", "Spike raster", timelines.raster(dots, step_us))
