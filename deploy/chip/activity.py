"""What each core would do in a step, measured by running the network."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from oddspike.deploy import rules
from oddspike.deploy.chip.mapping import Fit, Placement
from oddspike.deploy.engines.comparison import with_all_outputs
from oddspike.deploy.fast.engine import FastEngine
from oddspike.deploy.synapses import fan_out
from oddspike.deploy.timing import lags
from oddspike.network import INPUT, Conv, Network, Projection, Shape
from oddspike.spikes import Spikes

SYNAPSE_WORK = ("conv_synapse", "dense_synapse", "message")
NEURON_WORK = ("idle_neuron", "active_neuron", "spike")
"""The names of the fields of ``Costs``."""
_SAMPLED_CYCLES = 48


@dataclass(frozen=True, eq=False)
class _Route:
    projection: Projection
    synapses: np.ndarray
    messages: np.ndarray
    tile: np.ndarray | None
    """For each source neuron, the tile under it. None if its work spreads over all the cores."""


def measure_activity(
    network: Network, fit: Fit, inputs: Spikes, period: int = 1
) -> dict[str, np.ndarray]:
    """For each kind of work, its count by step and core, on some cycles spread over the input.

    A cycle is ``period`` steps in a row, among which the work may differ a lot. A neuron is active
    if it spikes or has a voltage. A convolution's work for a spike is assigned to the cores at
    that spike's position, which overstates the busiest core a little.
    """
    engine, known = FastEngine(with_all_outputs(network), keep_voltages=True), rules.shapes(network)
    routes = [
        [_route(p, known[p.source], at) for p in at.layer.projections] for at in fit.placements
    ]
    cores = [placement.core_of_neuron() for placement in fit.placements]
    past: deque[dict[str, Spikes]] = deque(maxlen=1 + max(rules.longest_delays(network).values()))
    sampled, spacing = [], -(-inputs.n_steps // period // _SAMPLED_CYCLES) or 1
    for step in range(inputs.n_steps):
        given = inputs.steps(step, step + 1)
        past.appendleft({INPUT: given} | engine.run(given))
        if (inputs.n_steps - 1 - step) // period % spacing:
            continue
        voltages, layers = engine.voltages(), []
        for placement, core, own in zip(fit.placements, cores, routes, strict=True):
            name = placement.layer.name
            work = _neuron_work(core, voltages[name], past[0][name].index)
            layers.append(work | _synapse_work(placement, own, past))
        sampled.append(layers)
    # On the chip, each layer does its work as many steps later as it lags.
    lag = [lags(network)[at.layer.name] for at in fit.placements]
    return {
        kind: np.hstack(
            [np.roll([work[i][kind] for work in sampled], n, axis=0) for i, n in enumerate(lag)]
        )
        for kind in SYNAPSE_WORK + NEURON_WORK
    }


def _route(projection: Projection, source: Shape, at: Placement) -> _Route:
    tile = None
    if isinstance(projection, Conv):
        row, col = (
            np.arange(source[axis]) * at.layer.shape[axis] // source[axis] // at.box[axis]
            for axis in (1, 2)
        )
        tile = np.repeat((row[:, None] * at.grid[2] + col).ravel(), source[0])
    synapses = fan_out(projection, source, at.layer.shape).per_neuron()
    return _Route(projection, synapses, at.messages(projection, source), tile)


def _neuron_work(core: np.ndarray, voltage: np.ndarray, fired: np.ndarray) -> dict[str, np.ndarray]:
    neurons = np.bincount(core)
    spikes = np.bincount(core[fired], minlength=len(neurons))
    charged = np.flatnonzero(voltage.transpose(1, 2, 0) != 0)
    active = spikes + np.bincount(core[charged], minlength=len(neurons))
    return {"idle_neuron": neurons - active, "active_neuron": active, "spike": spikes}


def _synapse_work(
    at: Placement, routes: list[_Route], past: deque[dict[str, Spikes]]
) -> dict[str, np.ndarray]:
    n_slices, n_tiles = at.grid[0], at.grid[1] * at.grid[2]
    work = {kind: np.zeros(at.cores) for kind in SYNAPSE_WORK}
    for route in (route for route in routes if route.projection.delay < len(past)):
        index = past[route.projection.delay][route.projection.source].index
        synapse = "dense_synapse" if route.tile is None else "conv_synapse"
        for kind, counts in ((synapse, route.synapses[index]), ("message", route.messages[index])):
            if route.tile is None:
                work[kind] += counts.sum() / at.cores
            else:
                by_tile = np.bincount(route.tile[index], counts, n_tiles)
                work[kind] += np.tile(by_tile, n_slices) / n_slices
    return work
