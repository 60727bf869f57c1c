"""``anogan-image`` and ``anogan-feature``: f-AnoGAN (Schlegl et al., 2019) on tiles."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from oddspike.model import FitOptions
from oddspike.models.dense.layers import double, head
from oddspike.models.surfaces.encoding import CropSampler
from oddspike.models.surfaces.model import SurfaceModel
from oddspike.models.surfaces.network import CELL_PX, SurfaceNetwork, SurfaceSettings
from oddspike.models.training.loop import Objective

_TILE_PX, _CODE_SIZE, _WIDTH = 16, 24, 48
_PENALTY_WEIGHT = 10.0
_WARM_START_LENGTH, _CODE_NOISE, _CODE_COST = 3, 0.3, 5e-3


class AnoGanSettings(SurfaceSettings):
    residual: Literal["image", "feature"] = "image"


def _features(channels: int) -> nn.Module:
    """From a tile to a feature vector for each of its cells."""
    return nn.Sequential(
        nn.Conv2d(channels, _WIDTH // 2, 4, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(_WIDTH // 2, _WIDTH, 4, 2, 1),
        nn.LeakyReLU(0.2),
    )


def _summary(size: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(_WIDTH, 128, _TILE_PX // CELL_PX), nn.LeakyReLU(0.2), nn.Conv2d(128, size, 1)
    )


class AnoGanNetwork(SurfaceNetwork):
    """A Wasserstein GAN learns normal tiles; an encoder then finds each tile's nearest fake."""

    predicts = False

    def __init__(self, settings: AnoGanSettings) -> None:
        super().__init__(settings)
        channels = self.n_windows * settings.polarities
        self.generator = nn.Sequential(
            nn.Conv2d(_CODE_SIZE, 128, 1),
            nn.ReLU(),
            nn.Conv2d(128, 16 * _WIDTH, 1),
            nn.ReLU(),
            nn.PixelShuffle(4),
            double(_WIDTH, _WIDTH // 2),
            head(_WIDTH // 2, channels),
        )
        self.critic = nn.Sequential(_features(channels), _summary(1))
        self.encoder = nn.Sequential(_features(channels), _summary(_CODE_SIZE))

    def logits(self, frames: Tensor, position: Tensor) -> Tensor:
        return _joined(self.generator(self.encoder(_tiles(frames))), frames)

    def forward(self, frames: Tensor, position: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        cells, estimate = super().forward(frames, position)
        if self.settings.residual == "feature":
            error = self._feature_error(_tiles(frames), _tiles(estimate))
            cells = torch.cat([_joined(error, frames), cells[:, 1:]], 1)
        return cells, estimate

    def learn(self, crops: CropSampler, held_out: CropSampler, options: FitOptions) -> None:
        """From a random start, the GAN collapses in the few steps that a CPU affords.

        So its generator first learns as the decoder of an autoencoder with a noisy code.
        """
        rate = self.settings.learning_rate
        both = [*self.encoder.parameters(), *self.generator.parameters()]
        start = [Objective(both, self._autoencoder_loss, 2 * rate)]
        self.optimise(start, None, crops, held_out, options, _WARM_START_LENGTH)
        adversarial = [
            Objective(self.critic.parameters(), self._critic_loss, rate, momentum=0.0),
            Objective(self.generator.parameters(), self._generator_loss, rate / 10, momentum=0.0),
        ]
        self.optimise(adversarial, None, crops, held_out, options)
        mapping = [Objective(self.encoder.parameters(), self._encoder_loss, rate)]
        self.optimise(mapping, self._encoder_loss, crops, held_out, options)

    def _autoencoder_loss(self, frames: Tensor, position: Tensor) -> Tensor:
        real = _tiles(frames)
        code = self.encoder(real)
        logits = self.generator(code + _CODE_NOISE * torch.randn_like(code))
        return F.binary_cross_entropy_with_logits(logits, real) + _CODE_COST * code.square().mean()

    def _fakes(self, like: Tensor) -> Tensor:
        return self.generator(torch.randn(len(like), _CODE_SIZE, 1, 1).to(like)).sigmoid()

    def _critic_loss(self, frames: Tensor, position: Tensor) -> Tensor:
        real = _tiles(frames)
        with torch.no_grad():
            fake = self._fakes(real)
        n = len(real) // 4 + 1  # the penalty costs the most, and a sample of tiles serves
        between = real[:n].lerp(fake[:n], torch.rand(n, 1, 1, 1).to(real)).requires_grad_()
        (slope,) = torch.autograd.grad(self.critic(between).sum(), between, create_graph=True)
        penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
        fake_value, real_value = self.critic(torch.cat([fake, real])).chunk(2)
        return fake_value.mean() - real_value.mean() + _PENALTY_WEIGHT * penalty

    def _generator_loss(self, frames: Tensor, position: Tensor) -> Tensor:
        return -self.critic(self._fakes(_tiles(frames))).mean()

    def _encoder_loss(self, frames: Tensor, position: Tensor) -> Tensor:
        real = _tiles(frames)
        fake = self.generator(self.encoder(real)).sigmoid()
        return F.mse_loss(fake, real) + self._feature_error(real, fake).mean()

    def _feature_error(self, real: Tensor, fake: Tensor) -> Tensor:
        return (self.critic[0](real) - self.critic[0](fake)).square().mean(1, keepdim=True)


def _tiles(images: Tensor) -> Tensor:
    _, channels, height, width = images.shape
    grid = images.reshape(-1, channels, height // _TILE_PX, _TILE_PX, width // _TILE_PX, _TILE_PX)
    return grid.permute(0, 2, 4, 3, 5, 1).flatten(0, 2).contiguous().permute(0, 3, 1, 2)


def _joined(tiles: Tensor, frames: Tensor) -> Tensor:
    """The inverse of ``_tiles(frames)``, for tiles of any size."""
    rows, cols = (side // _TILE_PX for side in frames.shape[2:])
    grid = tiles.reshape(-1, rows, cols, *tiles.shape[1:])
    return grid.permute(0, 1, 4, 2, 5, 3).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)


class AnoGanImage(SurfaceModel):
    network_type = AnoGanNetwork
    defaults = AnoGanSettings(steps=1300, batch=12, crop_px=32, history=1, learning_rate=1e-3)


class AnoGanFeature(AnoGanImage):
    defaults = AnoGanImage.defaults.overridden({"residual": "feature"})
