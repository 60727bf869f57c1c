"""Float neurons and weights, in the chip's integers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oddspike.deploy.conversion.float_layers import FloatLayer
from oddspike.deploy.conversion.folding import Unconvertible, naming, window
from oddspike.deploy.rules import split_bias
from oddspike.memoryless import limit_decay
from oddspike.network import (
    MAX_MESSAGE,
    AnyLayer,
    Conv,
    Dense,
    GradedLayer,
    Layer,
    Network,
    Projection,
    Shape,
)
from oddspike.registers import (
    DECAY_UNIT,
    MAX_BIAS_EXPONENT,
    MAX_BIAS_MANTISSA,
    MAX_GRADED,
    MAX_SHIFT,
    MAX_VTH,
    MAX_WEIGHT,
    MIN_WEIGHT,
    NO_CURRENT,
    WEIGHT_SCALE,
)

TICKER = "ticker"
"""A neuron that always fires. Its synapses carry the biases that must pass through the current."""
HEADROOM = 4
"""How far beyond its peak on the sample a state may go before it overflows."""
_LONG_RUN_HEADROOM = 2
_MOST_RESET_SYNAPSES = 4
_PEAK_MESSAGE = 1023
"""The sample's largest graded spike: finer than the weights, and 32 times below saturation."""
_FEWEST_LEVELS = 32
"""A largest weight below this has lost too many of its bits."""


def quantise(
    layers: Sequence[FloatLayer], input_shape: Shape, outputs: tuple[str, ...], graded_input: bool
) -> Network:
    """Give each layer the largest scale at which nothing overflows, and round."""
    ticker = TICKER
    while any(layer.name == ticker for layer in layers):
        ticker += "_"
    scales: dict[str, float | None] = {layer.name: None for layer in layers if layer.graded}
    for layer in layers:
        with naming(layer.name):
            _check_constants(layer)
            if layer.graded:
                scales[layer.name] = _message_scale(layer, scales)
    result: list[AnyLayer] = []
    for layer in layers:
        with naming(layer.name):
            result.append(_graded(layer, scales) if layer.graded else _lif(layer, scales, ticker))
    if any(p.source == ticker for layer in result for p in layer.projections):
        constants = NO_CURRENT, DECAY_UNIT, 0, 1
        result.insert(0, Layer(ticker, (1, 1, 1), (), *(np.array([c]) for c in constants)))
    return limit_decay(Network(input_shape, tuple(result), outputs, graded_input))


def decays(layer: FloatLayer) -> tuple[np.ndarray, np.ndarray]:
    """The nearest ``du`` and ``dv``. A current loses at least 1/4096 in each step."""
    du = np.maximum(NO_CURRENT - _whole(layer.alpha * DECAY_UNIT), 0)
    return du, DECAY_UNIT - _whole(layer.beta * DECAY_UNIT)


def _check_constants(layer: FloatLayer) -> None:
    numbers: list[Any] = [layer.alpha, layer.beta, layer.threshold, layer.leak, layer.peak]
    numbers += [layer.drive.constant, *(path.weight for _, path in layer.drive.paths)]
    if not all(np.isfinite(values).all() for values in numbers):
        raise Unconvertible("a weight or a constant is not a finite number. Train it again")
    if np.any(layer.threshold < 0):
        raise Unconvertible("the chip has no negative threshold. Keep it above zero in training")


def _paths(layer: FloatLayer, scales: Mapping[str, float | None]) -> list[Projection]:
    """The projections, for the integers that their sources send, where that scale is known."""
    return [
        replace(path, weight=path.weight / scale)
        for _, path in layer.drive.paths
        if (scale := scales.get(path.source, 1.0))
    ]


