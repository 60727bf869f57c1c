"""What a run keeps so that its report can show clips and spikes without the data or the models."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from oddspike.data import downscale, to_frames
from oddspike.detector import Detector
from oddspike.evaluation import ScoredClip
from oddspike.model import SpikingModel
from oddspike.network import INPUT
from oddspike.recording import WINDOW_US, Recording, Truth
from oddspike.results import Sample
from oddspike.spikes import Spikes
from oddspike.windowing import cleaned

SAMPLE_WINDOWS = 80
N_SAMPLES = {"caught": 4, "missed": 2, "false alarm": 2, "highest score": 4}
MAX_SIDE_CELLS = 260
RASTER_WINDOWS = 20
MAX_RASTER_SPIKES = 20_000
_LEAD_IN_WINDOWS = 200
"""Scoring starts this long before a sample, so that a model's memory has filled."""


def choose_samples(clips: Sequence[ScoredClip], labelled: bool) -> list[Sample]:
    """The clearest catches, and the worst misses and false alarms; else the highest scores."""
    found: dict[str, list[tuple[float, int, int]]] = {"caught": [], "missed": [], "false alarm": []}
    highest = []
    for i, clip in enumerate(clips):
        anomalous = clip.labels()
        if anomalous.any():
            why = "caught" if clip.alarm[anomalous].any() else "missed"
            found[why].append((*_peak(clip, anomalous), i))
        for span in clip.false_alarm_spans() if labelled else ():
            found["false alarm"].append((*_peak(clip, span), i))
        if len(clip.score):
            highest.append((*_peak(clip, slice(None)), i))
    samples: dict[int, Sample] = {}
    for why, peaks in (found if any(found.values()) else {"highest score": highest}).items():
        kinds_shown: list[list[str]] = []
        for _, window, i in sorted(peaks, reverse=why != "missed"):
            repeats = clips[i].kinds and clips[i].kinds in kinds_shown
            if i not in samples and not repeats and len(kinds_shown) < N_SAMPLES[why]:
                kinds_shown.append(clips[i].kinds)
                length = min(SAMPLE_WINDOWS, len(clips[i].score))
                first = min(max(window - length // 2, 0), len(clips[i].score) - length)
                samples[i] = Sample(first_window=first, n_windows=length, clip=i, why=why)
    return list(samples.values())


def sample_arrays(
    recording: Recording, sample: Sample, detectors: Mapping[str, Detector]
) -> dict[str, Any]:
    """The event counts of a ``sample`` of ``recording``, and each named detector's maps of it."""
    first, n_windows = sample["first_window"], sample["n_windows"]
    arrays = _counts(stretch(recording, first, n_windows))
    lead_in = min(first, _LEAD_IN_WINDOWS)
    scored = stretch(recording, first - lead_in, lead_in + n_windows)
    limit = np.finfo(np.float16).max
    for name, detector in detectors.items():
        maps = detector.score(scored).maps[lead_in:]
        arrays[f"maps_{name}"] = maps.clip(-limit, limit).astype(np.float16)
        arrays[f"cell_px_{name}"] = detector.model.map_cell_px
    return arrays


def spike_arrays(recording: Recording, first_window: int, detector: Detector) -> dict[str, Any]:
    """A second of every layer's spikes from ``first_window`` on, thinned for a plot."""
    model = detector.model
    if not isinstance(model, SpikingModel):
        return {}
    shown = stretch(recording, first_window, RASTER_WINDOWS)
    inputs = model.encode(cleaned(shown, detector.hot_pixels))
    network = replace(model.network, outputs=tuple(layer.name for layer in model.network.layers))
    with closing(detector.backend.engine(network)) as engine:
        layers = {INPUT: inputs} | engine.run(inputs)
    arrays: dict[str, Any] = {"layers": list(layers), "step_us": model.step_us}
    for name, spikes in layers.items():
        arrays[f"step_{name}"], arrays[f"index_{name}"] = _thinned(spikes)
        arrays[f"shape_{name}"] = spikes.shape
    return arrays


def stretch(recording: Recording, first_window: int, n_windows: int) -> Recording:
    """Some windows of a recording, with the per-event truth of which are anomalous."""
    start_us = recording.start_us + first_window * WINDOW_US
    end_us = min(start_us + n_windows * WINDOW_US, recording.end_us)
    span = slice(*np.searchsorted(recording.events["t"], [start_us, end_us]))
    anomalous = recording.truth.anomalous if recording.truth else None
    truth = None if anomalous is None else Truth(anomalous=anomalous[span])
    return Recording(recording.events[span], recording.sensor_size, start_us, end_us, truth)


def _peak(clip: ScoredClip, among: np.ndarray | slice) -> tuple[float, int]:
    window = int(np.arange(len(clip.score))[among][clip.score[among].argmax()])
    return float(clip.score[window]), window


def _counts(recording: Recording) -> dict[str, Any]:
    """Channels for darker and brighter events, and for anomalous ones if they are known."""
    width, height, _ = recording.sensor_size
    cell_px = -(-max(width, height) // MAX_SIDE_CELLS)
    size = -(-width // cell_px), -(-height // cell_px)
    events = downscale(recording.events, cell_px)
    span = WINDOW_US, recording.start_us, recording.end_us
    counts = to_frames(events, size, *span)
    if recording.truth and recording.truth.anomalous is not None:
        anomalous = to_frames(events[recording.truth.anomalous], size, *span)
        counts = np.concatenate([counts, anomalous.sum(axis=1, keepdims=True)], axis=1)
    return {"counts": counts.clip(0, 255).astype(np.uint8), "counts_cell_px": cell_px}


def _thinned(spikes: Spikes) -> tuple[np.ndarray, np.ndarray]:
    """The steps and indices of all spikes of a random set of neurons."""
    step = np.repeat(np.arange(spikes.n_steps, dtype=np.int32), np.diff(spikes.offsets))
    neurons, counts = np.unique(spikes.index, return_counts=True)
    order = np.random.default_rng(0).permutation(len(neurons))
    kept = np.isin(spikes.index, neurons[order][np.cumsum(counts[order]) <= MAX_RASTER_SPIKES])
    return step[kept], spikes.index[kept]
