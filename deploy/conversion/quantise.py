"""Float neurons and weights, in the chip's integers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from oddspike.deploy import rules
from oddspike.deploy.conversion.folding import Signal, Unconvertible, naming, window
from oddspike.network import Conv, Dense, Layer, Projection, Shape

TICKER = "ticker"
"""A neuron that always fires. Its synapses carry the biases that must pass through the current."""
_MOST_RESET_SYNAPSES = 4
HEADROOM = 4
"""How far beyond its peak on the sample a state may go before it overflows."""


@dataclass(frozen=True, eq=False)
class FloatLayer:
    """Neurons with one value of each constant for each channel::

    u = alpha · u + drive − subtract · (own spike, one step ago)
    v = beta · v + u + leak
    spike = v > threshold, and v = 0 where it spikes
    """

    name: str
    drive: Signal
    alpha: np.ndarray
    beta: np.ndarray
    threshold: np.ndarray
    leak: np.ndarray | float = 0.0
    subtract: np.ndarray | float = 0.0
    peak: float = 0.0
    """The largest magnitude of u or v on sample data, if any was run."""


def per_channel(values: np.ndarray, shape: Shape, what: str) -> np.ndarray:
    """A neuron's constant, given in any shape that torch would broadcast."""
    is_flat = shape[1:] == (1, 1)
    values = np.broadcast_to(values.reshape(-1, 1, 1) if is_flat else values, (1, *shape))[0]
    if np.any(values != values[:, :1, :1]):
        raise Unconvertible(
            f"its {what} differs within a channel. Give it the shape (channels, 1, 1)"
        )
    return values[:, 0, 0].astype(np.float64)


def leaky_layer(
    name: str,
    drive: Signal,
    beta: np.ndarray,
    threshold: np.ndarray,
    reset: Literal["zero"] | np.ndarray,
) -> FloatLayer:
    """Neurons with one state, which a spike sets to zero or lowers by the amount ``reset``.

    The chip only ever resets its voltage to zero. So for any other rule the state lives in the
    current, which no spike touches, and a synapse from each neuron to itself does the subtracting.
    """
    none = np.zeros_like(beta)
    if isinstance(reset, str) or not (beta.any() or reset.any()):
        return FloatLayer(name, drive, none, beta, threshold)
    return FloatLayer(name, drive, beta, none, threshold, subtract=reset)


def any_spike_layer(name: str, drive: Signal) -> FloatLayer:
    """Neurons that fire when any of their synapses, of weight 1, has a spike."""
    none = np.zeros(drive.shape[0])
    return FloatLayer(name, drive.affine(2.0), none, none, none + 1)


def quantise(layers: Sequence[FloatLayer]) -> tuple[Layer, ...]:
    """Give each layer the largest scale at which nothing overflows, and round."""
    result, ticker = [], TICKER
    while any(layer.name == ticker for layer in layers):
        ticker += "_"
    for layer in layers:
        with naming(layer.name):
            result.append(_quantised(layer, ticker))
    if any(p.source == ticker for layer in result for p in layer.projections):
        constants = rules.NO_CURRENT, rules.DECAY_UNIT, 0, 1
        result.insert(0, Layer(ticker, (1, 1, 1), (), *(np.array([c]) for c in constants)))
    return tuple(result)


def _quantised(layer: FloatLayer, ticker: str) -> Layer:
    shape = layer.drive.shape
    constant = np.broadcast_to(layer.drive.constant, shape)
    paths = [path for _, path in layer.drive.paths]
    bias = np.zeros(shape[0]) + layer.leak
    if not layer.alpha.any() and np.allclose(constant, constant[:, :1, :1], atol=0):
        bias += constant[:, 0, 0]
    elif constant.any():
        paths.append(Dense(ticker, constant.reshape(-1, 1)))
    numbers: tuple[Any, ...] = (
        layer.alpha,
        layer.beta,
        layer.threshold,
        bias,
        layer.peak,
        *(p.weight for p in paths),
    )
    if not all(np.isfinite(values).all() for values in numbers):
        raise Unconvertible("a weight or a constant is not a finite number. Train it again")
    if np.any(layer.threshold < 0):
        raise Unconvertible("the chip has no negative threshold. Keep it above zero in training")
    scale = _scale(layer, paths, bias)
    projections = [replace(path, weight=_even(path.weight * scale)) for path in paths]
    for path, rounded in zip(paths, projections, strict=True):
        if path.source != ticker and path.weight.any() and not rounded.weight.any():
            raise Unconvertible(
                f"beside its threshold, bias and other weights, every weight from {path.source!r} "
                "rounds to zero. Bring them nearer in size"
            )
    mantissa, exponent = rules.split_bias(bias * scale * rules.WEIGHT_SCALE)
    return Layer(
        layer.name,
        shape,
        (*projections, *_reset_synapses(layer, scale)),
        du=np.maximum(rules.NO_CURRENT - _whole(layer.alpha * rules.DECAY_UNIT), 0),
        dv=rules.DECAY_UNIT - _whole(layer.beta * rules.DECAY_UNIT),
        vth=_whole(layer.threshold * scale),
        bias=mantissa << exponent,
    )


def _scale(layer: FloatLayer, paths: list[Projection], bias: np.ndarray) -> float:
    """Weights that are the chip's own stay as they are, and those on a binary grid stay exact."""
    weights = np.concatenate([np.zeros(1), *(path.weight.ravel() for path in paths)])
    largest_bias = (rules.MAX_BIAS_MANTISSA << rules.MAX_BIAS_EXPONENT) / rules.WEIGHT_SCALE
    limits = [
        (weights.max(), rules.MAX_WEIGHT),
        (-weights.min(), -rules.MIN_WEIGHT),
        (layer.threshold.max(), rules.MAX_VTH),
        (np.abs(bias).max(), largest_bias),
        (np.max(layer.subtract), -rules.MIN_WEIGHT * _MOST_RESET_SYNAPSES),
        (layer.peak, rules.MAX_VTH),
    ]
    ceiling = min((limit / value for value, limit in limits if value > 0), default=1.0)
    even = np.r_[weights, 2 * layer.threshold, np.ravel(layer.subtract)]
    for scale in (1.0, 2.0 ** math.floor(math.log2(ceiling))):
        if scale <= ceiling and not np.any(even * scale % 2):
            return scale
    ceiling = min(ceiling, rules.MAX_VTH / HEADROOM / max(layer.peak, 1e-30))
    highest = layer.threshold.max()
    even_threshold = 2 * math.floor(ceiling * highest / 2)
    return even_threshold / highest if even_threshold else ceiling


def _reset_synapses(layer: FloatLayer, scale: float) -> list[Conv]:
    """One synapse rarely holds a whole threshold, so several share it."""
    channels, synapses = layer.drive.shape[0], []
    left = 2 * _whole(np.broadcast_to(layer.subtract, channels) * scale / 2)
    while left.any():
        part = np.minimum(left, -rules.MIN_WEIGHT)
        weight = -part.astype(np.int16).reshape(-1, 1, 1, 1)
        synapses.append(
            replace(window(channels, (1, 1)), source=layer.name, weight=weight, delay=1)
        )
        left = left - part
    return synapses


def _whole(values: np.ndarray) -> np.ndarray:
    return np.round(values).astype(np.int64)


def _even(values: np.ndarray) -> np.ndarray:
    return (2 * np.round(values / 2)).astype(np.int16)
