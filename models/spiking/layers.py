"""The one kind of layer of the detectors with a read-out: a convolution into leaky neurons."""

from collections import OrderedDict

import numpy as np
import snntorch
import torch
from torch import Tensor, nn
from torch.nn import functional

from oddspike.engine import Backend
from oddspike.models.spiking.encoding import Encoding
from oddspike.models.spiking.fused import fused_lif
from oddspike.network import Network

_THRESHOLD = 128
"""A trained layer's threshold on the chip, where 8-bit weights are even numbers up to ±256."""


def chip_layer(
    weight: Tensor, threshold: int, *, stride: int, padding: int, dilation: int = 1, beta: float = 0
) -> nn.Module:
    """snnTorch neurons that take one step at a time, with weights as the chip holds them."""
    n_out, n_in, side, _ = weight.shape
    conv = nn.utils.skip_init(nn.Conv2d, n_in, n_out, side, stride, padding, dilation, bias=False)
    conv.weight = nn.Parameter(weight.detach().contiguous(), requires_grad=False)
    return nn.Sequential(OrderedDict(conv=conv, lif=_neurons(beta, threshold)))


def _neurons(beta: float, threshold: float) -> nn.Module:
    return snntorch.Leaky(float(beta), float(threshold), reset_mechanism="zero", init_hidden=True)


class TrainedLayer(nn.Module):
    """Halves the picture. It learns over all steps at once, with its weights already rounded."""

    def __init__(self, n_in: int, n_out: int, side: int, beta: float, gain: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(n_out, n_in, side, side) * gain / side / n_in**0.5)
        self.padding, self.beta = side // 2 - 1, beta

    def rounded(self) -> Tensor:
        """Weights for a threshold of 1. The gradient passes straight through the rounding."""
        return torch.fake_quantize_per_tensor_affine(self.weight, 2 / _THRESHOLD, 0, -128, 127)

    def forward(self, spikes: Tensor) -> Tensor:
        """From and to steps, batch, height, width and channels."""
        pictures = spikes.flatten(0, 1).movedim(3, 1)
        current = functional.conv2d(pictures, self.rounded(), stride=2, padding=self.padding)
        current = current.movedim(1, 3).unflatten(0, spikes.shape[:2])
        if current.is_cpu:
            return fused_lif(current, self.beta, 1)
        neurons = _neurons(self.beta, 1).to(current.device)
        return torch.stack([neurons(step) for step in current])

    def for_chip(self) -> nn.Module:
        weight = (self.rounded() * _THRESHOLD).round()
        return chip_layer(weight, _THRESHOLD, stride=2, padding=self.padding, beta=self.beta)


class SideBySide(nn.Module):
    """One step of a network whose outputs all start from the input."""

    def __init__(self, branches: dict[str, nn.Module]) -> None:
        super().__init__()
        for name, branch in branches.items():
            self.add_module(name, branch)

    def forward(self, ages: Tensor) -> tuple[Tensor, ...]:
        return tuple(branch(ages) for branch in self.children())


def to_network(branches: dict[str, nn.Module], encoding: Encoding, backend: Backend) -> Network:
    """The integer network. Its weights need no scaling, so any sample will do."""
    return backend.convert(SideBySide(branches), np.zeros((1, 1, *encoding.shape), np.float32))
