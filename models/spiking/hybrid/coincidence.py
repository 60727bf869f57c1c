"""Neurons that fire when an onset here and now has another at some distance and age."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor, nn

from oddspike.models.spiking.encoding import N_AGES
from oddspike.models.spiking.layers import chip_layer

_STRIDE = 2
_DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1))
_CENTRE, _NEIGHBOUR = 254, 2
"""The centre alone reaches the threshold, any neighbour tips it over, and all of them cannot."""


class Ring(NamedTuple):
    """Eight features, one for each direction in which the other onset may lie.

    Each feature has two neurons at a site, one for each polarity of the onset at the centre.
    """

    radius: int
    ages: tuple[int, ...]
    """The age bins in which the other onset may lie."""
    opposite: bool = False
    """Whether it has the other polarity, as the far side of an object does."""


RINGS = {
    "motion": (Ring(1, (1,)), Ring(1, (2, 3)), Ring(3, (1,)), Ring(3, (2,))),
    "contour": (Ring(2, (0,)), Ring(7, (0, 1))),
    "width": (Ring(2, (0, 1), True), Ring(5, (0, 1), True), Ring(10, (0, 1, 2), True)),
}


def coincidence_layers(rings: Sequence[Ring]) -> dict[str, nn.Module]:
    """A layer for each radius, and last a count of edge pixels: onsets that are not alone."""
    layers = {}
    for radius in sorted({ring.radius for ring in rings}):
        weight = torch.cat([_synapses(ring) for ring in rings if ring.radius == radius])
        layers[f"ring{radius}"] = _layer(weight, radius)
    any_neighbour = _synapses(Ring(1, tuple(range(N_AGES)))).amax(0, keepdim=True)
    return layers | {"edges": _layer(any_neighbour, 1)}


def _synapses(ring: Ring) -> Tensor:
    """Weights by direction, polarity of the centre, input channel, row and column."""
    weight = torch.zeros(len(_DIRECTIONS), 2, 2 * N_AGES, 3, 3)
    for (i, (dy, dx)), p, age in product(enumerate(_DIRECTIONS), (0, 1), ring.ages):
        weight[i, p, p, 1, 1] = _CENTRE
        weight[i, p, 2 * age + (p ^ ring.opposite), 1 + dy, 1 + dx] = _NEIGHBOUR
    return weight


def _layer(weight: Tensor, radius: int) -> nn.Module:
    return chip_layer(
        weight.flatten(0, 1), _CENTRE, stride=_STRIDE, padding=radius, dilation=radius
    )
