"""An snnTorch module as an integer network, with the difference between the two measured."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddspike.deploy.conversion.dynamics import for_long_runs, memory_steps
from oddspike.deploy.conversion.float_layers import FloatLayer
from oddspike.deploy.conversion.folding import naming
from oddspike.deploy.conversion.quantise import quantise
from oddspike.deploy.conversion.tracing import Traced, trace_module
from oddspike.deploy.engines.comparison import first_difference, run_to_end, with_all_outputs
from oddspike.deploy.fast.engine import FastEngine
from oddspike.deploy.lava.engine import LavaEngine
from oddspike.errors import OddspikeError, notify
from oddspike.network import Layer, Network
from oddspike.registers import MAX_VTH, per_channel
from oddspike.spikes import Spikes

_NOTABLE_COUNT_ERROR = 0.2
_TUNING_ROUNDS = 8


@dataclass(frozen=True)
class LayerTrace:
    """One layer of neurons on the sample. A step is None where the two never differ."""

    name: str
    float_spikes: int
    integer_spikes: int
    count_error: float
    """The summed difference in each neuron's number of spikes, as a share of the float spikes.

    For graded spikes, it is the summed difference in their values, as a share of the float ones.
    """
    first_step_integer_differs: int | None
    first_step_lava_differs: int | None
    approximation: str | None
    scale: float = 1.0
    """Divide a graded layer's integer spikes by this to get the module's values."""


@dataclass(frozen=True)
class Trace:
    """The float module against the integer network and, on the first sample, that against Lava."""

    layers: tuple[LayerTrace, ...]
    ran_lava: bool

    def first_difference(self) -> tuple[str, int] | None:
        """The layer and step at which any two of the three first differ."""
        found = [
            (layer.name, step)
            for layer in self.layers
            for step in (layer.first_step_integer_differs, layer.first_step_lava_differs)
            if step is not None
        ]
        return min(found, key=lambda place: place[1], default=None)

    def __repr__(self) -> str:
        def verdict(step: int | None) -> str:
            return "the same" if step is None else f"differs at step {step}"

        rows = [("layer", "float spikes", "integer spikes", "count error", "integer", "Lava")]
        for a in self.layers:
            lava = verdict(a.first_step_lava_differs) if self.ran_lava else "not run"
            counts = f"{a.float_spikes:,}", f"{a.integer_spikes:,}", f"{a.count_error:.1%}"
            rows.append((a.name, *counts, verdict(a.first_step_integer_differs), lava))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def convert(module: Any, sample: Any, max_steps: int | None = None) -> Network:
    """Quantise an snnTorch module.

    What the chip cannot do is an error. What it can only approximate is tuned on the sample, and
    named in a warning with the difference that remains. The module is left as it was.

    Args:
        module: A torch module with snnTorch's neurons or ReLUs.
        sample: Typical input, as spikes or whole counts. Its axes are steps and batch, and then
            features, or channels, height and width.
        max_steps: The most steps that the network will run from rest. By default it must be
            right for any number, which rules out some neurons that hardly leak.
    """
    if max_steps is not None and max_steps < 1:
        raise OddspikeError(f"max_steps must be at least 1, not {max_steps}.")
    traced = trace_module(module, sample)
    layers = tuple(_for_long_runs(traced, layer, max_steps) for layer in traced.layers)
    for name in traced.differences:
        layers = _tuned(traced, layers, name)
    network = _network(traced, layers, traced.outputs)
    for layer in _compare(traced, network, lava=False).layers:
        if layer.approximation or layer.count_error > _NOTABLE_COUNT_ERROR:
            cause = layer.approximation or "rounding, or an earlier layer, changes its spikes"
            notify(
                f"on the chip, {layer.name!r} differs: {cause}. On the sample, its neurons' spike "
                f"counts are off by {layer.count_error:.0%}. Check the accuracy after conversion."
            )
    _notify_of_saturation(traced, network, max_steps)
    return network


def trace(module: Any, network: Network, sample: Any, lava: bool = True) -> Trace:
    """Compare a module with the network that it was converted to, layer by layer.

    Args:
        module: As for ``convert``.
        network: What ``convert`` made of it.
        sample: Input in the form that ``convert`` takes.
        lava: Whether also to run the first of the batch in stock Lava.
    """
    return _compare(trace_module(module, sample), network, lava)


def _for_long_runs(traced: Traced, layer: FloatLayer, max_steps: int | None) -> FloatLayer:
    if layer.graded or layer.name not in traced.mean_inputs:
        return layer
    with naming(layer.name):
        return for_long_runs(layer, traced.mean_inputs[layer.name], max_steps)


def _notify_of_saturation(traced: Traced, network: Network, max_steps: int | None) -> None:
    """A voltage does not wrap as a current does. It stops at the chip's lowest value."""
    integers = {layer.name: layer for layer in network.layers if isinstance(layer, Layer)}
    for layer in (a for a in traced.layers if a.name in traced.mean_inputs and a.threshold.any()):
        scale = per_channel(integers[layer.name], "vth").max() / layer.threshold.max()
        fall = -scale * traced.mean_inputs[layer.name].min(axis=(0, 2, 3))
        fall *= memory_steps(layer.alpha, max_steps)
        if np.any(fall * memory_steps(layer.beta, max_steps) > MAX_VTH):
            notify(
                f"on the chip, a membrane of {layer.name!r} that is inhibited as on the sample "
                f"stops falling after about {int(MAX_VTH / fall.max()):,} steps. It stays as "
                "silent as the module's, but recovers sooner if its input then changes."
            )


