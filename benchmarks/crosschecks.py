"""Our operation counts beside NeuroBench's, and our Loihi 1 energy beside SANA-FE's.

    python benchmarks/crosschecks.py MODEL RECORDING [--steps 40] [--side 32]

MODEL is an snn-hybrid detector: its spikes are binary, like those of SANA-FE's Loihi 1.
SANA-FE models one chip, so it gets the busiest square of the input, with the same weights. It runs
one layer at a time, fed our spikes, on our placement, and works out the layer's spikes itself.
"""

import argparse
import math
from dataclasses import replace

import numpy as np
import sanafe
import torch
from neurobench.metrics.workload import SynapticOperations
from neurobench.models import TorchModel
from scipy.ndimage import uniform_filter

import oddspike
from oddspike import deploy
from oddspike.deploy import rules
from oddspike.deploy.chip.mapping import Placement
from oddspike.deploy.engines.comparison import with_all_outputs
from oddspike.deploy.synapses import synapse_matrix
from oddspike.network import INPUT, Network
from oddspike.registers import per_channel
from oddspike.spikes import Spikes
from oddspike.windowing import cleaned

NEURONS_PER_CORE = 1024


def neurobench_accumulates(network: Network, inputs: Spikes) -> int:
    """Counted by its hooks on the snnTorch module, a step at a time to stay exact in float32."""
    model, metric = TorchModel(deploy.QuantisedSnn(network)), SynapticOperations()
    model.register_hooks()
    for image in torch.tensor(inputs.to_dense()).float().split(1):
        with torch.no_grad():
            metric(model, model(image), (image,))
        model.reset_hooks()
    return metric.AC + metric.MAC


def cropped(network: Network, inputs: Spikes, side: int) -> tuple[Network, Spikes]:
    frames = inputs.to_dense()
    busy = uniform_filter(frames.sum(axis=(0, 1)).astype(float), side, origin=-(side // 2))
    busy = busy[: len(busy) - side + 1, : busy.shape[1] - side + 1]
    y, x = np.unravel_index(busy.argmax(), busy.shape)
    shapes, layers = {INPUT: (network.input_shape[0], side, side)}, []
    for layer in network.layers:
        first = layer.projections[0]
        shapes[layer.name] = rules.conv_shape(first, shapes[first.source])
        layers.append(replace(layer, shape=shapes[layer.name]))
    small = replace(network, input_shape=shapes[INPUT], layers=tuple(layers))
    return small, Spikes.from_dense(frames[:, :, y : y + side, x : x + side])


def sanafe_layer(at: Placement, spikes: dict[str, Spikes]) -> dict:
    layer, n_steps = at.layer, spikes[INPUT].n_steps
    chip, net = sanafe.load_loihi(), sanafe.Network()
    cores = [core for tile in chip.tiles for core in tile.cores]
    hardware = {"default_synapse_hw_name": "loihi_conv_synapse", "soma_hw_name": "loihi_lif"}
    group = net.create_neuron_group("layer", math.prod(layer.shape), **hardware)
    constants = [
        {"threshold": float(vth), "leak_decay": 1 - dv / 4096, "bias": bias / 64}
        for vth, dv, bias in zip(
            *(per_channel(layer, f) for f in ("vth", "dv", "bias")), strict=True
        )
    ]
    for i, core in enumerate(at.core_of_neuron()):
        group[i].set_attributes(model_attributes=constants[i % layer.shape[0]])
        group[i].map_to_core(cores[core])
    slot = at.cores * NEURONS_PER_CORE
    for k, projection in enumerate(layer.projections):
        sent = spikes[projection.source]
        trains = sent.to_dense().transpose(2, 3, 1, 0).reshape(-1, n_steps).astype(bool)
        trains = np.pad(trains, ((0, 0), (projection.delay, 0)))[:, :n_steps]
        firing = np.flatnonzero(trains.any(axis=1))  # silent sources cost nothing
        if not len(firing):
            continue
        source = net.create_neuron_group(f"source{k}", len(firing))
        for i, train in enumerate(trains[firing].tolist()):
            core, unit = divmod(slot + i, NEURONS_PER_CORE)
            source[i].set_attributes(f"loihi_inputs[{unit}]", model_attributes={"spikes": train})
            source[i].map_to_core(cores[core])
        slot += len(firing)
        matrix = synapse_matrix(projection, sent.shape, layer.shape)[:, firing].tocoo()
        pairs = list(zip(matrix.col.tolist(), matrix.row.tolist(), strict=True))
        source.connect_neurons_sparse(group, {"weight": matrix.data.astype(float).tolist()}, pairs)
    simulator = sanafe.SpikingChip(chip)
    simulator.load(net)
    return simulator.sim(n_steps, timing_model="simple", processing_threads=1)


def check(network: Network, inputs: Spikes, step_us: int, side: int) -> None:
    engine = deploy.FastEngine(network)
    engine.run(inputs)
    ours = sum(ops.accumulates + ops.multiply_accumulates for ops in engine.ops())
    counted = neurobench_accumulates(network, inputs)
    print(f"synaptic operations: ours {ours:,}, NeuroBench {counted:,}")

    network, inputs = cropped(with_all_outputs(network), inputs, side)
    engine = deploy.FastEngine(network)
    spikes = {INPUT: inputs} | engine.run(inputs)
    theirs = [sanafe_layer(at, spikes) for at in deploy.fit(network, "loihi1").placements]
    estimate = deploy.estimate(network, inputs, step_us, "loihi1")
    windows = inputs.n_steps * step_us / 50_000
    parts = {part["name"]: part["uj_per_50ms"]["value"] for part in estimate["energy_parts"]}
    their_uj = {k: 1e6 * sum(r["energy"][k] for r in theirs) / windows for k in theirs[0]["energy"]}
    our_uj = estimate["dynamic_energy_uj_per_50ms"]["value"]
    print(
        f"synaptic operations in the square: ours {sum(o.accumulates for o in engine.ops()):,}, "
        f"SANA-FE {sum(result['spikes'] for result in theirs):,}\n"
        f"dynamic µJ for 50 ms: ours {our_uj:.3f}, SANA-FE {their_uj['total']:.3f} "
        f"({our_uj / their_uj['total'] - 1:+.1%})\n"
        f"  ours: { {k: round(uj, 3) for k, uj in parts.items() if k != 'static'} }\n"
        f"  SANA-FE: { {k: round(uj, 3) for k, uj in their_uj.items()} }\n"
        f"µs a step: ours {estimate['step_time_us']['value']:.1f}, SANA-FE's slowest layer "
        f"{1e6 * max(result['sim_time'] for result in theirs) / inputs.n_steps:.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("recording")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--side", type=int, default=32)
    options = parser.parse_args()
    detector = oddspike.load(options.model)
    model, recording = detector.model, oddspike.read(options.recording)
    inputs = model.encode(cleaned(recording, detector.hot_pixels)).steps(0, options.steps)
    check(model.network, inputs, model.step_us, options.side)


if __name__ == "__main__":
    main()
