"""A NIR graph as an integer network."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import nir
import numpy as np

from oddspike.deploy.conversion.float_layers import FloatLayer, per_channel, per_neuron
from oddspike.deploy.conversion.folding import (
    Signal,
    Unconvertible,
    naming,
    numeric_padding,
    pair,
    window,
)
from oddspike.deploy.conversion.marks import as_shape
from oddspike.deploy.conversion.quantise import HEADROOM, quantise
from oddspike.deploy.rules import check_network
from oddspike.errors import OddspikeError
from oddspike.network import INPUT, Conv, Network

_NEURONS = (nir.IF, nir.LIF, nir.CubaLIF)
_DIGITS = 6
"""Constants are often float32, whose noise would otherwise turn a gain of 1 into 0.9999999."""


def from_nir(source: nir.NIRGraph | Path | str, step_us: float | None = None) -> Network:
    """Quantise a NIR graph or file under Euler steps of ``step_us``.

    Args:
        source: The graph, or the path of its file.
        step_us: The length of a step. NIR's time is continuous, so it must be given, unless
            oddspike wrote the graph.
    """
    graph = source if isinstance(source, nir.NIRGraph) else _read(Path(source))
    step_us = step_us or graph.metadata.get("step_us")
    if not step_us or not 0 < step_us < math.inf:
        raise OddspikeError(
            "the NIR graph does not say how long a step is. Give step_us: snnTorch exports for 100."
        )
    try:
        return _converted(graph, step_us)
    except (ValueError, IndexError, RuntimeError) as error:
        raise OddspikeError(
            f"the shapes in the NIR graph do not fit together ({error}). Give every neuron's "
            "constants the full shape of its layer."
        ) from error


def _converted(graph: nir.NIRGraph, step_us: float) -> Network:
    nodes, edges = _flattened(graph)
    if len(graph.inputs) != 1:
        raise OddspikeError(f"the NIR graph has {len(graph.inputs)} inputs. Join them into one.")
    reader = _Reader(nodes, edges, next(iter(graph.inputs)), step_us / 1e6)
    layers = [reader.layer(name) for name, node in nodes.items() if isinstance(node, _NEURONS)]
    if "oddspike" not in graph.metadata:
        layers = [replace(layer, peak=_largest_current(layer) / HEADROOM) for layer in layers]
    network = quantise(
        _in_order(layers),
        reader.signal(reader.input).shape,
        tuple(dict.fromkeys(map(reader.output, graph.outputs))),
        bool(graph.metadata.get("graded_input", False)),
    )
    check_network(network)
    return network


def _read(path: Path) -> nir.NIRGraph:
    try:
        graph = nir.read(path, type_check=False)
    except (OSError, KeyError, ValueError, TypeError, AssertionError) as error:
        raise OddspikeError(f"cannot read {path} as NIR ({error}). Export it again.") from error
    if not isinstance(graph, nir.NIRGraph):
        raise OddspikeError(f"{path} holds a single NIR node. Export a whole graph.")
    return graph


def _flattened(graph: nir.NIRGraph) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    """The nodes and edges, with each subgraph's own in its place."""
    nodes, edges, entries, exits = {}, [], {}, {}
    for name, node in graph.nodes.items():
        if not isinstance(node, nir.NIRGraph):
            nodes[name] = node
            continue
        if len(node.inputs) != 1 or len(node.outputs) != 1:
            raise Unconvertible("a subgraph needs one input and one output").at(name)
        inner_nodes, inner_edges = _flattened(node)
        nodes |= {f"{name}.{key}": value for key, value in inner_nodes.items()}
        edges += [(f"{name}.{a}", f"{name}.{b}") for a, b in inner_edges]
        entries[name], exits[name] = (
            f"{name}.{next(iter(x))}" for x in (node.inputs, node.outputs)
        )
    return nodes, edges + [(exits.get(a, a), entries.get(b, b)) for a, b in graph.edges]