def _message_scale(layer: FloatLayer, scales: Mapping[str, float | None]) -> float:
    """The integer that stands for a graded spike of 1. Weights on a binary grid stay exact."""
    paths, bias = _paths(layer, scales), layer.drive.constant
    fullest = _weight_ceiling(paths)
    ceiling = min(fullest, _ceiling([(np.abs(bias).max(), MAX_GRADED)]))

    def is_exact(scale: float) -> bool:
        on_grid = not any(np.any(_shifted(path, scale).weight % 2) for path in paths)
        return scale <= ceiling and on_grid and not np.any(bias * scale % 1)

    is_whole = not any(np.any(path.weight % 1) for path in paths)
    if is_whole and is_exact(1.0) and layer.peak <= MAX_MESSAGE / HEADROOM:
        return 1.0
    if not layer.peak:
        raise Unconvertible(
            "it sends nothing on the sample, which must set the scale of its graded spikes. Give "
            "a sample of typical input"
        )
    ceiling = min(ceiling, _PEAK_MESSAGE / layer.peak)
    if is_exact(binary := 2.0 ** math.floor(math.log2(ceiling))) or math.isinf(fullest):
        return binary
    return fullest / 2 ** math.ceil(math.log2(fullest / ceiling))


def _graded(layer: FloatLayer, scales: Mapping[str, Any]) -> GradedLayer:
    scale = scales[layer.name]
    paths = [_shifted(path, scale) for path in _paths(layer, scales)]
    bias = _whole(_compact(layer.drive.constant, layer.drive.shape) * scale)
    return GradedLayer(layer.name, layer.drive.shape, _rounded(paths), bias)


