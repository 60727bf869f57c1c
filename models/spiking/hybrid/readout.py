"""The hybrid detector's read-out, which compares each patch with learned prototypes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddspike.models.spiking.hybrid.activity_drop import shortfall
from oddspike.models.spiking.hybrid.linear import affine, best, nearest_prototype
from oddspike.models.spiking.hybrid.patches import Patches, describe, patch_ops, to_cells
from oddspike.models.spiking.model import Readout
from oddspike.ops import LayerOps


@dataclass(frozen=True, eq=False)
class PrototypeReadout(Readout):
    """Two linear projections of a patch, each followed by a search for the nearest prototype.

    The nearest prototype ``c`` is the one with the greatest closeness ``x · c − |c|² / 2``, so a
    set of prototypes is stored as an affine map.
    """

    contrast: np.ndarray
    """Projects a patch to where normal and distorted activity differ most."""
    positions: np.ndarray
    """What each row and column of the map adds to that projection."""
    prototypes: np.ndarray
    """Normal prototypes there, and then as many anomalous ones."""
    whitening: np.ndarray
    """Projects a patch to where normal activity varies most."""
    bank: np.ndarray
    """Normal prototypes there."""
    novelty: np.ndarray
    """For each of the bank's prototypes, the slope and offset from distance to log-odds."""
    activity_levels: np.ndarray
    """The levels of ``activity_drop.shortfall``."""
    activity_map: np.ndarray
    """How active each cell usually is, with 1 for the most."""

    def __call__(self, counts: np.ndarray, memory: Any) -> tuple[np.ndarray, Any, LayerOps]:
        patches = describe(counts)
        log_odds = self._log_odds(patches) + self._novelty(patches)
        evidence = to_cells(patches.weights * np.logaddexp(0, log_odds), patches.positions, counts)
        missing, memory = shortfall(counts, self.activity_levels, memory)
        evidence += missing[:, None, None] * self.activity_map
        matrices = self.contrast, self.prototypes, self.whitening, self.bank
        # Each output of a matrix is then compared, squared or added to once more.
        others = 2 * sum(matrix.shape[1] for matrix in matrices) + 12
        ops = LayerOps(
            "read-out",
            on_host=True,
            accumulates=patch_ops(counts, patches) + len(log_odds) * others + 3 * evidence.size,
            multiply_accumulates=len(log_odds) * sum(matrix[:-1].size for matrix in matrices),
        )
        return evidence, memory, ops

    def _log_odds(self, patches: Patches) -> np.ndarray:
        _, row, col = patches.positions
        point = affine(patches.features, self.contrast) + self.positions[row, col]
        closeness = affine(point, self.prototypes)
        n = closeness.shape[1] // 2
        return best(closeness, n, 2 * n)[1] - best(closeness, 0, n)[1]

    def _novelty(self, patches: Patches) -> np.ndarray:
        nearest, distance = nearest_prototype(affine(patches.features, self.whitening), self.bank)
        slope, offset = self.novelty[nearest].T
        return np.maximum(slope * distance + offset, 0)
