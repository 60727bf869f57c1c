"""One step of an integer network as an ONNX graph, with its state passed in and out."""

from collections.abc import Callable
from functools import cache, partial, reduce
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from oddspike import __version__, registers
from oddspike.deploy import rules
from oddspike.errors import OddspikeError
from oddspike.memoryless import has_current, is_memoryless, sum_threshold
from oddspike.network import (
    INPUT,
    MAX_MESSAGE,
    Conv,
    GradedLayer,
    Layer,
    Network,
    Projection,
    Shape,
)

OPSET, IR_VERSION = 18, 8
NEXT = "next/"
"""Before the name of a state input, it names the output to feed back into that input."""
FLOAT, DOUBLE, INT, BOOL = (getattr(TensorProto, t) for t in ("FLOAT", "DOUBLE", "INT32", "BOOL"))


class Graph:
    """A list of nodes that names its own values. Arguments are names, or arrays for constants."""

    def __init__(self) -> None:
        self._serial = count()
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
        result = f"/{operator}_{next(self._serial)}"
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def cast(self, value: str, kind: int) -> str:
        return self.node("Cast", value, to=kind)

    def branch(self, build: Callable[["Graph"], str], kind: int, shape: Shape) -> onnx.GraphProto:
        """A branch for an ``If`` node, which gives the value that ``build`` adds to it."""
        inner = Graph()
        inner._serial = self._serial
        result = helper.make_tensor_value_info(build(inner), kind, [1, *map(int, shape)])
        return helper.make_graph(inner._nodes, result.name, [], [result], inner._constants)

    def model(self) -> onnx.ModelProto:
        return helper.make_model(
            helper.make_graph(self._nodes, "step", self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="oddspike",
            producer_version=__version__,
        )

    def _constant(self, value: np.ndarray) -> str:
        name = f"/constant_{next(self._serial)}"
        self._constants.append(numpy_helper.from_array(np.array(value, order="C"), name))
        return name


def to_onnx(network: Network) -> onnx.ModelProto:
    """A graph from ``input`` to an output for each layer: boolean, or int32 if it is graded.

    All have the shape (1, channels, height, width). Every other input is state: it starts at zero,
    and then takes the output ``next/NAME``. A projection whose source is silent is skipped.
    """
    rules.check_network(network)
    graph, known = Graph(), rules.shapes(network)
    now = {INPUT: graph.input(INPUT, FLOAT, network.input_shape)}
    past = {
        name: [graph.input(f"{name}/past{k + 1}", FLOAT, known[name]) for k in range(delay)]
        for name, delay in rules.longest_delays(network).items()
    }

    @cache
    def has_spikes(frame: str) -> str:
        return graph.cast(graph.node("ReduceMax", graph.node("Abs", frame), keepdims=0), BOOL)

    for layer in network.layers:
        parts, zeros = [], partial(_zeros, shape=layer.shape)
        for p in layer.projections:
            frame = past[p.source][p.delay - 1] if p.delay else now[p.source]
            weigh = partial(_exact_sum, network=network, projection=p, source=frame, to=layer.shape)
            then, otherwise = (graph.branch(build, INT, layer.shape) for build in (weigh, zeros))
            parts.append(
                graph.node("If", has_spikes(frame), then_branch=then, else_branch=otherwise)
            )
        total = reduce(partial(graph.node, "Add"), parts or [zeros(graph)])
        if isinstance(layer, GradedLayer):
            sent = _graded_neurons(graph, layer, total)
        elif is_memoryless(network, layer):
            sent = graph.node("Greater", total, sum_threshold(layer).astype(np.int32))
        else:
            sent = _lif_neurons(graph, layer, total)
        graph.output(layer.name, sent, INT if isinstance(layer, GradedLayer) else BOOL, layer.shape)
        now[layer.name] = graph.cast(sent, FLOAT)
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


def _weigh(graph: Graph, projection: Projection, source: str, target: Shape) -> str:
    """A projection's weighted sum, in float32."""
    weight = projection.weight.astype(np.float32)
    if isinstance(projection, Conv):
        return graph.node("Conv", source, weight, **conv_attributes(projection))
    flat = graph.node("MatMul", graph.node("Flatten", source), weight.T)
    return graph.node("Reshape", flat, np.array([-1, *target], np.int64))


def _zeros(graph: Graph, shape: Shape) -> str:
    zero = numpy_helper.from_array(np.zeros(1, np.int32))
    return graph.node("ConstantOfShape", np.array([1, *shape], np.int64), value=zero)


def _exact_sum(
    graph: Graph, network: Network, projection: Projection, source: str, to: Shape
) -> str:
    """A projection's shifted sum, as int32, wrapped at 32 bits before the shift.

    onnxruntime convolves only in float32. So graded values go through as a batch of digits, each
    small enough for an exact sum.
    """
    dtype: np.dtype
    if rules.fits_float32(network, projection):
        total, dtype = _weigh(graph, projection, source, to), np.dtype(np.float32)
    else:
        digit_bits = rules.FLOAT32_BITS - rules.total_weight(projection).bit_length()
        if digit_bits < 1:
            raise OddspikeError(
                f"the weights from {projection.source!r} add up to more than ONNX's float32 holds "
                "exactly. Use the fast engine, or smaller weights."
            )
        value_bits = registers.message_range(network, projection.source)[1].bit_length()
        units = 2.0 ** np.arange(0, value_bits, digit_bits).reshape(-1, 1, 1, 1)
        base = np.float32(2**digit_bits)
        carried = np.where(units < units.max(), 1 / base, 0)  # the top digit keeps the sign
        tops = graph.node("Floor", graph.node("Mul", source, (1 / units).astype(np.float32)))
        higher = graph.node("Floor", graph.node("Mul", tops, carried.astype(np.float32)))
        digits = graph.node("Sub", tops, graph.node("Mul", higher, base))
        sums = graph.node("Mul", graph.cast(_weigh(graph, projection, digits, to), DOUBLE), units)
        total, dtype = graph.node("ReduceSum", sums, np.zeros(1, np.int64)), np.dtype(np.float64)
        centred = graph.node("Add", total, np.float64(2**31))
        turns = graph.node("Floor", graph.node("Div", centred, np.float64(2**32)))
        total = graph.node("Sub", total, graph.node("Mul", turns, np.float64(2**32)))
    if projection.shift:
        total = graph.node("Floor", graph.node("Mul", total, dtype.type(0.5**projection.shift)))
    return graph.cast(total, INT)


def _graded_neurons(graph: Graph, layer: GradedLayer, total: str) -> str:
    total = graph.node("Add", total, registers.column(layer, "bias").astype(np.int32))
    fired = graph.cast(graph.node("Greater", total, np.int32(layer.vth)), INT)
    return graph.node("Mul", graph.node("Min", total, np.int32(MAX_MESSAGE)), fired)


def _decayed(graph: Graph, name: str, layer: Layer, keep: np.ndarray) -> str:
    """A new state input times keep / 4096. The cast rounds towards zero, as the chip does."""
    state = graph.cast(graph.input(name, INT, layer.shape), DOUBLE)
    return graph.cast(graph.node("Mul", state, keep / registers.DECAY_UNIT), INT)


def _lif_neurons(graph: Graph, layer: Layer, total: str) -> str:
    du, dv, vth, bias = (
        registers.column(layer, f).astype(np.int32) for f in ("du", "dv", "vth", "bias")
    )
    u_name, v_name, limit = f"{layer.name}/u", f"{layer.name}/v", np.int32(registers.MAX_VOLTAGE)
    u = graph.node("Mul", total, np.int32(registers.WEIGHT_SCALE))
    if has_current(layer):
        u = graph.node("Add", u, _decayed(graph, u_name, layer, registers.NO_CURRENT - du))
    low = graph.cast(graph.node("Less", u, -limit), INT)
    high = graph.cast(graph.node("Greater", u, np.int32(limit + 1)), INT)
    u = graph.node("Add", u, graph.node("Mul", graph.node("Sub", low, high), np.int32(2**24)))
    if has_current(layer):
        graph.output(NEXT + u_name, u, INT, layer.shape)
    v = graph.node("Add", u, _decayed(graph, v_name, layer, registers.DECAY_UNIT - dv))
    v = graph.node("Clip", graph.node("Add", v, bias), -limit, limit)
    fired = graph.node("Greater", v, vth * registers.WEIGHT_SCALE)
    quiet = graph.cast(graph.node("Not", fired), INT)
    graph.output(NEXT + v_name, graph.node("Mul", v, quiet), INT, layer.shape)
    return fired
