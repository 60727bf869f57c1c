"""An integer network as a NIR graph, whose equations are those of the chip under Euler steps."""

import math

import nir
import numpy as np

from oddspike import __version__
from oddspike.deploy import rules
from oddspike.deploy.synapses import full_kernel
from oddspike.errors import OddspikeError
from oddspike.memoryless import has_current
from oddspike.network import INPUT, Conv, Layer, Network, Projection, Shape
from oddspike.registers import DECAY_UNIT, WEIGHT_SCALE, column

_NO_LEAK_STEPS = 2.0**40


def to_nir(network: Network, step_us: int) -> nir.NIRGraph:
    """Describe a network of LIF neurons. Weights and thresholds keep their integer values.

    Args:
        network: The integer network. NIR has no graded neurons, and does not round sums.
        step_us: The length of a step, which is also stored in the metadata.
    """
    rules.check_network(network)
    known, step_s = rules.shapes(network), step_us / 1e6
    nodes: dict[str, nir.NIRNode] = {INPUT: nir.Input(np.array(_shape(network.input_shape)))}
    edges: list[tuple[str, str]] = []
    for layer in network.layers:
        if not isinstance(layer, Layer) or any(p.shift for p in layer.projections):
            raise OddspikeError(
                f"layer {layer.name!r} has graded spikes or shifted sums, which NIR cannot "
                "describe. Export it as ONNX, or train a detector of binary LIF neurons, with "
                "`--target loihi1` or `--model snn-hybrid`."
            )
        nodes[layer.name] = _neurons(layer, step_s)
        for i, projection in enumerate(layer.projections):
            chain = _synapses(projection, known[projection.source], layer.shape)
            # Simulators that take steps give a connection from a layer to itself one anyway.
            if projection.delay > (projection.source == layer.name):
                seconds = np.full(_shape(known[projection.source]), projection.delay * step_s)
                chain.insert(0, nir.Delay(seconds))
            names = [f"{layer.name}:{i}:{type(node).__name__}" for node in chain]
            nodes |= zip(names, chain, strict=True)
            edges += zip([projection.source, *names], [*names, layer.name], strict=True)
    for name in network.outputs:
        nodes[f"{name}:output"] = nir.Output(np.array(_shape(known[name])))
        edges.append((name, f"{name}:output"))
    metadata = {"oddspike": __version__, "step_us": step_us, "graded_input": network.graded_input}
    # NIR's own check of shapes assumes square kernels.
    return nir.NIRGraph(nodes, edges, metadata, type_check=False)


def _shape(shape: Shape) -> tuple[int, ...]:
    return shape[:1] if math.prod(shape[1:]) == 1 else shape


def _neurons(layer: Layer, step_s: float) -> nir.NIRNode:
    def each(values: np.ndarray) -> np.ndarray:
        spread = np.broadcast_to(values, layer.shape)
        return spread.reshape(_shape(layer.shape)).astype(np.float64)

    du, dv, vth, bias = (column(layer, f) for f in ("du", "dv", "vth", "bias"))
    syn_steps = DECAY_UNIT / (du + 1)
    mem_steps = np.where(dv, DECAY_UNIT / np.maximum(dv, 1), _NO_LEAK_STEPS)
    shared = {
        "r": each(mem_steps),
        "v_leak": each(bias / WEIGHT_SCALE * mem_steps),
        "v_threshold": each(vth),
    }
    if not has_current(layer):
        return nir.LIF(tau=each(mem_steps * step_s), **shared)
    taus = {"tau_syn": each(syn_steps * step_s), "tau_mem": each(mem_steps * step_s)}
    return nir.CubaLIF(**taus, w_in=each(syn_steps), **shared)


def _synapses(projection: Projection, source: Shape, target: Shape) -> list[nir.NIRNode]:
    def flatten(shape: Shape) -> nir.Flatten:
        return nir.Flatten({"input": np.array(shape)}, start_dim=0)

    from_image, to_image = len(_shape(source)) > 1, len(_shape(target)) > 1
    if not isinstance(projection, Conv):
        return [flatten(source)] * from_image + [nir.Linear(projection.weight.astype(np.float32))]
    weight = full_kernel(projection).astype(np.float32)
    if not (from_image or to_image) and weight.shape[2:] == (1, 1) and not any(projection.padding):
        return [nir.Linear(weight[:, :, 0, 0])]
    geometry = projection.stride, projection.padding, projection.dilation
    conv = nir.Conv2d(source[1:], weight, *geometry, 1, np.zeros(len(weight), np.float32))
    return [conv] if to_image else [conv, flatten(target)]
