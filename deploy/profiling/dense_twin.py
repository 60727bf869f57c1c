"""A network's layers as an ordinary ReLU network in ONNX, to time beside it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np
import onnx

from oddspike.deploy import rules
from oddspike.deploy.export.onnx_graph import FLOAT, Graph, conv_attributes
from oddspike.network import INPUT, AnyLayer, Conv, Network, Projection, Shape
from oddspike.ops import LayerOps

_SCALE = np.float32(1 / 256)


def twin_ops(layer: LayerOps, flush_steps: int = 0) -> LayerOps:
    """The work of a layer's twin. It skips no zero, but has no pipeline to run flush steps for."""
    if layer.on_host:
        return layer
    macs, updates = (
        n / (1 + flush_steps) for n in (layer.dense_multiply_accumulates, layer.neuron_updates)
    )
    return replace(layer, accumulates=0, multiply_accumulates=macs, neuron_updates=updates)


def dense_twin(network: Network, int8: bool) -> onnx.ModelProto:
    """One step, for timing only. Delayed copies of a source come stacked, as further channels."""
    graph, known = Graph(), rules.shapes(network)
    now: dict[str, str] = {}

    def rounded(value: str) -> str:
        # onnxruntime fuses what lies between such pairs into its integer kernels.
        if not int8:
            return value
        value = graph.node("QuantizeLinear", value, _SCALE, np.uint8(0))
        return graph.node("DequantizeLinear", value, _SCALE, np.uint8(0))

    for layer in network.layers:
        parts = []
        for i, group in enumerate(_stackable(layer)):
            source = group[0].source
            frames = [now[source] for p in group if source != INPUT and not p.delay]
            if n_given := len(group) - len(frames):
                channels, height, width = known[source]
                shape = channels * n_given, height, width
                frames.append(rounded(graph.input(f"{layer.name}/in{i}", FLOAT, shape)))
            stack = rounded(graph.node("Concat", *frames, axis=1)) if frames[1:] else frames[0]
            parts.append(rounded(_weigh(graph, group, stack, layer.shape, int8, rounded)))
        parts = parts or [graph.input(f"{layer.name}/in", FLOAT, layer.shape)]
        total = reduce(lambda a, b: rounded(graph.node("Add", a, b)), parts)
        now[layer.name] = total if int8 else graph.node("Relu", total)
    for name in network.outputs:
        graph.output(name, now[name], FLOAT, known[name])
    return graph.model()


def _stackable(layer: AnyLayer) -> list[list[Projection]]:
    groups = defaultdict(list)
    for i, p in enumerate(layer.projections):
        geometry = (str(conv_attributes(p)), p.groups > 1 and i) if isinstance(p, Conv) else None
        groups[p.source, p.weight.shape, geometry].append(p)
    return list(groups.values())


def _weigh(
    graph: Graph,
    group: list[Projection],
    stack: str,
    target: Shape,
    int8: bool,
    rounded: Callable[[str], str],
) -> str:
    first, joined = group[0], np.concatenate([p.weight for p in group], axis=1) // 2
    joined = joined if isinstance(first, Conv) else joined.T
    weight: str | np.ndarray = (joined * _SCALE).astype(np.float32)
    if int8:
        weight = graph.node("DequantizeLinear", joined.astype(np.int8), _SCALE, np.int8(0))
    if isinstance(first, Conv):
        return graph.node("Conv", stack, weight, **conv_attributes(first))
    flat = graph.node("MatMul", rounded(graph.node("Flatten", stack)), weight)
    return graph.node("Reshape", rounded(flat), np.array([1, *target], np.int64))
