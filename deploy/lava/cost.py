"""Which of Lava's processes runs a convolution, and about how long Lava then takes."""

import math

from oddspike.deploy import rules
from oddspike.deploy.synapses import dense_macs, fan_out
from oddspike.network import Conv, GradedLayer, Network, Projection, Shape

MAX_SPARSE_SYNAPSES = 40_000_000
"""Lava's Sparse is far faster than its Conv, but takes about 50 bytes a synapse to start."""
_INT8_MAX = 127
_NEURON_S, _SYNAPSE_S, _CONV_TAP_S, _PROCESS_S = 25e-9, 1.5e-9, 2e-9, 3e-4
"""Rough, from one core of an AMD EPYC. They only set how many steps are verified by default."""


def runs_as_sparse(conv: Conv, source: Shape, target: Shape, preferred: bool = True) -> bool:
    geometry = *conv.weight.shape[2:], *conv.stride, *conv.padding, *conv.dilation, conv.groups
    is_small = _synapses(conv, source, target) <= MAX_SPARSE_SYNAPSES
    return max(geometry) > _INT8_MAX or (preferred and is_small)


def lava_step_s(network: Network) -> float:
    known, seconds = rules.shapes(network), 0.0
    for layer in network.layers:
        n_processes = 3 if isinstance(layer, GradedLayer) else 1
        seconds += n_processes * _PROCESS_S + _NEURON_S * math.prod(layer.shape)
        for p in layer.projections:
            seconds += _PROCESS_S + _NEURON_S / 5 * math.prod(layer.shape)
            if not isinstance(p, Conv):
                seconds += _SYNAPSE_S * p.weight.size
            elif runs_as_sparse(p, known[p.source], layer.shape):
                seconds += _SYNAPSE_S * _synapses(p, known[p.source], layer.shape)
            else:
                seconds += (
                    _CONV_TAP_S * dense_macs(p, layer.shape) * math.prod(p.stride + p.dilation)
                )
    return seconds


def _synapses(projection: Projection, source: Shape, target: Shape) -> int:
    return int(fan_out(projection, source, target).per_neuron().sum())
