"""A sweep's trials, averaged over seeds and then over scenarios."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from statistics import fmean, stdev
from typing import Any

import numpy as np

from oddspike.results import FinishedTrial, MeanFigures, TrialOutcome, VariantRow

_COLUMNS = {
    **{key: ("metrics", key) for key in ("auroc", "ap", "eer", "f1")},
    **{key: ("ops", key) for key in ("ops_per_50ms", "host_ops_per_50ms")},
    "train_cpu_s": ("training", "cpu_s"),
}
_SUPERVISED_IN_0_1 = "snn-supervised"
"""Release 0.1.0 stored no ``supervised`` key, and had this one such model."""


class SweepSummary:
    """The finished ``trials``, by variant (a model with its settings) and scenario.

    Wherever a method takes ``keys``, they lead to a figure in a trial, as in ``"metrics", "ap"``.
    """

    def __init__(self, trials: Sequence[TrialOutcome]) -> None:
        self.unfinished = [trial for trial in trials if trial["status"] != "done"]
        self._done = done = [trial for trial in trials if trial["status"] == "done"]
        self.scenarios = list(dict.fromkeys(trial["scenario"] for trial in done))
        self.trials: dict[tuple[str, str], list[FinishedTrial]] = defaultdict(list)
        for trial in done:
            self.trials[trial["variant"], trial["scenario"]].append(trial)
        self.spiking = {trial["variant"]: trial["spiking"] for trial in done}
        self.supervised = {
            t["variant"] for t in done if t.get("supervised", t["model"] == _SUPERVISED_IN_0_1)
        }
        """These learn from labels, so they are shown as an upper bound and never called best."""
        self.variants = sorted(self.spiking, key=lambda v: -(self.mean(v, "metrics", "auroc") or 0))
        """The most accurate first."""

    def mean(self, variant: str, *keys: str, scenario: str | None = None) -> float | None:
        """A figure's mean on one scenario, or on all; None if any of them lacks the figure."""
        return _mean(self._groups(variant, scenario), keys)

    def interval(self, variant: str, metric: str, scenario: str | None = None) -> list[float]:
        """The ends of a mean ranking metric's 95% interval for the choice of test clips, if known.

        Seeds share their test clips, so their intervals are averaged. Scenarios do not, so their
        margins add in quadrature.
        """
        groups = self._groups(variant, scenario)
        value = _mean(groups, ("metrics", metric))
        intervals = [_values(trials, ("metrics", "ci95", metric)) for trials in groups]
        if value is None or not all(intervals):
            return []
        centres = [[_mean([trials], ("metrics", metric))] for trials in groups]
        margins = np.array([np.mean(ends, 0) for ends in intervals]) - np.array(centres)
        below, above = np.linalg.norm(margins, axis=0).tolist()
        return [value - below / len(margins), value + above / len(margins)]

    def n_seeds(self, variant: str) -> int:
        """The fewest seeds that a variant has on any scenario for which it has a result."""
        return min(filter(None, map(len, self._groups(variant))))

    def kinds(self, scenario: str) -> list[str]:
        """The kinds of anomaly in a scenario's test clips."""
        trials = (trial for trial in self._done if trial["scenario"] == scenario)
        return sorted({kind for found in _values(trials, ("metrics", "by_kind")) for kind in found})

    def table(self) -> list[VariantRow]:
        """A row for each variant, with means over the scenarios for which it has a result."""
        rows: list[Any] = []
        for variant, spiking in self.spiking.items():
            groups = list(filter(None, self._groups(variant)))
            rows.append(
                {"variant": variant, "model": groups[0][0]["model"], "spiking": spiking}
                | dict(_figures(groups))
                | {
                    "complete": all(trial["variant"] != variant for trial in self.unfinished),
                    "by_scenario": {same[0]["scenario"]: _figures([same]) for same in groups},
                }
            )
        return rows

    def _groups(self, variant: str, scenario: str | None = None) -> list[list[FinishedTrial]]:
        return [self.trials[variant, name] for name in ([scenario] if scenario else self.scenarios)]


def _figures(groups: list[list[FinishedTrial]]) -> MeanFigures:
    """``groups`` holds the trials of each scenario. The spread is over seeds that are in all."""
    figures: Any = {column: _mean(groups, keys) for column, keys in _COLUMNS.items()}
    seeds = sorted({trial["seed"] for trials in groups for trial in trials})
    by_seed = ([[t for t in trials if t["seed"] == seed] for trials in groups] for seed in seeds)
    aurocs = [mean for own in by_seed if (mean := _mean(own, _COLUMNS["auroc"])) is not None]
    return figures | {"auroc_seed_sd": stdev(aurocs) if len(aurocs) > 1 else None, "seeds": seeds}


def _mean(groups: list[list[FinishedTrial]], keys: Sequence[str]) -> float | None:
    values = [_values(trials, keys) for trials in groups]
    return fmean(map(fmean, values)) if all(values) else None


def _values(trials: Iterable[Any], keys: Sequence[str]) -> list[Any]:
    found = (reduce(lambda part, key: (part or {}).get(key), keys, trial) for trial in trials)
    return [value for value in found if value is not None]
