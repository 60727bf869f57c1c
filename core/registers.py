"""The widths of the chip's registers, and the range of the sums that must fit them."""

import numpy as np

from oddspike.network import INPUT, MAX_MESSAGE, AnyLayer, GradedLayer, Network, Projection

DECAY_UNIT = 4096
MAX_DECAY = DECAY_UNIT - 1
"""The largest ``du`` and ``dv``, which have 12 bits."""
NO_CURRENT = MAX_DECAY
"""The ``du`` of a neuron whose current lasts for one step."""
WEIGHT_SCALE = 64
"""A LIF neuron's weights and threshold count in units of this many steps of voltage."""
MIN_WEIGHT, MAX_WEIGHT = -256, 254
MAX_VTH = 2**17 - 1
MAX_VOLTAGE = 2**23 - 1
MAX_BIAS_MANTISSA, MAX_BIAS_EXPONENT = 4095, 7
MAX_GRADED = 2**23 - 1
"""The largest magnitude of an input value, and of a graded neuron's bias and threshold."""
MAX_SHIFT = 24


def per_channel(layer: AnyLayer, field: str) -> np.ndarray:
    """One of ``du``, ``dv`` and ``vth``, as int64 of shape (channels,)."""
    return np.broadcast_to(getattr(layer, field), layer.shape[:1]).astype(np.int64)


def column(layer: AnyLayer, field: str) -> np.ndarray:
    """A constant as int64 of shape (channels, 1, 1); a bias for each neuron keeps its shape."""
    values = np.asarray(getattr(layer, field), np.int64)
    return values if values.ndim == 3 else per_channel(layer, field)[:, None, None]


def sends_values(network: Network, source: str) -> bool:
    """Whether the spikes of the input or of the named layer are graded."""
    if source == INPUT:
        return network.graded_input
    return any(isinstance(a, GradedLayer) and a.name == source for a in network.layers)


def message_range(network: Network, source: str) -> tuple[int, int]:
    """The lowest and highest value that the input or the named layer can send."""
    if not sends_values(network, source):
        return 0, 1
    return (-MAX_GRADED, MAX_GRADED) if source == INPUT else (0, MAX_MESSAGE)


def weight_sums(projection: Projection) -> tuple[np.ndarray, np.ndarray]:
    """The sums of the negative and of the positive weights, for each row of ``weight``."""
    rows = projection.weight.reshape(len(projection.weight), -1)
    return np.minimum(rows, 0).sum(1, np.int64), np.maximum(rows, 0).sum(1, np.int64)


def sum_range(network: Network, layer: AnyLayer) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on a layer's input ``a``, without its bias, whatever its sources send.

    Returns:
        The lowest and the highest sum, each as int64 of shape (channels, 1, 1). They ignore
        wrapping, so they tell whether an accumulator of some width can overflow.
    """
    low, high = np.zeros((2, layer.shape[0], 1, 1), np.int64)
    for projection in layer.projections:
        least, most = message_range(network, projection.source)

        negative, positive = (sums.reshape(len(low), 1, -1) for sums in weight_sums(projection))
        low += (negative * most + positive * least).min(2, keepdims=True) >> projection.shift
        high += (positive * most + negative * least).max(2, keepdims=True) >> projection.shift
    return low, high
