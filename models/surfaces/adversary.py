"""The conditional PatchGAN discriminator (Isola et al., 2017), and the losses of both sides."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from oddspike.models.training.loop import Objective

_WIDTHS = (16, 32, 64)


class PatchGan(nn.Module):
    """Judges each tile of a surface as real or predicted, given what it was predicted from."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for a, b in pairwise([in_channels, *_WIDTHS]):
            layers += [nn.Conv2d(a, b, 4, 2, 1, bias=False), nn.BatchNorm2d(b), nn.LeakyReLU(0.2)]
        self.layers = nn.Sequential(*layers, nn.Conv2d(_WIDTHS[-1], 1, 3, padding=1))
        self._latest: tuple[Tensor, ...] = ()

    def forward(self, condition: Tensor, surface: Tensor) -> Tensor:
        """A logit for each tile; higher is more real."""
        pair = torch.cat([condition, surface], 1)
        return self.layers(pair.contiguous(memory_format=torch.channels_last))

    def generator_loss(self, condition: Tensor, predicted: Tensor, real: Tensor) -> Tensor:
        """Low when the prediction passes as real. The example is kept for ``objective``."""
        self._latest = condition.detach(), predicted.detach(), real
        return F.softplus(-self(condition, predicted)).mean()

    def objective(self) -> Objective:
        """The discriminator's turn, which follows the generator's and reuses its prediction."""

        def loss(*_: Tensor) -> Tensor:
            condition, predicted, real = self._latest
            losses = F.softplus(self(condition, predicted)) + F.softplus(-self(condition, real))
            return losses.mean() / 2

        return Objective(self.parameters(), loss, learning_rate=2e-4, momentum=0.5)
