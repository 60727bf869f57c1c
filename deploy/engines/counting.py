"""A network's work, counted from its spikes."""

import math
from collections.abc import Mapping

import numpy as np

from oddspike.deploy.rules import shapes
from oddspike.deploy.synapses import dense_macs, fan_out
from oddspike.network import Network
from oddspike.ops import LayerOps
from oddspike.registers import sends_values
from oddspike.spikes import Spikes

SPIKES, ACTIVE_SITES, ACCUMULATES, MULTIPLY_ACCUMULATES = range(4)
"""The columns of a tally, which has a row for each layer."""


def new_tally(network: Network) -> np.ndarray:
    return np.zeros((len(network.layers), 4), np.int64)


def layer_ops(network: Network, tally: np.ndarray, n_steps: int) -> tuple[LayerOps, ...]:
    """A tally, with the counts that follow from the number of steps alone."""
    return tuple(
        LayerOps(
            layer.name,
            spikes=row[SPIKES],
            accumulates=row[ACCUMULATES],
            multiply_accumulates=row[MULTIPLY_ACCUMULATES],
            neuron_updates=n_steps * math.prod(map(int, layer.shape)),
            active_sites=row[ACTIVE_SITES],
            sites=n_steps * math.prod(map(int, layer.shape[1:])),
            dense_multiply_accumulates=n_steps
            * sum(dense_macs(projection, layer.shape) for projection in layer.projections),
        )
        for layer, row in zip(network.layers, tally.tolist(), strict=True)
    )


def sum_by_step(spikes: Spikes, per_spike: np.ndarray) -> np.ndarray:
    """Add up a number that is given for each spike."""
    return np.diff(np.concatenate([[0], np.cumsum(per_spike)])[spikes.offsets])


class OpCounter:
    """Counts for the engines that do not walk the synapses themselves."""

    def __init__(self, network: Network) -> None:
        self._network, self._tally, self._n_steps = network, new_tally(network), 0
        known = shapes(network)
        self._projections = [
            (row, p, fan_out(p, known[p.source], layer.shape).per_neuron().astype(np.int32))
            for row, layer in enumerate(network.layers)
            for p in layer.projections
        ]
        # A delayed synapse works when its spike arrives, which may be in a later call.
        self._in_flight = [np.zeros(p.delay, np.int64) for _, p, _ in self._projections]

    def add(self, spikes: Mapping[str, Spikes]) -> None:
        """Take the next steps of the input and of every layer."""
        n_steps = next(iter(spikes.values())).n_steps
        self._n_steps += n_steps
        for row, layer in enumerate(self._network.layers):
            fired = spikes[layer.name]
            site = fired.index // layer.shape[0]
            is_first = np.ones(len(site) + 1, bool)
            is_first[1:-1] = site[1:] != site[:-1]
            is_first[fired.offsets] = True
            self._tally[row, [SPIKES, ACTIVE_SITES]] += len(site), np.count_nonzero(is_first) - 1
        for i, (row, projection, synapses) in enumerate(self._projections):
            sent = spikes[projection.source]
            queue = np.concatenate([self._in_flight[i], sum_by_step(sent, synapses[sent.index])])
            graded = sends_values(self._network, projection.source)
            column = MULTIPLY_ACCUMULATES if graded else ACCUMULATES
            self._tally[row, column] += queue[:n_steps].sum()
            self._in_flight[i] = queue[n_steps:]

    def ops(self) -> tuple[LayerOps, ...]:
        return layer_ops(self._network, self._tally, self._n_steps)
