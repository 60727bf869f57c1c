"""Learning the prototypes of the hybrid detector's read-out."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from oddspike.model import FitOptions
from oddspike.models.spiking.hybrid.linear import affine, as_affine, nearest_prototype
from oddspike.models.spiking.hybrid.patches import Patches
from oddspike.models.training.codebook import Codebook
from oddspike.models.training.loop import Objective, seeded, train

_HALF_BATCH = 256
_NORMAL_WEIGHT = 3.0
"""A false alarm in any one patch is a false alarm of the window, so it costs more than a miss."""
_POSITION_WAVES = 8
_POSITION_COST = 0.07
"""A price on the position term, so that it vanishes in scenes where position says little."""
_BANK_SAMPLES, _PRIOR_PATCHES = 40_000, 5


class _Contrast(nn.Module):
    """The log-odds that a patch is distorted: how much closer it is to anomalous prototypes."""

    def __init__(self, n_features: int, cells: tuple[int, int], dimensions: int, n: int) -> None:
        super().__init__()
        self.contrast, self.prototypes = (
            nn.Linear(n_features, dimensions),
            nn.Linear(dimensions, 2 * n),
        )
        row, col = (torch.arange(side).add(0.5) / side for side in cells)
        position = torch.cartesian_prod(row, col).unflatten(0, cells)
        waves = torch.cos(torch.pi * position[..., None] * torch.arange(1, _POSITION_WAVES + 1))
        self.waves = nn.Buffer(waves.flatten(2))
        self.position = nn.Parameter(torch.zeros(2 * _POSITION_WAVES, dimensions))

    def forward(self, features: Tensor, row: Tensor, col: Tensor) -> Tensor:
        point = self.contrast(features) + self.waves[row, col] @ self.position
        normal, anomalous = self.prototypes(point).unflatten(1, (2, -1)).logsumexp(2).T
        return anomalous - normal

    def loss(self, *batch: Tensor) -> Tensor:
        normal, anomalous = self(*batch).chunk(2)
        errors = _NORMAL_WEIGHT * functional.softplus(normal) + functional.softplus(-anomalous)
        position_size = (self.waves @ self.position).square().sum(-1).mean().add(1e-4).sqrt()
        return errors.mean() + _POSITION_COST * position_size


def learn_contrast(
    normal: Patches,
    anomalous: Sequence[Patches],
    cells: tuple[int, int],
    dimensions: int,
    n_prototypes: int,
    steps: int,
    options: FitOptions,
) -> dict[str, np.ndarray]:
    """The ``contrast``, ``positions`` and ``prototypes``. The anomalous sets weigh alike."""
    sets = [normal, *anomalous]
    sample = np.vstack([features[:: 1 + len(features) // 50_000] for features, _, _ in sets])
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    whiten = (axes / np.sqrt(variances + 0.02 * variances.mean() + 1e-9)).astype(np.float32)
    mean = sample.mean(axis=0, dtype=float).astype(np.float32)
    sizes = [_HALF_BATCH] + [_HALF_BATCH // len(anomalous)] * len(anomalous)

    def draw(rng: np.random.Generator) -> list[Tensor]:
        picks = [
            (s, rng.integers(len(s.features), size=n)) for s, n in zip(sets, sizes, strict=True)
        ]
        features = (np.vstack([s.features[i] for s, i in picks]) - mean) @ whiten
        row, col = np.hstack([s.positions[1:, i] for s, i in picks]).astype(np.int64)
        return [torch.from_numpy(column) for column in (features, row, col)]

    with seeded(options.seed):
        module = _Contrast(len(mean), cells, dimensions, n_prototypes)
    objective = Objective(module.parameters(), module.loss, learning_rate=1e-2)
    train(module, [objective], draw, steps=steps, options=options, label="patterns")
    learned = {name: value.numpy() for name, value in module.state_dict().items()}
    contrast = whiten @ learned["contrast.weight"].T
    shift = np.log(_NORMAL_WEIGHT) * (np.arange(2 * n_prototypes) >= n_prototypes)
    return {
        "contrast": as_affine(contrast, learned["contrast.bias"] - mean @ contrast),
        "positions": learned["waves"] @ learned["position"],
        "prototypes": as_affine(learned["prototypes.weight"].T, learned["prototypes.bias"] + shift),
    }


def learn_bank(
    normal: Patches, dimensions: int, n_prototypes: int, weight: float, seed: int
) -> dict[str, np.ndarray]:
    """The ``whitening``, ``bank`` and ``novelty`` of ``PrototypeReadout``.

    Novelty adds nothing to most normal patches, and ``weight`` to one in a hundred.
    """
    rng = np.random.default_rng(seed)
    features = rng.choice(normal.features, _BANK_SAMPLES)
    book = Codebook.fit(features, dimensions, n_prototypes, rng)
    whitening = as_affine(book.projection, -book.mean @ book.projection)
    bank = as_affine(book.centres.T, -np.square(book.centres).sum(axis=1) / 2)
    nearest, distance = nearest_prototype(affine(features, whitening), bank)
    totals = np.bincount(nearest, distance, n_prototypes) + _PRIOR_PATCHES * distance.mean()
    usual = totals / (np.bincount(nearest, minlength=n_prototypes) + _PRIOR_PATCHES) + 1e-3
    common, rare = np.quantile(distance / usual[nearest], [0.8, 0.99])
    gain = weight / max(rare - common, 0.1)
    novelty = np.stack([gain / usual, np.full(n_prototypes, -gain * common)], axis=1)
    return {"whitening": whitening, "bank": bank, "novelty": novelty.astype(np.float32)}
