"""The number formats of the chip, and the check that a network keeps to them."""

import math

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.network import INPUT, Conv, Layer, Network, Projection, Shape
from oddspike.spikes import Spikes

DECAY_UNIT = 4096
NO_CURRENT = DECAY_UNIT - 1
"""The ``du`` of a neuron whose current lasts for one step."""
WEIGHT_SCALE = 64
"""Weights and thresholds count in units of this many steps of voltage."""
MIN_WEIGHT, MAX_WEIGHT = -256, 254
MAX_VTH = 2**17 - 1
MAX_VOLTAGE = 2**23 - 1
MAX_BIAS_MANTISSA, MAX_BIAS_EXPONENT = 4095, 7
MAX_NEURONS = 2**27
MAX_DELAY = 1024


def shapes(network: Network) -> dict[str, Shape]:
    """The shape of the input and of every layer, in that order."""
    return {INPUT: network.input_shape} | {layer.name: layer.shape for layer in network.layers}


def longest_delays(network: Network) -> dict[str, int]:
    """For the input and every layer, how many past steps of its spikes are still needed."""
    projections = [p for layer in network.layers for p in layer.projections]
    return {
        name: max((p.delay for p in projections if p.source == name), default=0)
        for name in shapes(network)
    }


def per_channel(layer: Layer, field: str) -> np.ndarray:
    """One of ``du``, ``dv``, ``vth`` and ``bias``, as int64."""
    return np.broadcast_to(getattr(layer, field), layer.shape[:1]).astype(np.int64)


def has_current(layer: Layer) -> bool:
    return bool(np.any(np.asarray(layer.du) != NO_CURRENT))


def has_voltage(layer: Layer) -> bool:
    """Whether any of the voltage outlasts its step."""
    return bool(np.any(np.asarray(layer.dv) != DECAY_UNIT))


def is_graded(network: Network, projection: Projection) -> bool:
    return network.graded_input and projection.source == INPUT


def total_weight(layer: Layer) -> int:
    """A bound on the sum of the magnitudes of a neuron's weights."""
    weights = (np.abs(p.weight.astype(np.int64)) for p in layer.projections)
    return sum(int(weight.reshape(len(weight), -1).sum(axis=1).max()) for weight in weights)


def sum_threshold(layer: Layer) -> np.ndarray:
    """For each channel, the weighted sum above which a neuron at rest fires."""
    return per_channel(layer, "vth") + -per_channel(layer, "bias") // WEIGHT_SCALE


def is_memoryless(network: Network, layer: Layer) -> bool:
    """Whether a layer is silent without input, and ``sum_threshold`` alone decides its spikes."""
    has_state = has_current(layer) or has_voltage(layer)
    can_wrap = total_weight(layer) > MAX_VTH or any(
        is_graded(network, p) for p in layer.projections
    )
    return not (has_state or can_wrap or np.any(sum_threshold(layer) < 0))


