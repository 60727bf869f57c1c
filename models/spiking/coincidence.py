"""The coincidence detectors, as snnTorch neurons whose weights are exact on the chip."""

from collections.abc import Sequence
from itertools import groupby, product

import snntorch
import torch
from torch import Tensor, nn

from oddspike.models.spiking.encoding import N_AGES
from oddspike.models.spiking.rings import DIRECTIONS, STRIDE, Ring

_CENTRE, _NEIGHBOUR = 254, 2
"""The centre alone reaches the threshold, any neighbour tips it over, and all of them cannot."""


def _synapses(ring: Ring) -> Tensor:
    """Weights by direction, polarity of the centre, input channel, row and column."""
    weight = torch.zeros(len(DIRECTIONS), 2, 2 * N_AGES, 3, 3)
    for (i, (dy, dx)), p, age in product(enumerate(DIRECTIONS), (0, 1), ring.ages):
        weight[i, p, p, 1, 1] = _CENTRE
        weight[i, p, 2 * age + (p ^ ring.opposite), 1 + dy, 1 + dx] = _NEIGHBOUR
    return weight


def _layer(weight: Tensor, radius: int) -> nn.Module:
    weight = weight.flatten(0, 1)
    conv = nn.utils.skip_init(
        nn.Conv2d, 2 * N_AGES, len(weight), 3, STRIDE, radius, radius, bias=False
    )
    conv.weight = nn.Parameter(weight, requires_grad=False)
    lif = snntorch.Leaky(0.0, float(_CENTRE), reset_mechanism="zero", init_hidden=True)
    return nn.Sequential(conv, lif)


class Coincidences(nn.Module):
    """One step of the network: a layer for each radius, and then the onsets that are not alone."""

    def __init__(self, rings: Sequence[Ring]) -> None:
        super().__init__()
        for radius, group in groupby(rings, key=lambda ring: ring.radius):
            weight = torch.cat([_synapses(ring) for ring in group])
            self.add_module(f"ring{radius}", _layer(weight, radius))
        any_neighbour = _synapses(Ring(1, tuple(range(N_AGES)))).amax(0, keepdim=True)
        self.add_module("edges", _layer(any_neighbour, 1))

    def forward(self, ages: Tensor) -> tuple[Tensor, ...]:
        return tuple(layer(ages) for layer in self.children())