def _lif(layer: FloatLayer, scales: Mapping[str, float | None], ticker: str) -> Layer:
    shape, paths = layer.drive.shape, _paths(layer, scales)
    leak = np.reshape(layer.leak, (-1, 1, 1)) if np.ndim(layer.leak) < 3 else layer.leak
    bias = _compact(leak + layer.drive.constant * (not layer.alpha.any()), shape)
    if layer.alpha.any() and layer.drive.constant.any():
        paths.append(Dense(ticker, np.broadcast_to(layer.drive.constant, shape).reshape(-1, 1)))
    graded = [path for path in paths if path.source in scales]
    scale = _voltage_scale(layer, paths, graded, bias)
    if layer.long_run_peak and layer.long_run_peak * scale > MAX_VTH / _LONG_RUN_HEADROOM:
        short_run, most = scale, MAX_VTH / _LONG_RUN_HEADROOM / layer.long_run_peak
        scale = _voltage_scale(layer, paths, graded, bias, most)
        largest = max((np.abs(path.weight).max() for _, path in layer.drive.paths), default=0)
        if scale < short_run / 2 and largest * scale < _FEWEST_LEVELS:
            raise Unconvertible(
                "it leaks so slowly that in a long run its state would overflow the chip's 24 "
                "bits. Use a stronger leak or Leaky with reset_mechanism='zero' or, if every run "
                "is short, give convert its length as max_steps"
            )
    scaled = [
        _shifted(path, scale) if path in graded else replace(path, weight=path.weight * scale)
        for path in paths
    ]
    vth, (du, dv) = _whole(layer.threshold * scale), decays(layer)
    bias = bias * scale * WEIGHT_SCALE
    if layer.alpha.any() and not any(np.any(path.weight % 2) for path in scaled):
        # With exact weights a current often equals the threshold. What ``limit_decay`` leaves of
        # the last voltage must not make such a neuron fire.
        bias = (bias.T - (dv == DECAY_UNIT) * (WEIGHT_SCALE * vth // DECAY_UNIT)).T
    mantissa, exponent = split_bias(bias)
    projections = *_rounded(scaled, may_vanish=ticker), *_reset_synapses(layer, scale)
    return Layer(layer.name, shape, projections, du, dv, vth, mantissa << exponent)


def _voltage_scale(
    layer: FloatLayer,
    paths: list[Projection],
    graded: list[Projection],
    bias: np.ndarray,
    most: float = math.inf,
) -> float:
    """Weights that are the chip's own stay as they are, and those on a binary grid stay exact."""
    limits = [
        (layer.threshold.max(), MAX_VTH),
        (np.abs(bias).max(), (MAX_BIAS_MANTISSA << MAX_BIAS_EXPONENT) / WEIGHT_SCALE),
        (np.max(layer.subtract), -MIN_WEIGHT * _MOST_RESET_SYNAPSES),
        (layer.peak, MAX_VTH),
    ]
    ceiling = min(_weight_ceiling(paths), _ceiling(limits), most)
    ceiling = 1.0 if math.isinf(ceiling) else ceiling
    even = np.concatenate(
        [2 * layer.threshold, np.ravel(layer.subtract), *(p.weight.ravel() for p in paths)]
    )
    # Each decay rounds towards zero, which at a small scale would outweigh a slow leak.
    is_slow = layer.long_run_peak is not None and max(*layer.alpha, *layer.beta) > 0.99
    for scale in (1.0, 2.0 ** math.floor(math.log2(ceiling)))[int(is_slow) :]:
        if scale <= ceiling and not np.any(even * scale % 2):
            return scale
    # Graded spikes can grow as well as become more frequent, and shifts keep their weights fine.
    headroom = HEADROOM**2 if graded and graded == paths else HEADROOM
    ceiling = min(ceiling, _ceiling([(layer.peak, MAX_VTH / headroom)]))
    highest = layer.threshold.max()
    even_threshold = 2 * math.floor(ceiling * highest / 2)
    return even_threshold / highest if even_threshold else ceiling


def _ceiling(limits: Sequence[tuple[Any, float]]) -> float:
    """The largest factor that keeps each value within its limit."""
    return min((limit / value for value, limit in limits if value > 0), default=math.inf)


def _weight_ceiling(paths: Sequence[Projection]) -> float:
    highest = [(path.weight.max(), MAX_WEIGHT) for path in paths]
    return _ceiling(highest + [(-path.weight.min(), -MIN_WEIGHT) for path in paths])


def _shifted(path: Projection, scale: float) -> Projection:
    """Scaled weights, with the least shift at which they are even, or else the most that fits."""
    weight = path.weight * scale
    one_sign = (np.abs(rows := weight.reshape(len(weight), -1)).sum(1) + np.abs(rows.sum(1))) / 2
    sums_fit = _ceiling([(one_sign.max(), 2**31 / _PEAK_MESSAGE / HEADROOM)])
    room = min(_weight_ceiling([replace(path, weight=weight)]) * (1 + 1e-9), sums_fit)
    shift = 0
    while shift < MAX_SHIFT and 2 ** (shift + 1) <= room and np.any(weight * 2**shift % 2):
        shift += 1
    return replace(path, weight=weight * 2**shift, shift=shift)


def _rounded(paths: Sequence[Projection], may_vanish: str | None = None) -> tuple[Projection, ...]:
    for path in paths:
        weight = np.abs(path.weight).max()
        if (0 < weight <= 1 and path.source != may_vanish) or weight > 1 - MIN_WEIGHT:
            outcome = "every weight" if weight <= 1 else "a weight"
            raise Unconvertible(
                f"beside its threshold, bias and other weights, {outcome} from {path.source!r} "
                f"{'rounds to zero' if weight <= 1 else 'overflows'}. Bring them nearer in size"
            )
    return tuple(replace(path, weight=_even(path.weight)) for path in paths)


def _compact(bias: Any, shape: Shape) -> np.ndarray:
    """One bias for each channel if that will do, and otherwise one for each neuron."""
    bias = np.broadcast_to(bias, shape)
    return bias[:, 0, 0] if np.allclose(bias, bias[:, :1, :1], atol=0) else bias


def _reset_synapses(layer: FloatLayer, scale: float) -> list[Conv]:
    """One synapse rarely holds a whole threshold, so several share it."""
    channels, synapses = layer.drive.shape[0], []
    left = 2 * _whole(np.broadcast_to(layer.subtract, channels) * scale / 2)
    while left.any():
        part = np.minimum(left, -MIN_WEIGHT)
        weight = -part.astype(np.int16).reshape(-1, 1, 1, 1)
        synapses.append(
            replace(window(channels, (1, 1)), source=layer.name, weight=weight, delay=1)
        )
        left = left - part
    return synapses


def _whole(values: np.ndarray) -> np.ndarray:
    return np.round(values).astype(np.int64)


def _even(values: np.ndarray) -> np.ndarray:
    return np.minimum(2 * np.round(values / 2), MAX_WEIGHT).astype(np.int16)