class _Reader:
    def __init__(
        self, nodes: dict[str, Any], edges: list[tuple[str, str]], input: str, step_s: float
    ) -> None:
        self._nodes, self._edges, self.input, self._step_s = nodes, edges, input, step_s
        self._open: set[str] = set()

    def signal(self, name: str) -> Signal:
        """What leaves a node."""
        node: Any = self._nodes.get(name)
        with naming(name):
            if name == self.input:
                return Signal.of_spikes(INPUT, as_shape(node.input_type["input"].tolist()))
            if isinstance(node, _NEURONS):
                return Signal.of_spikes(name, as_shape(np.shape(node.v_threshold)))
            arriving = self._arriving(name)
            if not arriving:
                raise Unconvertible("nothing leads into it. Connect or remove it")
            return self._through(node, sum(arriving[1:], arriving[0]))

    def output(self, name: str) -> str:
        spikes = self.signal(name).plain_spikes()
        if spikes is None or spikes.delay or spikes.source == INPUT:
            raise Unconvertible("only spikes leave the chip. End with spiking neurons").at(name)
        return spikes.source

    def layer(self, name: str) -> FloatLayer:
        node, shape = self._nodes[name], self.signal(name).shape

        def constant(field: str, otherwise: float = 0.0) -> np.ndarray:
            return per_channel(np.asarray(getattr(node, field, otherwise)), shape, field)

        with naming(name), np.errstate(all="ignore"):
            if constant("v_reset").any():
                raise Unconvertible("the chip resets to zero. Shift its voltages by v_reset")
            syn = self._step_s / constant("tau_syn", self._step_s)
            mem = self._step_s / constant("tau_mem" if hasattr(node, "tau_mem") else "tau", np.inf)
            if max(syn.max(), mem.max()).round(_DIGITS) > 1 or min(syn.min(), mem.min()) < 0:
                raise Unconvertible(
                    "a time constant is shorter than a step. Give a smaller step_us"
                )
            rate = self._step_s if isinstance(node, nir.IF) else mem
            gain = constant("w_in", 1.0) * syn * constant("r") * rate
            gain = np.where(gain.round(_DIGITS) == 1, 1.0, gain)
            v_leak = per_neuron(np.asarray(getattr(node, "v_leak", 0.0)), shape)
            drive = sum(self._arriving(name), Signal(shape, (), np.zeros((1, 1, 1))))
            return FloatLayer(
                name,
                drive.reshaped(shape).affine(gain[:, None, None]),
                alpha=(1 - syn).round(_DIGITS),
                beta=(1 - mem).round(_DIGITS),
                threshold=constant("v_threshold"),
                leak=(v_leak * mem[:, None, None]).round(2 * _DIGITS - 3),
            )

    def _arriving(self, name: str) -> list[Signal]:
        if name in self._open:
            raise Unconvertible("it is in a loop without neurons. Put some in")
        self._open.add(name)
        signals = [self.signal(source) for source, target in self._edges if target == name]
        self._open.remove(name)
        return signals

    def _through(self, node: Any, signal: Signal) -> Signal:
        match node:
            case nir.Input() | nir.Output() | nir.Flatten():
                return signal  # a matrix flattens what it is given
            case nir.Linear() | nir.Affine():
                weight, bias = np.asarray(node.weight, float), getattr(node, "bias", 0.0)
                return signal.multiplied(weight).affine(1.0, bias)
            case nir.Conv2d():
                weight = np.asarray(node.weight, float)
                padding = numeric_padding(node.padding, weight.shape[2:], node.dilation)
                geometry = pair(node.stride), padding, pair(node.dilation), int(node.groups)
                bias = np.reshape(node.bias, (-1, 1, 1))
                return signal.convolved(Conv("", weight, *geometry)).affine(1.0, bias)
            case nir.SumPool2d() | nir.AvgPool2d():
                size = pair(node.kernel_size)
                pool = window(signal.shape[0], size, pair(node.stride), pair(node.padding))
                divisor = math.prod(size) if isinstance(node, nir.AvgPool2d) else 1
                return signal.convolved(pool).affine(1 / divisor)
            case nir.Scale():
                return signal.affine(node.scale)
            case nir.Delay():
                steps = np.unique((node.delay / self._step_s).round(3))
                if len(steps) > 1 or steps[0] % 1 or steps[0] < 0:
                    raise Unconvertible("its delays must all be the same whole number of steps")
                return signal.delayed(int(steps[0]))
        raise Unconvertible(
            f"the chip has no {type(node).__name__} node. Use IF, LIF or CubaLIF neurons, "
            "joined by Conv2d, Linear, Affine, pooling, Scale and Delay"
        )


def _largest_current(layer: FloatLayer) -> float:
    """With no sample to measure on, assume that every input can spike at every step."""
    rows = (path.weight.reshape(len(path.weight), -1) for _, path in layer.drive.paths)
    in_one_step = sum(((np.abs(row).sum(1) + np.abs(row.sum(1))) / 2).max() for row in rows)
    return (in_one_step + np.abs(layer.drive.constant).max()) / max(1 - layer.alpha.max(), 1 / 4096)


def _in_order(layers: list[FloatLayer]) -> list[FloatLayer]:
    """Sources first. A connection that closes a loop without any delay is given one step."""
    ordered: list[FloatLayer] = []
    waiting, known = list(layers), {INPUT}
    while waiting:
        unmet = [
            {p.source for _, p in a.drive.paths if not p.delay} - known - {a.name} for a in waiting
        ]
        fed = [any(p.source in known for _, p in a.drive.paths) for a in waiting]
        layer = waiting.pop(min(range(len(waiting)), key=lambda i: (bool(unmet[i]), not fed[i])))
        paths = tuple(
            (shape, p if p.source in known else replace(p, delay=max(p.delay, 1)))
            for shape, p in layer.drive.paths
        )
        ordered.append(replace(layer, drive=replace(layer.drive, paths=paths)))
        known.add(layer.name)
    return ordered
