"""LIF neurons whose spikes depend on the present step alone.

The fastest decay that the chip's register holds, ``dv = 4095``, leaves a residue: 1/4096 of the
last voltage, of either sign. The input moves the voltage in steps of 64, or of 128 where no
projection is shifted, since weights are even. A neuron is memoryless if its threshold lies so far
between two such steps that no residue can reach it.
"""

from dataclasses import replace

import numpy as np

from oddspike.network import AnyLayer, Layer, Network
from oddspike.registers import (
    DECAY_UNIT,
    MAX_DECAY,
    MAX_VTH,
    NO_CURRENT,
    WEIGHT_SCALE,
    column,
    sum_range,
)


def has_current(layer: Layer) -> bool:
    """Whether any neuron's current outlasts its step."""
    return bool(np.any(np.asarray(layer.du) != NO_CURRENT))


def sum_threshold(layer: Layer) -> np.ndarray:
    """The input above which a neuron at zero fires, in the shape of ``column(layer, "bias")``."""
    return column(layer, "vth") + -column(layer, "bias") // WEIGHT_SCALE


def is_memoryless(network: Network, layer: AnyLayer) -> bool:
    """Whether LIF neurons are silent without input, and fire just where it passes a threshold.

    That threshold is ``sum_threshold(layer)``. The answer holds for every possible input.
    """
    if not isinstance(layer, Layer) or has_current(layer) or np.min(layer.dv) < MAX_DECAY:
        return False
    (low, high), bias = sum_range(network, layer), column(layer, "bias")
    threshold, step = WEIGHT_SCALE * column(layer, "vth"), _voltage_step(layer)
    # A voltage is input, bias and residue, so a residue is at most 1/4095 of input and bias.
    most = np.clip(WEIGHT_SCALE * high + bias, 0, threshold) // MAX_DECAY
    least = -(np.maximum(-WEIGHT_SCALE * low - bias, 0) // MAX_DECAY)
    gap = threshold - bias
    can_wrap = max(-low.min(), high.max()) > MAX_VTH
    return not can_wrap and bool(
        np.all((gap >= 0) & ((gap - most) // step == (gap - least) // step))
    )


def limit_decay(network: Network) -> Network:
    """Replace ``dv = 4096``, which clears the voltage but does not fit the chip, by 4095.

    Where such a neuron has no current and no shifted projection, its threshold and bias move to
    midway between the two sums that they separate. It then keeps every spike while its voltage,
    in units of weight, stays within ±4,000. In the other neurons, the residue is an error of
    1/4096 of the voltage.
    """
    return replace(network, layers=tuple(map(_limited, network.layers)))


def _voltage_step(layer: Layer) -> int:
    return WEIGHT_SCALE * (1 if any(p.shift for p in layer.projections) else 2)


def _limited(layer: AnyLayer) -> AnyLayer:
    if not isinstance(layer, Layer) or DECAY_UNIT not in np.asarray(layer.dv):
        return layer
    du, dv, vth, bias = (column(layer, field) for field in ("du", "dv", "vth", "bias"))
    step = 2 * WEIGHT_SCALE
    moves = (dv == DECAY_UNIT) & (du == NO_CURRENT) & (_voltage_step(layer) == step)
    centred = np.where(moves, step * (vth // 2 - (WEIGHT_SCALE * vth - bias) // step), bias)
    return replace(
        layer,
        dv=np.where(dv == DECAY_UNIT, MAX_DECAY, dv).ravel(),
        vth=(vth | moves).ravel(),
        bias=centred if np.ndim(layer.bias) == 3 else centred.ravel(),
    )
