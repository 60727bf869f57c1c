"""EvAn's memory surface: each pixel's recent history, learned into one number."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from oddspike.model import FitOptions
from oddspike.models.surfaces.encoding import CropSampler
from oddspike.models.training.loop import Objective, train

HIDDEN = 64
_STEPS, _BATCH = 2000, 256
_POOL_CROPS, _POOL_CROP_PX = 512, 32


class MemorySurface(nn.Module):
    """An autoencoder of 1×1 convolutions: the time bins, 64 channels, then one.

    A 1×1 convolution is a linear layer on each pixel, so its inputs are rows of time bins. It has
    no biases before the bottleneck, so a silent pixel stays zero.
    """

    gain: Tensor

    def __init__(self, n_bins: int) -> None:
        super().__init__()
        self.n_bins = n_bins
        self.widen = nn.Linear(n_bins, HIDDEN, bias=False)
        self.narrow = nn.Linear(HIDDEN, 1, bias=False)
        self.decoder = nn.Sequential(nn.Linear(1, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, n_bins))
        self.register_buffer("gain", torch.ones(()))
        # A lone ReLU that starts below zero never learns.
        self.narrow.weight.detach().abs_()

    def forward(self, bins: Tensor) -> Tensor:
        """From (..., bins) to (...), scaled to a mean of one half on normal active pixels."""
        return self._code(bins)[..., 0] * self.gain

    def learn(
        self, crops: CropSampler, held_out: CropSampler, sparsity: float, options: FitOptions
    ) -> None:
        """Learn to rebuild the bins, with ``sparsity`` times the code's L1 and L2 norms added."""

        def loss(bins: Tensor) -> Tensor:
            code = self._code(bins)
            return F.mse_loss(self.decoder(code), bins) + sparsity * (code + code.square()).mean()

        rng = np.random.default_rng(options.seed)
        pool = self._active_pixels(crops, rng)
        train(
            self,
            [Objective(self.parameters(), loss, learning_rate=2e-3, momentum=0.5)],
            lambda rng: [pool[rng.integers(len(pool), size=_BATCH)]],
            steps=_STEPS,
            options=options,
            label="MemorySurface",
            held_out=[[self._active_pixels(held_out, rng)[: 64 * _BATCH]]],
        )
        with torch.no_grad():
            self.gain.copy_(0.5 / self._code(pool[: 64 * _BATCH]).mean().clamp(min=1e-3))

    def _code(self, bins: Tensor) -> Tensor:
        return self.narrow(self.widen(bins).relu_()).relu()

    def _active_pixels(self, crops: CropSampler, rng: np.random.Generator) -> Tensor:
        frames, _ = crops.draw(rng, _POOL_CROPS, self.n_bins, _POOL_CROP_PX)
        bins = as_bins(frames, self.n_bins).reshape(-1, self.n_bins)
        return bins[bins.sum(1) > 0]


class PlainSurface(nn.Module):
    """The time of a pixel's last event, from 0 at the start of the bins to 1 at their end."""

    def __init__(self, n_bins: int) -> None:
        super().__init__()
        self.n_bins = n_bins

    def forward(self, bins: Tensor) -> Tensor:
        times = (torch.arange(self.n_bins).to(bins) + bins) * (bins > 0)
        return times.amax(-1) / self.n_bins


class ExponentialSurface(PlainSurface):
    """exp(−age) of a pixel's last event, with the age in bins."""

    def forward(self, bins: Tensor) -> Tensor:
        last = super().forward(bins)
        return ((last - 1) * self.n_bins).exp() * (last > 0)


SURFACES = {"learned": MemorySurface, "plain": PlainSurface, "exponential": ExponentialSurface}


def as_bins(frames: Tensor, n_bins: int) -> Tensor:
    """Frames as batch, height, width, polarity, bin."""
    return frames.permute(0, 2, 3, 1).unflatten(3, (n_bins, -1)).transpose(3, 4)
