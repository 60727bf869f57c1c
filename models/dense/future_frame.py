"""``future-frame``: the U-Net predictor of Liu et al. (2018)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from oddspike.models.dense.layers import conv, double, halve, head
from oddspike.models.surfaces.adversary import PatchGan
from oddspike.models.surfaces.model import SurfaceModel
from oddspike.models.surfaces.network import SurfaceNetwork, SurfaceSettings
from oddspike.models.training.loop import Objective

_GRADIENT_WEIGHT, _ADVERSARIAL_WEIGHT = 0.05, 0.001


class UNet(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                halve(in_channels, 32),
                nn.Sequential(halve(32, 48), conv(48, 48)),
                nn.Sequential(halve(48, 64), conv(64, 64)),
            ]
        )
        self.up = nn.ModuleList([double(64, 48), double(48, 32)])
        self.merge = nn.ModuleList([conv(48, 48), conv(32, 32)])
        self.head = head(32, out_channels)

    def forward(self, images: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            images = down(images)
            skips.append(images)
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=True):
            images = merge(up(images) + skip)
        return self.head(images)


class FutureFrameNetwork(SurfaceNetwork):
    """Predicts the next surface under intensity, gradient and adversarial losses."""

    def __init__(self, settings: SurfaceSettings) -> None:
        super().__init__(settings)
        self.generator = UNet(settings.history * settings.polarities + 2, settings.polarities)
        self.discriminator = PatchGan(2 * settings.polarities)

    def logits(self, frames: Tensor, position: Tensor) -> Tensor:
        return self.generator(torch.cat([frames[:, : -self.settings.polarities], position], 1))

    def objectives(self) -> list[Objective]:
        rate = self.settings.learning_rate
        generator = Objective(self.generator.parameters(), self._generator_loss, rate)
        return [generator, self.discriminator.objective()]

    def _generator_loss(self, frames: Tensor, position: Tensor) -> Tensor:
        *_, last, actual = frames.split(self.settings.polarities, 1)
        logits = self.logits(frames, position)
        estimate = logits.sigmoid()
        edges = [F.l1_loss(estimate.diff(dim=d).abs(), actual.diff(dim=d).abs()) for d in (2, 3)]
        return (
            F.binary_cross_entropy_with_logits(logits, actual)
            + _GRADIENT_WEIGHT * sum(edges)
            + _ADVERSARIAL_WEIGHT * self.discriminator.generator_loss(last, estimate, actual)
        )


class FutureFrame(SurfaceModel):
    network_type = FutureFrameNetwork
    defaults = SurfaceSettings(steps=1500)