def split_bias(bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mantissas and exponents that come nearest to these biases."""
    scaled = np.round(bias / 2.0 ** np.arange(MAX_BIAS_EXPONENT + 1)[:, None])
    exponent = np.minimum((np.abs(scaled) > MAX_BIAS_MANTISSA).sum(axis=0), MAX_BIAS_EXPONENT)
    mantissa = np.clip(np.round(bias / 2.0**exponent), -MAX_BIAS_MANTISSA, MAX_BIAS_MANTISSA)
    return mantissa.astype(np.int64), exponent


def conv_shape(conv: Conv, source: Shape) -> Shape:
    """The shape that a convolution gives."""
    axes = zip(
        source[1:], conv.weight.shape[2:], conv.stride, conv.padding, conv.dilation, strict=True
    )
    height, width = ((n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes)
    return len(conv.weight), int(height), int(width)


def check_network(network: Network) -> None:
    """Refuse a network that the chip could not run as it is written."""
    known = shapes(network)
    if len(known) != len(network.layers) + 1:
        raise OddspikeError(f"every layer needs a name of its own, other than {INPUT!r}.")
    outputs = set(network.outputs) & (set(known) - {INPUT})
    if not 0 < len(outputs) == len(network.outputs):
        raise OddspikeError(f"the outputs {network.outputs} must name layers, each once.")
    if min(map(min, known.values())) < 1 or sum(map(math.prod, known.values())) > MAX_NEURONS:
        raise OddspikeError(
            f"a network may have up to {MAX_NEURONS:,} neurons, and no empty layer. "
            f"Change these shapes: {known}."
        )
    for position, layer in enumerate(network.layers):
        earlier = list(known)[: position + 1]
        problems = [_neuron_problem(layer)]
        problems += [_projection_problem(p, layer, known, earlier) for p in layer.projections]
        for problem in filter(None, problems):
            raise OddspikeError(f"layer {layer.name!r}: {problem}.")


def check_input(network: Network, inputs: Spikes) -> None:
    """Refuse spikes that are not this network's input."""
    if tuple(inputs.shape) != tuple(network.input_shape):
        raise OddspikeError(
            f"the input has shape {inputs.shape}, but the network takes {network.input_shape}."
        )
    if inputs.values is not None and not network.graded_input:
        raise OddspikeError("the input is graded, but the network takes binary spikes.")
    size, counts = math.prod(inputs.shape), inputs.offsets[1:] - inputs.offsets[:-1]
    n_values = len(inputs.index if inputs.values is None else inputs.values)
    consistent = inputs.offsets[0] == 0 and inputs.offsets[-1] == len(inputs.index) == n_values
    if not (consistent and _within(counts, 0, size) and _within(inputs.index, 0, size - 1)):
        raise OddspikeError(f"the input's offsets and indices do not fit its shape {inputs.shape}.")


def _within(values: np.ndarray, low: int, high: int) -> bool:
    return values.size == 0 or bool(low <= values.min() and values.max() <= high)


def _neuron_problem(layer: Layer) -> str | None:
    bias = MAX_BIAS_MANTISSA << MAX_BIAS_EXPONENT
    ranges = {
        "du": (0, NO_CURRENT),
        "dv": (0, DECAY_UNIT),
        "vth": (0, MAX_VTH),
        "bias": (-bias, bias),
    }
    for field, (low, high) in ranges.items():
        values = np.asarray(getattr(layer, field))
        if values.shape not in ((), (1,), layer.shape[:1]) or values.dtype.kind not in "iu":
            return f"{field} must hold one integer for each of its {layer.shape[0]} channels"
        if not _within(values, low, high):
            return f"{field} must lie between {low} and {high}"
    mantissa, exponent = split_bias(per_channel(layer, "bias"))
    if np.any(mantissa << exponent != layer.bias):
        return f"a bias must be a number up to {MAX_BIAS_MANTISSA} times a power of two"
    return None


def _projection_problem(
    projection: Projection, layer: Layer, known: dict[str, Shape], earlier: list[str]
) -> str | None:
    name, weight = projection.source, projection.weight
    if name not in known:
        return f"its source {name!r} is not a layer"
    least_delay = 0 if name in earlier else 1
    if not least_delay <= projection.delay <= MAX_DELAY:
        return f"the delay from {name!r} must lie between {least_delay} and {MAX_DELAY}"
    if weight.dtype.kind not in "iu" or not _within(weight, MIN_WEIGHT, MAX_WEIGHT):
        return f"the weights from {name!r} must be integers from {MIN_WEIGHT} to {MAX_WEIGHT}"
    if np.any(weight % 2):
        return f"the weights from {name!r} must be even, as the chip drops their last bit"
    if not _joins(projection, known[name], layer.shape):
        return (
            f"weights of shape {weight.shape} do not lead from {name!r}, of shape {known[name]}, "
            f"to its own shape {layer.shape}"
        )
    return None


def _joins(projection: Projection, source: Shape, target: Shape) -> bool:
    weight = projection.weight
    if not isinstance(projection, Conv):
        return weight.shape == (math.prod(target), math.prod(source))
    return (
        weight.ndim == 4
        and min(*projection.stride, *projection.dilation, *weight.shape) >= 1
        and min(projection.padding) >= 0
        and weight.shape[1] * projection.groups == source[0]
        and len(weight) % projection.groups == 0
        and conv_shape(projection, source) == tuple(target)
    )