def _network(traced: Traced, layers: tuple[FloatLayer, ...], outputs: tuple[str, ...]) -> Network:
    channels, height, width = traced.inputs.shape[2:]
    graded = not np.isin(traced.inputs, (0, 1)).all()
    return quantise(layers, (channels, height, width), outputs, graded)


def _samples(traced: Traced, network: Network) -> list[Spikes]:
    return [Spikes.from_dense(x, network.graded_input) for x in traced.inputs.swapaxes(0, 1)]


def _tuned(traced: Traced, layers: tuple[FloatLayer, ...], name: str) -> tuple[FloatLayer, ...]:
    """Bisect each channel's threshold until it fires as often as in the module."""
    names = [layer.name for layer in layers]
    at = names.index(f"{name}.unpooled" if f"{name}.unpooled" in names else name)
    wanted = traced.spikes[name].sum(axis=(0, 1, 3, 4))
    octaves, samples = np.zeros(len(wanted)), None
    for turn in range(_TUNING_ROUNDS + 1):
        gain, layer = 2.0**octaves, layers[at]
        layer = replace(layer, threshold=layer.threshold * gain, subtract=layer.subtract * gain)
        trial = (*layers[:at], layer, *layers[at + 1 :])
        network = _network(traced, trial, (name,))
        samples = samples or _samples(traced, network)
        fired = np.concatenate([FastEngine(network).run(x)[name].index for x in samples])
        excess = np.bincount(fired % len(wanted), minlength=len(wanted)) - wanted
        octaves = octaves + np.sign(excess) * 0.5**turn
    return trial


def _compare(traced: Traced, network: Network, lava: bool) -> Trace:
    network = with_all_outputs(network)
    samples = _samples(traced, network)
    runs = [FastEngine(network).run(x) for x in samples]
    in_lava = run_to_end(LavaEngine(network), samples[0]) if lava else runs[0]
    rows = []
    for name, expected in traced.spikes.items():
        found = np.stack([run[name].to_dense() for run in runs], axis=1).reshape(expected.shape)
        if expected.dtype == bool:
            scale, differs = 1.0, found != expected
            error = np.abs(found.sum(0, int) - expected.sum(0)).sum() / max(expected.sum(), 1)
        else:
            values = expected.astype(np.float64)
            scale = np.vdot(found, values) / (np.vdot(values, values) or 1) or 1.0
            gaps = np.abs(found - scale * values)
            differs, error = gaps >= 1, gaps.sum() / max(scale * values.sum(), 1)
        differing = np.flatnonzero(differs.any(axis=(1, 2, 3, 4)))
        rows.append(
            LayerTrace(
                name,
                int(np.count_nonzero(expected)),
                int(np.count_nonzero(found)),
                float(error),
                int(differing[0]) if len(differing) else None,
                first_difference(runs[0][name], in_lava[name]),
                traced.differences.get(name),
                float(scale),
            )
        )
    return Trace(tuple(rows), lava)
