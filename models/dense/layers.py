"""Building blocks that the dense baselines share."""

import torch
from torch import Tensor, nn

_MOST_KEPT = 0.75
"""LSTM cells leak, or in a long recording they would drift to values that no short clip showed."""


def conv(in_channels: int, out_channels: int) -> nn.Module:
    return _block(nn.Conv2d(in_channels, out_channels, 3, padding=1))


def halve(in_channels: int, out_channels: int) -> nn.Module:
    return _block(nn.Conv2d(in_channels, out_channels, 4, stride=2, padding=1))


def double(in_channels: int, out_channels: int) -> nn.Module:
    return _block(nn.ConvTranspose2d(in_channels, out_channels, 2, stride=2))


def head(in_channels: int, out_channels: int, scale: int = 2) -> nn.Module:
    """Logits at ``scale`` times the resolution. They start low, as most pixels are silent."""
    layer = nn.Conv2d(in_channels, out_channels * scale**2, 3, padding=1)
    nn.init.constant_(layer.get_parameter("bias"), -3.0)
    return nn.Sequential(layer, nn.PixelShuffle(scale))


def _block(layer: nn.Module) -> nn.Module:
    nn.init.zeros_(layer.get_parameter("bias"))
    nn.init.kaiming_normal_(layer.get_parameter("weight"))
    return nn.Sequential(layer, nn.ReLU(inplace=True))


class ConvLstm(nn.Module):
    """One step of a convolutional LSTM, whose state is its output and its cell."""

    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.gates = nn.Conv2d(in_channels + channels, 4 * channels, 3, padding=1)

    def forward(self, inputs: list[Tensor], out: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        gates = self.gates(torch.cat([*inputs, out], 1)).sigmoid()
        admit, keep, show, new = gates.chunk(4, 1)
        added = admit * (2 * new - 1)  # 2σ(x) − 1 is tanh(x/2), in the same pass
        cell = added.addcmul(keep, cell, value=_MOST_KEPT)
        return show * cell.tanh(), cell


def zero_state(like: Tensor, channels: int, stride: int) -> Tensor:
    """Zeros for a layer whose sides are those of the images ``like``, divided by ``stride``."""
    batch, _, height, width = like.shape
    return like.new_zeros(batch, height // stride, width // stride, channels).permute(0, 3, 1, 2)
