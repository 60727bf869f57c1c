"""What normal patches look like, and where each look belongs."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from oddspike.models.training.codebook import Codebook

_PRIOR_PATCHES = 5
_BLURS_CELLS = (0.7, 1.5, 3.0, 100.0)
_RAREST = 0.003
_USUAL_SHARE = 0.95


@dataclass(frozen=True)
class MemoryBank(Codebook):
    """Scores a patch by its distance from the nearest centre, against that centre's usual one."""

    usual: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, codebook: Codebook, samples: np.ndarray) -> "MemoryBank":
        centre, distance = codebook.nearest(samples)
        n = len(codebook.centres)
        total = np.bincount(centre, distance, n) + _PRIOR_PATCHES * distance.mean()
        usual = total / (np.bincount(centre, minlength=n) + _PRIOR_PATCHES)
        spread = max(np.std(distance - usual[centre]), 1e-3)
        return cls(**vars(codebook), usual=usual, spread=np.array(spread))

    def novelty(self, samples: np.ndarray) -> np.ndarray:
        """In standard deviations."""
        centre, distance = self.nearest(samples)
        return (distance - self.usual[centre]) / self.spread


@dataclass(frozen=True)
class PositionPrior(Codebook):
    """Scores a patch by how seldom its centre is seen at its position."""

    rarity: np.ndarray
    """For each centre, row and column."""

    @classmethod
    def of(
        cls, codebook: Codebook, samples: np.ndarray, cells: np.ndarray, shape: tuple[int, int]
    ) -> "PositionPrior":
        """Samples come in time order, so that the two halves hold different objects.

        Each half is judged by the other. That chooses the blur along each axis, and shows how
        rare normal patches seem, so that a scene in which position means little gets a flat atlas.
        """
        from scipy.ndimage import gaussian_filter

        half = np.arange(len(samples)) * 2 // len(samples)
        index = (codebook.nearest(samples)[0], *cells.T)
        counts = np.zeros((2, len(codebook.centres), *shape))
        np.add.at(counts, (half, *index), 1)
        crossed = (1 - half, *index)

        def likelihood(blurred: np.ndarray) -> float:
            floored = np.exp(-_rarity(blurred))
            return np.log(floored / floored.sum((2, 3), keepdims=True))[crossed].mean()

        blurs = product(_BLURS_CELLS, repeat=2)
        best = max((gaussian_filter(counts, (0, 0, *blur)) for blur in blurs), key=likelihood)
        seen = _rarity(best)[crossed]
        excess = _rarity(best.sum(0)) - np.quantile(seen, _USUAL_SHARE)
        return cls(**vars(codebook), rarity=np.maximum(excess, 0).astype(np.float32))

    def novelty(self, samples: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """In nats, beyond what most normal patches reach."""
        return self.rarity[self.nearest(samples)[0], cells[:, 0], cells[:, 1]]


def _rarity(counts: np.ndarray) -> np.ndarray:
    return -np.log(counts / (counts.max((-2, -1), keepdims=True) + 1e-9) + _RAREST)
