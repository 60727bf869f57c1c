"""The benchmark's scoring: from each clip's scores and truth to the figures that are reported."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddspike.calibration import WINDOWS_PER_MIN
from oddspike.localisation import PixelTally
from oddspike.metrics import Ranking, decision_metrics, share
from oddspike.recording import WINDOW_US, Interval, Recording
from oddspike.scores import Scores

METRICS = {
    "auroc": Ranking.auroc,
    "ap": Ranking.average_precision,
    "eer": Ranking.eer,
    "f1": Ranking.best_f1,
    "accuracy": Ranking.best_accuracy,
}
N_RESAMPLES = 1000
SAME_ANOMALY_US = 500_000
"""Stretches of one kind that are closer than this are one anomaly, briefly out of view."""
_BOOTSTRAP_LEVELS = 128
_CURVE_GRID = np.linspace(0, 1, 101)


def covered_us(intervals: Iterable[Interval], n_windows: int) -> np.ndarray:
    """How much of each window lies in at least one of the intervals."""
    covered = np.zeros(n_windows, np.int64)
    for start_us, end_us in _merged(intervals, 0):
        windows = np.arange(max(start_us // WINDOW_US, 0), min(-(-end_us // WINDOW_US), n_windows))
        edge_us = windows * WINDOW_US
        covered[windows] += np.minimum(edge_us + WINDOW_US, end_us) - np.maximum(edge_us, start_us)
    return covered


def window_labels(intervals: Iterable[Interval], n_windows: int) -> np.ndarray:
    """Whether each window is anomalous for at least half of its 50 ms."""
    return 2 * covered_us(intervals, n_windows) >= WINDOW_US


@dataclass(frozen=True, eq=False)
class ScoredClip:
    """One recording's score and alarm for each window, beside its truth."""

    score: np.ndarray
    alarm: np.ndarray
    intervals: tuple[Interval, ...] = ()

    @property
    def kinds(self) -> list[str]:
        """The kinds of anomaly that touch the clip."""
        end_us = len(self.score) * WINDOW_US
        return sorted(
            {i.kind for i in self.intervals if max(i.start_us, 0) < min(i.end_us, end_us)}
        )

    def labels(self, kind: str | None = None) -> np.ndarray:
        """Whether each window is anomalous, in one kind or in any."""
        chosen = (i for i in self.intervals if kind in (None, i.kind))
        return window_labels(chosen, len(self.score))

    def quiet(self) -> np.ndarray:
        """The windows that no anomaly touches."""
        return covered_us(self.intervals, len(self.score)) == 0

    def false_alarms(self) -> np.ndarray:
        """The windows in which an alarm begins although no anomaly touches them."""
        return (np.diff(self.alarm.astype(np.int8), prepend=0) > 0) & self.quiet()

    def false_alarm_spans(self) -> list[slice]:
        """The windows of each false alarm, until it ends or an anomaly begins."""
        starts = np.flatnonzero(self.false_alarms())
        ends = np.flatnonzero(np.append(~(self.alarm & self.quiet()), True))
        return list(map(slice, starts.tolist(), ends[np.searchsorted(ends, starts)].tolist()))

    def anomalies(self, kind: str) -> list[tuple[int, slice]]:
        """The onset in µs of each anomaly of a kind, and the windows that it touches."""
        found = []
        of_kind = (i for i in self.intervals if i.kind == kind)
        for start_us, end_us in _merged(of_kind, SAME_ANOMALY_US):
            start_us, end_us = max(start_us, 0), min(end_us, len(self.score) * WINDOW_US)
            if start_us < end_us:
                found.append((start_us, slice(start_us // WINDOW_US, -(-end_us // WINDOW_US))))
        return found

    def delays_us(self, kind: str) -> list[int | None]:
        """From each anomaly's onset to the end of its first window in alarm; None for a miss."""
        return [
            (span.start + int(self.alarm[span].argmax()) + 1) * WINDOW_US - onset_us
            if self.alarm[span].any()
            else None
            for onset_us, span in self.anomalies(kind)
        ]


class Evaluation:
    """Gathers scored recordings one at a time, keeping neither their events nor their maps."""

    def __init__(self) -> None:
        self.clips: list[ScoredClip] = []
        self._pixels: dict[str | None, PixelTally] = defaultdict(PixelTally)

    def add(self, recording: Recording, scores: Scores) -> None:
        """Count a whole recording. One without truth is all normal."""
        truth = recording.truth
        clip = ScoredClip(scores.score, scores.alarm, truth.intervals if truth else ())
        self.clips.append(clip)
        if truth is not None and truth.anomalous is not None and len(clip.kinds) <= 1:
            kind = clip.kinds[0] if clip.kinds else None
            self._pixels[kind].add(recording, truth.anomalous, scores)

    def summary(self) -> dict[str, Any]:
        """Every figure, as JSON: those of ``summarise``, and ``localisation_auroc``."""
        result = summarise(self.clips)
        for kind, row in result["by_kind"].items():
            row["localisation_auroc"] = self._pixels[kind].auroc(self._pixels[None])
        result["localisation_auroc"] = _mean(result["by_kind"].values(), "localisation_auroc")
        if result["localisation_auroc"] is None:
            result["undefined"]["localisation_auroc"] = "No event is labelled as anomalous."
        return result


def summarise(clips: Sequence[ScoredClip]) -> dict[str, Any]:
    """Ranking metrics by kind, their means and 95% intervals, and how the alarms did, as JSON.

    A kind's pool is its own clips and the normal clips, less the windows that only another kind
    makes anomalous. A figure that the data cannot give is None, and ``undefined`` says why.
    """
    kinds = [clip.kinds for clip in clips]
    weights = _resampling_weights(kinds)
    by_kind: dict[str, dict[str, Any]] = {}
    draws, undefined = [], {}
    for kind in sorted({kind for found in kinds for kind in found}):
        members = [i for i, found in enumerate(kinds) if kind in found or not found]
        pooled = [clips[i] for i in members]
        labels, scores, owner = _pool(pooled, kind)
        by_kind[kind] = dict.fromkeys([*METRICS, "ci95", "curves"])
        row = by_kind[kind]
        row["clips"] = sum(kind in found for found in kinds)
        row["anomalous_windows"], row["windows"] = int(labels.sum()), len(labels)
        row |= _catches([delay for clip in pooled for delay in clip.delays_us(kind)])
        if labels.all() or not labels.any():
            undefined[f"by_kind.{kind}"] = (
                "There is no normal window to compare it with."
                if labels.any()
                else "It never fills half of a 50 ms window."
            )
            continue
        ranking = Ranking.of(labels, scores)
        row |= {name: float(metric(ranking)) for name, metric in METRICS.items()}
        row["curves"] = _curves(ranking)
        if row["clips"] > 1:
            draws.append(_resampled(labels, scores, owner, weights[:, members]))
            row["ci95"] = _intervals(draws[-1])
    ranked = [row for row in by_kind.values() if row["auroc"] is not None]
    if not ranked:
        undefined["auroc"] = "Ranking needs both anomalous and normal windows in the test data."
    complete = bool(ranked) and len(draws) == len(ranked)
    if not complete:
        undefined["ci95"] = "An interval needs at least two clips of every kind."
    return {name: _mean(ranked, name) for name in METRICS} | {
        "ci95": _intervals(np.ma.mean(np.ma.stack(draws), axis=0)) if complete else None,
        "alarms": _alarms(clips),
        "by_kind": by_kind,
        "clips": len(clips),
        "normal_clips": kinds.count([]),
        "windows": sum(len(clip.score) for clip in clips),
        "undefined": undefined,
    }


def _merged(intervals: Iterable[Interval], gap_us: int) -> list[list[int]]:
    spans: list[list[int]] = []
    for start_us, end_us in sorted((i.start_us, i.end_us) for i in intervals):
        if spans and start_us <= spans[-1][1] + gap_us:
            spans[-1][1] = max(spans[-1][1], end_us)
        elif start_us < end_us:
            spans.append([start_us, end_us])
    return spans


def _mean(rows: Iterable[dict[str, Any]], key: str) -> float | None:
    values = [row[key] for row in rows if row[key] is not None]
    return share(sum(values), len(values))


def _pool(clips: Sequence[ScoredClip], kind: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labels and scores of a kind's windows, and the clip that each comes from."""
    labels = np.concatenate([clip.labels(kind) for clip in clips])
    keep = labels | ~np.concatenate([clip.labels() for clip in clips])
    owner = np.repeat(np.arange(len(clips)), [len(clip.score) for clip in clips])
    return labels[keep], np.concatenate([clip.score for clip in clips])[keep], owner[keep]


def _resampling_weights(kinds: Sequence[list[str]]) -> np.ndarray:
    """How often each resample draws each clip.

    Each kind keeps its number of clips. Where clips mix kinds, only the number of normal ones is
    kept: a clip that is alone in its mix would otherwise be in every resample.
    """
    mixed = any(len(found) > 1 for found in kinds)
    strata = defaultdict(list)
    for i, found in enumerate(kinds):
        strata[bool(found) if mixed else tuple(found)].append(i)
    rng = np.random.default_rng(0)
    weights = np.zeros((N_RESAMPLES, len(kinds)))
    for _, members in sorted(strata.items()):
        n = len(members)
        weights[:, members] = rng.multinomial(n, np.full(n, 1 / n), N_RESAMPLES)
    return weights


def _resampled(
    labels: np.ndarray, scores: np.ndarray, owner: np.ndarray, weights: np.ndarray
) -> np.ma.MaskedArray:
    """Each metric of each resample, masked where a resample lacks a class.

    Scores are grouped at quantiles of either class, so the cost does not grow with clip length.
    """
    at = np.linspace(0, 1, _BOOTSTRAP_LEVELS)
    edges = np.unique(
        [np.quantile(-scores[side], at, method="lower") for side in (labels, ~labels)]
    )
    level = np.searchsorted(edges, -scores) + np.searchsorted(edges, -scores, "right")
    counts = np.zeros((2, weights.shape[1], 2 * len(edges)))
    np.add.at(counts, (labels.astype(int), owner, level), 1)
    negatives, positives = weights @ counts
    valid = positives.any(1) & negatives.any(1)
    ranking = Ranking(positives[valid], negatives[valid])
    draws = np.ma.array(np.zeros((len(METRICS), len(weights))), mask=True)
    draws[:, valid] = [metric(ranking) for metric in METRICS.values()]
    return draws


def _intervals(draws: np.ma.MaskedArray) -> dict[str, list[float]]:
    return {
        name: np.quantile(values.compressed(), [0.025, 0.975]).tolist()
        for name, values in zip(METRICS, draws, strict=True)
    }


def _curves(ranking: Ranking) -> dict[str, list[float]]:
    """Both curves at 0, 0.01, … 1 of their x axis, so that kinds can be averaged."""
    precision, recall = ranking.precision_recall_curve()
    reached = np.maximum(np.searchsorted(recall, _CURVE_GRID), 1)
    return {
        "tpr_by_fpr": np.interp(_CURVE_GRID, *ranking.roc_curve()).round(4).tolist(),
        "precision_by_recall": precision[reached].round(4).tolist(),
    }


def _alarms(clips: Sequence[ScoredClip]) -> dict[str, Any]:
    """What the calibrated alarm does while nothing is wrong, and its score window by window."""
    columns = [(c.labels(), c.alarm, c.quiet(), c.false_alarms()) for c in clips]
    labels, alarm, quiet, false = np.concatenate([np.zeros((4, 0), bool), *columns], axis=1)
    return {
        "false_alarms": int(false.sum()),
        "normal_s": int(quiet.sum()) * WINDOW_US / 1e6,
        "false_alarms_per_min": share(false.sum() * WINDOWS_PER_MIN, quiet.sum()),
        "normal_time_in_alarm": share((alarm & quiet).sum(), quiet.sum()),
        **_catches([delay for c in clips for kind in c.kinds for delay in c.delays_us(kind)]),
        **decision_metrics(labels, alarm),
    }


def _catches(delays: Sequence[int | None]) -> dict[str, Any]:
    caught = [delay for delay in delays if delay is not None]
    return {
        "anomalies": len(delays),
        "caught": len(caught),
        "share_caught": share(len(caught), len(delays)),
        "median_delay_ms": float(np.median(caught)) / 1e3 if caught else None,
    }
