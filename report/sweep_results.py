"""A sweep's cells, averaged over seeds and then over scenarios."""

from collections import defaultdict
from functools import reduce
from statistics import fmean
from typing import Any

import numpy as np

from oddspike.report.pages.tables import Ranged
from oddspike.report.run_folder import Json


class Sweep:
    """The finished cells by variant (a model with its settings) and scenario, the best first."""

    def __init__(self, results: Json) -> None:
        self.unfinished = [cell for cell in results["cells"] if cell["status"] != "done"]
        done = [cell for cell in results["cells"] if cell["status"] == "done"]
        self.scenarios: list[str] = list(dict.fromkeys(cell["scenario"] for cell in done))
        self.cells: dict[tuple[str, str], list[Json]] = defaultdict(list)
        for cell in done:
            self.cells[cell["variant"], cell["scenario"]].append(cell)
        self.spiking = {cell["variant"]: cell["spiking"] for cell in done}
        self.supervised = {c["variant"] for c in done if c["model"].endswith("-supervised")}
        """These learn from labels, so they show what the data allow and do not compete."""
        self.variants = sorted(self.spiking, key=lambda v: -(self.mean(v, "metrics", "auroc") or 0))
        self.seed_sd = {row["variant"]: row["auroc_seed_sd"] for row in results["table"]}

    def mean(self, variant: str, *keys: str, scenario: str | None = None) -> float | None:
        """The mean of the figure under ``keys`` in each cell, for one scenario or for all.

        It is None if any of those scenarios lacks the figure: a mean over fewer would mislead.
        """
        by_scenario = self._values(variant, keys, scenario)
        return fmean(map(fmean, by_scenario)) if all(by_scenario) else None

    def ranking(self, variant: str, key: str, scenario: str | None = None) -> Ranged | float | None:
        """A ranking metric, with a 95% interval for the choice of test clips.

        Seeds share their test clips, so their intervals are averaged. Scenarios do not, so the
        margins of theirs add in quadrature.
        """
        value = self.mean(variant, "metrics", key, scenario=scenario)
        intervals = self._values(variant, ("metrics", "ci95", key), scenario)
        if value is None or not all(intervals):
            return value
        centres = [[fmean(v)] for v in self._values(variant, ("metrics", key), scenario)]
        margins = np.array([np.mean(ends, 0) for ends in intervals]) - centres
        below, above = np.linalg.norm(margins, axis=0).tolist()
        return Ranged(value, value - below / len(margins), value + above / len(margins))

    def n_seeds(self, variant: str) -> int:
        """The fewest seeds with which the variant finished any scenario that it finished."""
        return min(filter(None, (len(self.cells[variant, s]) for s in self.scenarios)))

    def kinds(self, scenario: str) -> list[str]:
        found = (self._values(v, ("metrics", "by_kind"), scenario)[0] for v in self.variants)
        return sorted({kind for cells in found for by_kind in cells for kind in by_kind})

    def _values(self, variant: str, keys: tuple[str, ...], scenario: str | None) -> list[list]:
        def look_up(cell: Any) -> Any:
            return reduce(lambda found, key: (found or {}).get(key), keys, cell)

        return [
            [value for value in map(look_up, self.cells[variant, name]) if value is not None]
            for name in ([scenario] if scenario else self.scenarios)
        ]
