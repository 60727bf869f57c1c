"""The trained module as layers of integer neurons, up to each cell's anomaly decision."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from oddspike.models.spiking.encoding import CELL
from oddspike.models.spiking.onchip.crops import KINDS
from oddspike.models.spiking.onchip.design import Design
from oddspike.models.spiking.onchip.module import SILENT_LOG_ODDS, SnnModule
from oddspike.models.spiking.onchip.sparse_conv import SITES, STRIDE
from oddspike.network import INPUT, AnyLayer, Conv, GradedLayer, Layer, Projection
from oddspike.registers import MAX_BIAS_MANTISSA, MAX_DECAY, NO_CURRENT, WEIGHT_SCALE

_STRIDES_AND_PADDING = {"edges": (STRIDE, 2), "patterns": (2, 2)}
"""With these, a cell sees the crop that is centred on it."""
_GRADED_UNIT = 1 / 48
"""A graded message counts in steps of half of this to all of it."""
_HINGE = -2.0
"""The log-odds above which a head's evidence starts."""
_BINARY_HINGES, _BINARY_WORTH = (-1.0, 1.5), (1.7, 3.0)
"""A binary head's two thresholds, and the log-odds for which a spike of each stands."""
_OUTLINES = "rough", "holed", "stretched", "bent", "doubled"
_WORTH = dict.fromkeys(_OUTLINES, 0.6) | {
    "faster": 1.5,
    "slower": 1.5,
    "backwards": 1.5,
    "moved": 2,
}
"""The weights of the heads, where not 1.

Normal data often show an outline that training never saw, and seldom such a motion.
Many moves end where the activity is normal, which keeps that head's log-odds low.
"""


class Features(NamedTuple):
    """Layers, of which the last has the heads."""

    layers: tuple[AnyLayer, ...]
    worth: np.ndarray
    """For each channel of the last layer, the log-odds for which a message of 1 stands."""


def neurons(
    graded: bool,
    name: str,
    sites: tuple[int, ...],
    projections: tuple[Projection, ...],
    threshold: np.ndarray,
    du: int = NO_CURRENT,
) -> AnyLayer:
    """Neurons that fire where their input passes ``threshold``, given by channel or by neuron."""
    shape, each = (len(threshold), sites[0], sites[1]), np.ones(len(threshold), np.int64)
    if graded:
        return GradedLayer(name, shape, projections, -np.rint(threshold).astype(np.int64))
    # Sums are even, so an odd threshold is out of reach of what remains of the last voltage.
    even = 2 * np.minimum(threshold // 2, MAX_BIAS_MANTISSA).astype(np.int64)
    return Layer(name, shape, projections, du * each, MAX_DECAY * each, each, -WEIGHT_SCALE * even)


@torch.no_grad()
def feature_layers(module: SnnModule, design: Design) -> Features:
    """The module's neurons for the whole view. Their weights are the module's, exactly."""
    graded, (rows, cols) = design.chip.graded_spikes, design.encoding.cells
    y, x = np.indices((rows, cols)).reshape(2, -1) * CELL + CELL // 2
    waves = module.waves(torch.from_numpy(np.column_stack([x, y])))
    layers: list[AnyLayer] = []

    def add(name: str, weight: Tensor, step: float, bias: Tensor, unit: float) -> float:
        """Append a layer, given the unit of its input and weights by output, row, column, input."""
        kernel = (2 * (weight / step).round()).permute(0, 3, 1, 2).numpy().astype(np.int16)
        unit *= step / 2
        shift = max(math.floor(math.log2(_GRADED_UNIT / unit)), 0) if graded else 0
        unit *= 2**shift
        stride, padding = _STRIDES_AND_PADDING.get(name, (1, 0))
        source = layers[-1].name if layers else INPUT
        conv = Conv(source, kernel, (stride,) * 2, (padding,) * 2, shift=shift)
        threshold = np.maximum(-bias.numpy() / unit - 0.5 * (shift > 0), 0)  # a shift rounds down
        if threshold.ndim == 2:
            threshold = threshold.T.reshape(-1, rows, cols)
        sites = (rows, cols) if layers else (2 * rows, 2 * cols)
        layers.append(neurons(graded, name, sites, (conv,), threshold))
        return unit if graded else 1.0

    kernel, step = module.edge_kernel()
    unclocked = torch.nn.functional.pad(kernel, (0, 1))
    unit = add("edges", unclocked, step, module.edges.biases(), 1.0)
    for name, layer, side in (("patterns", module.patterns, SITES), ("mixing", module.mixing, 1)):
        weight, step = layer.rounded()
        unit = add(name, weight.view(len(weight), side, side, -1), step, layer.biases(waves), unit)
    hinges = (_HINGE,) if graded else _BINARY_HINGES
    weight, step = module.heads.rounded()
    biases = torch.cat([module.heads.biases() + SILENT_LOG_ODDS - hinge for hinge in hinges])
    unit = add("heads", weight.repeat(len(hinges), 1)[:, None, None], step, biases, unit)
    without = design.settings.without
    worth = np.array([_WORTH.get(kind, 1.0) * (without != "distortions") for kind in KINDS])
    worth[-1] = design.settings.novelty * (without != "novelty")
    return Features(tuple(layers), np.outer((unit,) if graded else _BINARY_WORTH, worth).ravel())
