"""Running a detector over recordings: how well it does, what it spends and how long it takes."""

import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddspike.data.streaming.feed import Feed, naming, require_camera_rate
from oddspike.data.streaming.normal_data import NormalData
from oddspike.data.streaming.synthetic import KINDS, synthetic_anomalies
from oddspike.detector import Detector
from oddspike.evaluation import Evaluation, ScoredClip
from oddspike.ops import OpCounts
from oddspike.progress import progress
from oddspike.recording import WINDOW_US, Recording
from oddspike.scores import Scores

LATENCY_WINDOWS = 200
_WARM_UP_WINDOWS = 3
_CHUNK_EVENTS = 1 << 20


@dataclass(frozen=True)
class Assessment:
    """What came of scoring some recordings."""

    clips: list[ScoredClip]
    metrics: dict[str, Any]
    ops: OpCounts
    timing: dict[str, float]
    """Of scoring alone, on this host."""


def assess(detector: Detector, recordings: Sequence[Recording]) -> Assessment:
    """Score each recording from rest, holding one in memory at a time."""
    evaluation, ops = Evaluation(), OpCounts()
    cpu_s = wall_s = 0.0
    for recording in progress(recordings, f"scoring with {detector.name}", unit="clip"):
        started_cpu_s, started_s = time.process_time(), time.perf_counter()
        with naming(recording.name):
            scores, counts = _measure(detector, recording)
        cpu_s += time.process_time() - started_cpu_s
        wall_s += time.perf_counter() - started_s
        evaluation.add(recording, scores)
        ops += counts
    timing = {
        "cpu_ms_per_50ms": 1e3 * cpu_s / max(ops.n_windows, 1),
        "realtime_factor": ops.n_windows * WINDOW_US / 1e6 / max(wall_s, 1e-9),
    }
    return Assessment(evaluation.clips, evaluation.summary(), ops, timing)


def _measure(detector: Detector, recording: Recording) -> tuple[Scores, OpCounts]:
    """Maps outweigh the events of a long recording, so they go unless there is truth for them."""
    require_camera_rate(recording.name, len(recording.events), recording.duration_us)
    if recording.truth and recording.truth.anomalous is not None:
        return detector.measure(recording)
    detector.require_sensor(recording.sensor_size, recording.name)
    starts = range(0, len(recording.events), _CHUNK_EVENTS)
    chunks = (recording.events[start : start + _CHUNK_EVENTS] for start in starts)
    with detector.stream(recording.start_us) as stream:
        parts = stream.follow(chunks, recording.end_us, live=False)
        bare = [replace(part, maps=np.empty((len(part), 0, 0))) for part in parts]
        return Scores.join(bare), stream.ops()


def synthetic_catches(detector: Detector, normal: NormalData) -> dict[str, Any]:
    """How many synthetic anomalies, made from the busy part of normal data, raise an alarm.

    Returns:
        The numbers of ``anomalies`` and of those ``caught``, in all and ``by_kind``.
    """
    by_kind = {kind: {"anomalies": 0, "caught": 0} for kind in KINDS}
    for kind, clip, onset in synthetic_anomalies(normal.busy_recordings):
        by_kind[kind]["anomalies"] += 1
        by_kind[kind]["caught"] += bool(detector.score(clip).alarm[onset:].any())
    totals = {key: sum(row[key] for row in by_kind.values()) for key in ("anomalies", "caught")}
    return totals | {"by_kind": by_kind}


def score_feed(detector: Detector, feed: Feed) -> Generator[Scores, None, None]:
    """Score a file a few windows at a time, on the file's clock and in the model's pixels."""
    with naming(feed.path), detector.stream(feed.start_us) as stream:
        yield from stream.follow(feed.chunks(), feed.stated_end_us, live=False)


def live_latency(detector: Detector, recordings: Sequence[Recording]) -> dict[str, float | None]:
    """The time from a window's end to its score, when events come 50 ms at a time."""
    took_s: list[float] = []
    for recording in recordings:
        n_windows = min(recording.n_windows, LATENCY_WINDOWS + _WARM_UP_WINDOWS - len(took_s))
        ends_us = recording.start_us + WINDOW_US * np.arange(1, n_windows + 1)
        chunks = np.split(recording.events, np.searchsorted(recording.events["t"], ends_us))
        with detector.stream(recording.start_us) as stream:
            for chunk, end_us in zip(chunks, ends_us.tolist(), strict=False):
                started_s = time.perf_counter()
                stream.push(chunk, end_us)
                took_s.append(time.perf_counter() - started_s)
        if len(took_s) >= LATENCY_WINDOWS + _WARM_UP_WINDOWS:
            break
    warm_ms = 1e3 * np.array(took_s[_WARM_UP_WINDOWS:])
    median, p99 = np.percentile(warm_ms, [50, 99]).tolist() if len(warm_ms) else (None, None)
    return {"latency_median_ms": median, "latency_p99_ms": p99}
