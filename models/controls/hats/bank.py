"""What normal patches look like, and where each look belongs."""

import warnings
from dataclasses import dataclass
from itertools import product

import numpy as np

_WHITENING = 0.35  # 0.5 would be full whitening, which gives noise too much weight
_PRIOR_PATCHES = 5
_BLURS_CELLS = (0.7, 1.5, 3.0, 100.0)
_RAREST = 0.003
_USUAL_SHARE = 0.95


@dataclass(frozen=True)
class Codebook:
    """k-means centres of the leading principal components."""

    mean: np.ndarray
    projection: np.ndarray
    centres: np.ndarray

    @classmethod
    def fit(
        cls, samples: np.ndarray, n_dimensions: int, n_centres: int, rng: np.random.Generator
    ) -> "Codebook":
        from scipy.cluster.vq import kmeans2

        mean = samples.mean(0)
        centred = samples - mean
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(float) / len(samples))
        scales = np.maximum(variances, 1e-6 * variances[-1] + 1e-12) ** -_WHITENING
        projection = np.ascontiguousarray((axes * scales)[:, -n_dimensions:], np.float32)
        points = centred @ projection
        first = rng.choice(points, min(n_centres, len(points) // 10), replace=False)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "One of the clusters is empty")
            return cls(mean, projection, kmeans2(points, first, 6, minit="matrix")[0])

    def nearest(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's centre, and the log of its distance from it."""
        points = (samples - self.mean) @ self.projection
        closeness = points @ self.centres.T
        closeness -= np.einsum("ij,ij->i", self.centres, self.centres) / 2
        centre = closeness.argmax(1)
        return centre, np.log(np.linalg.norm(points - self.centres[centre], axis=1) + 1e-3)

    @property
    def products(self) -> int:
        """The multiply-accumulates of matching one sample."""
        return self.projection.size + self.centres.size + self.centres.shape[1]


@dataclass(frozen=True)
class Bank(Codebook):
    """Scores a patch by its distance from the nearest centre, against that centre's usual one."""

    usual: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, codebook: Codebook, samples: np.ndarray) -> "Bank":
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
class Atlas(Codebook):
    """Scores a patch by how seldom its centre is seen at its place."""

    rarity: np.ndarray
    """For each centre, row and column."""

    @classmethod
    def of(
        cls, codebook: Codebook, samples: np.ndarray, cells: np.ndarray, shape: tuple[int, int]
    ) -> "Atlas":
        """Samples come in time order, so that the two halves hold different objects.

        Each half is judged by the other. That chooses the blur along each axis, and shows how
        rare normal patches seem, so that a scene in which place means little gets a flat atlas.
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
