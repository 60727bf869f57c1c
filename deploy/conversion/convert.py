"""An snnTorch module as an integer network, with the difference between the two measured."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddspike.deploy.conversion.quantise import FloatLayer, quantise
from oddspike.deploy.conversion.tracing import Traced, trace_module
from oddspike.deploy.engines.comparison import first_difference, run_to_end, with_all_outputs
from oddspike.deploy.fast.engine import FastEngine
from oddspike.deploy.lava.engine import LavaEngine
from oddspike.errors import notify
from oddspike.network import Network
from oddspike.spikes import Spikes

_NOTABLE_COUNT_ERROR = 0.2
_TUNING_ROUNDS = 8


@dataclass(frozen=True)
class LayerTrace:
    """One layer of neurons on the sample. A step is None where the two never part."""

    name: str
    float_spikes: int
    integer_spikes: int
    count_error: float
    """The summed difference in each neuron's number of spikes, as a share of the float spikes."""
    first_step_integer_differs: int | None
    first_step_lava_differs: int | None
    approximation: str | None


@dataclass(frozen=True)
class Trace:
    """The float module against the integer network and, on the first sample, that against Lava."""

    layers: tuple[LayerTrace, ...]
    ran_lava: bool

    def first_difference(self) -> tuple[str, int] | None:
        """The layer and step at which any two of the three first part."""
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


def convert(module: Any, sample: Any) -> Network:
    """Quantise an snnTorch module, given typical input with the steps first and then the batch.

    What the chip cannot do is an error. What it can only approximate is tuned on the sample, and
    named in a warning with the difference that remains. The module is left as it was.
    """
    traced = trace_module(module, sample)
    layers = traced.layers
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
    return network


def trace(module: Any, network: Network, sample: Any, lava: bool = True) -> Trace:
    """Compare a module with the network that it was converted to, layer by layer."""
    return _compare(trace_module(module, sample), network, lava)


def _network(traced: Traced, layers: tuple[FloatLayer, ...], outputs: tuple[str, ...]) -> Network:
    channels, height, width = traced.inputs.shape[2:]
    graded = not np.isin(traced.inputs, (0, 1)).all()
    return Network((channels, height, width), quantise(layers), outputs, graded)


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
        found = np.stack([run[name].to_dense() for run in runs], axis=1).astype(bool)
        found = found.reshape(expected.shape)
        differing = np.flatnonzero((found != expected).any(axis=(1, 2, 3, 4)))
        error = np.abs(found.sum(axis=0) - expected.sum(axis=0)).sum() / max(expected.sum(), 1)
        rows.append(
            LayerTrace(
                name,
                int(expected.sum()),
                int(found.sum()),
                float(error),
                int(differing[0]) if len(differing) else None,
                first_difference(runs[0][name], in_lava[name]),
                traced.differences.get(name),
            )
        )
    return Trace(tuple(rows), lava)
