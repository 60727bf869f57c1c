"""Vector quantisation of feature vectors."""

import warnings
from dataclasses import dataclass

import numpy as np

_WHITENING = 0.35  # 0.5 would be full whitening, which gives noise too much weight


@dataclass(frozen=True)
class Codebook:
    """k-means centres of the leading principal components.

    Attributes:
        mean: the mean sample, (features,).
        projection: partly whitens a centred sample, (features, dimensions).
        centres: in the projected space, (centres, dimensions).
    """

    mean: np.ndarray
    projection: np.ndarray
    centres: np.ndarray

    @classmethod
    def fit(
        cls, samples: np.ndarray, n_dimensions: int, n_centres: int, rng: np.random.Generator
    ) -> "Codebook":
        """Find the components and the centres.

        Args:
            samples: (samples, features), at least ten.
            n_dimensions: how many principal components to keep.
            n_centres: the most centres. There are at least ten samples for each.
            rng: chooses the first centres.
        """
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
        """For ``samples`` (n, features): the nearest centre's index and log distance, each (n,)."""
        points = (samples - self.mean) @ self.projection
        closeness = points @ self.centres.T
        closeness -= np.einsum("ij,ij->i", self.centres, self.centres) / 2
        centre = closeness.argmax(1)
        return centre, np.log(np.linalg.norm(points - self.centres[centre], axis=1) + 1e-3)

    @property
    def products(self) -> int:
        """The multiply-accumulates of matching one sample."""
        return self.projection.size + self.centres.size + self.centres.shape[1]
