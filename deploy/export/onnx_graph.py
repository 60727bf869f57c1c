"""One step of an integer network as an ONNX graph, with its state passed in and out."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from oddspike import __version__
from oddspike.deploy import rules
from oddspike.network import INPUT, Conv, Layer, Network, Projection, Shape

OPSET, IR_VERSION = 18, 8
NEXT = "next/"
"""Before the name of a state input, it names the output to feed back into that input."""
FLOAT, DOUBLE, INT, BOOL = (getattr(TensorProto, t) for t in ("FLOAT", "DOUBLE", "INT32", "BOOL"))


class Graph:
    """A list of nodes that names its own values. Arguments are names, or arrays for constants."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, kind: int, shape: Shape) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, [1, *map(int, shape)]))
        return name

    def output(self, name: str, value: str, kind: int, shape: Shape) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, [1, *map(int, shape)]))

    def node(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        names = [a if isinstance(a, str) else self._constant(a) for a in arguments]
        result = f"/{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def cast(self, value: str, kind: int) -> str:
        return self.node("Cast", value, to=kind)

    def model(self) -> onnx.ModelProto:
        return helper.make_model(
            helper.make_graph(self._nodes, "step", self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="oddspike",
            producer_version=__version__,
        )

    def _constant(self, value: np.ndarray) -> str:
        name = f"/constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(value, order="C"), name))
        return name


def to_onnx(network: Network) -> onnx.ModelProto:
    """A graph from ``input`` to a boolean output for each layer, exact while sums are below 2²⁴.

    Every other input is state: it starts at zero, and then takes the output ``next/NAME``.
    """
    rules.check_network(network)
    graph, known = Graph(), rules.shapes(network)
    now = {INPUT: graph.input(INPUT, FLOAT, network.input_shape)}
    past = {
        name: [graph.input(f"{name}/past{k + 1}", FLOAT, known[name]) for k in range(delay)]
        for name, delay in rules.longest_delays(network).items()
    }
    for layer in network.layers:
        parts = [
            weigh(graph, p, past[p.source][p.delay - 1] if p.delay else now[p.source], layer.shape)
            for p in layer.projections
        ]
        total = graph.node(
            "Sum", *parts or [graph.node("Identity", np.zeros((1, *layer.shape), "f"))]
        )
        if rules.is_memoryless(network, layer):
            fired = graph.node("Greater", total, _column(rules.sum_threshold(layer), np.float32))
        else:
            fired = _neurons(graph, layer, total)
        graph.output(layer.name, fired, BOOL, layer.shape)
        now[layer.name] = graph.cast(fired, FLOAT)
    for name, frames in past.items():
        for slot, newer in zip(frames, [now[name], *frames], strict=False):
            graph.output(NEXT + slot, newer, FLOAT, known[name])
    return graph.model()


def conv_attributes(conv: Conv) -> dict[str, Any]:
    return {
        "strides": [int(n) for n in conv.stride],
        "pads": [int(n) for n in conv.padding] * 2,
        "dilations": [int(n) for n in conv.dilation],
        "group": int(conv.groups),
    }


def weigh(graph: Graph, projection: Projection, source: str, target: Shape) -> str:
    """A projection's weighted sum, in float32."""
    weight = projection.weight.astype(np.float32)
    if isinstance(projection, Conv):
        return graph.node("Conv", source, weight, **conv_attributes(projection))
    flat = graph.node("MatMul", graph.node("Flatten", source), weight.T)
    return graph.node("Reshape", flat, np.array([1, *target], np.int64))


def _column(values: np.ndarray, dtype: type = np.int32) -> np.ndarray:
    return values.astype(dtype)[:, None, None]


def _decayed(graph: Graph, name: str, layer: Layer, keep: np.ndarray) -> str:
    """A new state input times keep / 4096. The cast rounds towards zero, as the chip does."""
    state = graph.cast(graph.input(name, INT, layer.shape), DOUBLE)
    return graph.cast(graph.node("Mul", state, _column(keep / rules.DECAY_UNIT, np.float64)), INT)


def _neurons(graph: Graph, layer: Layer, total: str) -> str:
    du, dv, vth, bias = (rules.per_channel(layer, f) for f in ("du", "dv", "vth", "bias"))
    u_name, v_name, limit = f"{layer.name}/u", f"{layer.name}/v", np.int32(rules.MAX_VOLTAGE)
    u = graph.node("Mul", graph.cast(total, INT), np.int32(rules.WEIGHT_SCALE))
    if rules.has_current(layer):
        u = graph.node("Add", u, _decayed(graph, u_name, layer, rules.NO_CURRENT - du))
    low = graph.cast(graph.node("Less", u, -limit), INT)
    high = graph.cast(graph.node("Greater", u, np.int32(limit + 1)), INT)
    u = graph.node("Add", u, graph.node("Mul", graph.node("Sub", low, high), np.int32(2**24)))
    if rules.has_current(layer):
        graph.output(NEXT + u_name, u, INT, layer.shape)
    v = graph.node("Add", u, _decayed(graph, v_name, layer, rules.DECAY_UNIT - dv))
    v = graph.node("Clip", graph.node("Add", v, _column(bias)), -limit, limit)
    fired = graph.node("Greater", v, _column(vth * rules.WEIGHT_SCALE))
    quiet = graph.cast(graph.node("Not", fired), INT)
    graph.output(NEXT + v_name, graph.node("Mul", v, quiet), INT, layer.shape)
    return fired
