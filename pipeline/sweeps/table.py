"""A sweep's combined table: a row for each model and its settings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, stdev
from typing import Any

Json = dict[str, Any]

_COLUMNS = {
    "auroc": ("metrics", "auroc"),
    "ap": ("metrics", "ap"),
    "eer": ("metrics", "eer"),
    "f1": ("metrics", "f1"),
    "ops_per_50ms": ("ops", "ops_per_50ms"),
    "host_ops_per_50ms": ("ops", "host_ops_per_50ms"),
    "train_cpu_s": ("training", "cpu_s"),
}


def table(cells: Sequence[Json]) -> list[Json]:
    """Means over seeds, then over scenarios. A row that lacks some cells is not ``complete``."""
    rows = []
    for variant, own in _grouped(cells, lambda cell: cell["variant"]).items():
        done = [cell for cell in own if cell["status"] == "done"]
        if not done:
            continue
        by_scenario = _grouped(done, lambda cell: cell["scenario"])
        row = {"variant": variant, "model": done[0]["model"], "spiking": done[0]["spiking"]}
        row |= _figures(done) | {"complete": len(done) == len(own)}
        rows.append(row | {"by_scenario": {name: _figures(c) for name, c in by_scenario.items()}})
    return rows


def _figures(cells: Sequence[Json]) -> Json:
    scenarios = _grouped(cells, lambda cell: cell["scenario"]).values()
    figures: Json = {
        column: _mean(_mean(cell[part][key] for cell in same) for same in scenarios)
        for column, (part, key) in _COLUMNS.items()
    }
    seeds = _grouped(cells, lambda cell: cell["seed"])
    # Only seeds that have met every scenario can be compared.
    whole = [same for same in seeds.values() if len(same) == len(scenarios)]
    means = [_mean(cell["metrics"]["auroc"] for cell in same) for same in whole]
    aurocs = [mean for mean in means if mean is not None]
    spread = stdev(aurocs) if len(aurocs) > 1 else None
    return figures | {"auroc_seed_sd": spread, "seeds": sorted(seeds)}


def _mean(values: Iterable[float | None]) -> float | None:
    """None if any is, since a mean over only some scenarios would pass for one over all."""
    given = list(values)
    known = [value for value in given if value is not None]
    return fmean(known) if len(known) == len(given) else None


def _grouped(cells: Iterable[Json], key: Callable[[Json], Any]) -> dict[Any, list[Json]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[key(cell)].append(cell)
    return groups
