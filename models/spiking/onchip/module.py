"""The trained layers as an snnTorch module, whose weights are rounded as on the chip."""

import math

import numpy as np
import snntorch
import torch
from snntorch import surrogate
from torch import Tensor, nn
from torch.nn import functional

from oddspike.models.spiking.onchip.crops import KINDS
from oddspike.models.spiking.onchip.design import Design
from oddspike.models.spiking.onchip.sparse_conv import SITES, STRIDE, sparse_conv
from oddspike.models.spiking.onchip.warping import SIDE

N_HEADS = len(KINDS)
"""One for each kind of synthetic anomaly but the mixed one, and last, one for novelty."""
SILENT_LOG_ODDS = -3.0
"""The most that a head says where nothing fires."""
_WAVES, _POSITION_GAIN, _BIAS_SHARPNESS = 8, 0.3, 20
_SURROGATE_SLOPE, _EDGE_GAIN = 4.0, 2.0
_PRUNED = 0.6
"""A hidden layer's weights below this share of their root mean square are zero, and so free."""


class Synapses(nn.Module):
    """A layer's weights and biases. No bias is positive, so that silence costs no spike."""

    def __init__(self, design: Design, n_in: int, n_out: int, std: float, hidden: bool) -> None:
        super().__init__()
        placed = hidden and design.settings.without != "place"
        self._pruned = _PRUNED * hidden
        self.weight = nn.Parameter(std * torch.randn(n_out, n_in))
        self.bias = nn.Parameter(torch.full((n_out,), -0.05))
        self.position = nn.Parameter(torch.zeros(_WAVES**2 * n_out)) if placed else None
        self._levels = 2 ** (design.settings.weight_bits - 1) - 1
        self._max_levels = None if design.chip.graded_spikes else design.chip.max_sum // 2

    def rounded(self, weight: Tensor | None = None) -> tuple[Tensor, float]:
        """The weights on their grid, with a gradient that ignores rounding, and the grid's step.

        The fewer the bits, the more of the largest weights are clipped.
        """
        weight = self.weight if weight is None else weight
        exact, levels = weight.detach(), self._levels
        usual = float(exact.norm()) / exact.numel() ** 0.5
        step = usual * (1 + 1.5 * math.log(levels)) / levels
        kept = functional.hardshrink(exact, self._pruned * usual)
        if self._max_levels:  # whatever fires, the sum must fit the accumulator
            worst = float((kept.abs().sum(1) + kept.sum(1).abs()).max()) / 2
            step = max(step, 1.03 * worst / self._max_levels)
        on_grid = kept.div_(step).round_().clamp_(-levels, levels).mul_(step)
        return weight + on_grid.sub_(exact), step

    def biases(self, waves: Tensor | None = None) -> Tensor:
        """For each channel or, given the ``waves`` at some positions, for each of those too."""
        free: Tensor = self.bias
        if self.position is not None and waves is not None:
            free = torch.addmm(free, waves, self.position.view(_WAVES**2, -1), alpha=_POSITION_GAIN)
        return -functional.softplus(free, _BIAS_SHARPNESS)

    def forward(self, messages: Tensor, waves: Tensor | None = None) -> Tensor:
        return functional.linear(messages, self.rounded()[0]) + self.biases(waves)


class SnnModule(nn.Module):
    """Gives each head's log-odds that a crop is anomalous."""

    age_basis: Tensor
    size: Tensor

    def __init__(self, design: Design) -> None:
        super().__init__()
        n_ages = len(design.encoding.age_edges) - 1
        knots = np.linspace(0, n_ages - 1, n_ages // 2 + 1)
        basis = [np.interp(np.arange(n_ages), knots, row) for row in np.eye(len(knots))]
        self.register_buffer(
            "age_basis", _EDGE_GAIN * torch.tensor(np.kron(basis, np.eye(2))).float()
        )
        self.register_buffer("size", torch.tensor(design.encoding.view[::-1]).float())
        first, second, third = design.widths
        self.edges = Synapses(design, (2 * STRIDE) ** 2 * 2 * len(knots), first, 0.1, False)
        n_in = SITES**2 * first
        self.patterns = Synapses(design, n_in, second, (2 / n_in) ** 0.5, True)
        self.mixing = Synapses(design, second, third, (2 / second) ** 0.5, True)
        self.heads = Synapses(design, third, N_HEADS, third**-0.5, False)
        spike = torch.relu if design.chip.graded_spikes else surrogate.atan(_SURROGATE_SLOPE)
        self.neuron = snntorch.Leaky(0.0, 0.0, spike, reset_mechanism="none")

    def edge_kernel(self) -> tuple[Tensor, float]:
        """The first layer's rounded weights by output, row, column and input, and their step.

        They are piecewise linear in an onset's age, which takes fewer examples to learn.
        """
        weight = self.edges.weight
        by_age = weight.view(len(weight), -1, len(self.age_basis)) @ self.age_basis
        kernel, step = self.edges.rounded(by_age.flatten(1))
        return kernel.view(len(weight), 2 * STRIDE, 2 * STRIDE, -1), step

    def waves(self, centres: Tensor) -> Tensor:
        """Cosines of each x and y, of which a neuron's bias is a learned sum."""
        phases = torch.arange(_WAVES, device=centres.device) * torch.pi
        x, y = torch.cos((centres / self.size)[..., None] * phases).unbind(1)
        return (y[:, :, None] * x[:, None, :]).flatten(1)

    def features(self, offsets: Tensor, spikes: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        """The messages of the first two layers, for the fields of a ``Batch``."""
        current = sparse_conv(self.edge_kernel()[0], offsets, spikes) + self.edges.biases()
        # Beyond the border of the view there are no neurons.
        sites = centres[..., None] + torch.arange(STRIDE, SIDE, STRIDE).to(centres) - SIDE // 2
        x, y = ((sites > 0) & (sites < self.size[:, None] + STRIDE / 2)).unbind(1)
        outside = ~(y[:, :, None, None] & x[:, None, :, None])
        edges = self._fire(current.add_(outside * -1e4))
        return edges, self._fire(self.patterns(edges.flatten(1), self.waves(centres)))

    def log_odds(self, patterns: Tensor, centres: Tensor) -> Tensor:
        """Each head's output, from the second layer's messages."""
        mixed = self._fire(self.mixing(patterns, self.waves(centres)))
        return self.heads(mixed) + SILENT_LOG_ODDS

    def _fire(self, current: Tensor) -> Tensor:
        """The neurons keep nothing from one frame to the next, so all frames are one batch."""
        return self.neuron.fire(current)
