"""The check that a network keeps to the chip's number formats, and facts about its layers."""

import math

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.network import INPUT, AnyLayer, Conv, GradedLayer, Network, Projection, Shape
from oddspike.registers import (
    MAX_BIAS_EXPONENT,
    MAX_BIAS_MANTISSA,
    MAX_DECAY,
    MAX_GRADED,
    MAX_SHIFT,
    MAX_VTH,
    MAX_WEIGHT,
    MIN_WEIGHT,
    sends_values,
    weight_sums,
)
from oddspike.spikes import Spikes

MAX_NEURONS = 2**27
MAX_DELAY = 1024
FLOAT32_BITS = 24
"""The width of the integers that float32 holds exactly."""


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


def total_weight(projection: Projection) -> int:
    """The largest sum of the magnitudes of one neuron's weights."""
    negative, positive = weight_sums(projection)
    return int((positive - negative).max())


def fits_float32(network: Network, projection: Projection) -> bool:
    """Whether a projection adds up binary spikes to no more than float32 holds exactly."""
    is_binary = not sends_values(network, projection.source)
    return is_binary and total_weight(projection) <= 2**FLOAT32_BITS


def split_bias(bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mantissas and exponents that come nearest to these LIF biases, of any shape."""
    scaled = np.round(bias[..., None] / 2.0 ** np.arange(MAX_BIAS_EXPONENT + 1))
    exponent = np.minimum((np.abs(scaled) > MAX_BIAS_MANTISSA).sum(axis=-1), MAX_BIAS_EXPONENT)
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
    """Raise ``OddspikeError``, naming the layer, if a shape is wrong or a register overflows."""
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
    if inputs.values is not None and not _within(inputs.values, -MAX_GRADED, MAX_GRADED):
        raise OddspikeError(f"a graded spike has 24 bits. Scale the input to ±{MAX_GRADED:,}.")


def _within(values: np.ndarray, low: int, high: int) -> bool:
    return values.size == 0 or bool(low <= values.min() and values.max() <= high)


def _neuron_problem(layer: AnyLayer) -> str | None:
    most_bias = MAX_BIAS_MANTISSA << MAX_BIAS_EXPONENT
    limits = {"du": MAX_DECAY, "dv": MAX_DECAY, "vth": MAX_VTH, "bias": most_bias}
    if isinstance(layer, GradedLayer):
        limits = {"vth": MAX_GRADED, "bias": MAX_GRADED}
        if np.ndim(layer.vth):
            return "vth must be one integer for the whole layer"
    for field, high in limits.items():
        values, low = np.asarray(getattr(layer, field)), 0
        allowed, each = [(), (1,), tuple(layer.shape[:1])], f"its {layer.shape[0]} channels"
        if field == "bias":
            low, each = -high, f"{each}, or of its {layer.shape} neurons"
            allowed.append(tuple(layer.shape))
        if values.shape not in allowed or values.dtype.kind not in "iu":
            return f"{field} must hold one integer for each of {each}"
        if not _within(values, low, high):
            return f"{field} must lie between {low} and {high}"
    if isinstance(layer, GradedLayer):
        return None
    mantissa, exponent = split_bias(np.asarray(layer.bias))
    if np.any(mantissa << exponent != layer.bias):
        return f"a bias must be a number up to {MAX_BIAS_MANTISSA} times a power of two"
    return None


def _projection_problem(
    projection: Projection, layer: AnyLayer, known: dict[str, Shape], earlier: list[str]
) -> str | None:
    name, weight = projection.source, projection.weight
    if name not in known:
        return f"its source {name!r} is not a layer"
    least_delay = 0 if name in earlier else 1
    if not least_delay <= projection.delay <= MAX_DELAY:
        return f"the delay from {name!r} must lie between {least_delay} and {MAX_DELAY}"
    if not isinstance(projection.shift, int | np.integer) or not 0 <= projection.shift <= MAX_SHIFT:
        return f"the shift from {name!r} must be an integer from 0 to {MAX_SHIFT}"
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
