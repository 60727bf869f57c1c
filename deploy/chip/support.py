"""What a network uses that a chip does not support: graded spikes, long delays, large sums."""

import math
from collections.abc import Iterator

import numpy as np

from oddspike.deploy import rules
from oddspike.deploy.chip.target import Target
from oddspike.deploy.engines.comparison import with_all_outputs
from oddspike.deploy.synapses import synapse_matrix
from oddspike.deploy.timing import extra_delay, lags
from oddspike.network import INPUT, AnyLayer, GradedLayer, Network
from oddspike.registers import sends_values, sum_range
from oddspike.spikes import Spikes


def unsupported(network: Network, chip: Target, inputs: Spikes | None) -> Iterator[str]:
    """One sentence for each problem, with its remedy. ``inputs`` is as for ``fit``."""
    graded = [repr(layer.name) for layer in network.layers if isinstance(layer, GradedLayer)]
    if graded and not chip.graded_spikes:
        yield (
            f"The spikes of {', '.join(graded)} are graded, but {chip.name} has only binary ones: "
            f"train a detector for it, with `oddspike train --target {chip.name}`."
        )
    if network.graded_input and not chip.graded_spikes:
        yield f"The input is graded, but {chip.name} takes binary spikes: clip it to 1."
    lag = lags(network)
    for layer in network.layers:
        delay = max((extra_delay(lag, layer, p) for p in layer.projections), default=0)
        if delay > chip.max_delay:
            yield (
                f"Layer {layer.name!r} needs a delay of {delay} steps: shorten it to "
                f"{chip.max_delay}."
            )
    if chip.accumulator_bits:
        limit = 2 ** (chip.accumulator_bits - 1)
        for name, peak in _overflows(network, limit, inputs if chip.graded_spikes else None):
            yield (
                f"The input to a neuron of layer {name!r} can add up to {peak:,} in one step, and "
                f"overflow {chip.name}'s accumulator at {limit:,}: divide its weights, threshold "
                f"and bias by {peak // limit + 1}, or give it fewer inputs."
            )


def _overflows(network: Network, limit: int, inputs: Spikes | None) -> Iterator[tuple[str, int]]:
    """Binary spikes are judged by the worst case. For graded ones that is far from any real one."""
    sent = None
    for layer in network.layers:
        peak = int(np.abs(sum_range(network, layer)).max())
        if peak >= limit and any(sends_values(network, p.source) for p in layer.projections):
            if inputs is None:
                continue
            from oddspike.deploy.fast.engine import FastEngine

            sent = sent or {INPUT: inputs} | FastEngine(with_all_outputs(network)).run(inputs)
            peak = _measured_peak(network, layer, sent)
        if peak >= limit:
            yield layer.name, peak


def _measured_peak(network: Network, layer: AnyLayer, sent: dict[str, Spikes]) -> int:
    """The largest magnitude that each projection delivered, summed over the projections."""
    from scipy import sparse

    peak = 0
    for p in layer.projections:
        spikes, source = sent[p.source], rules.shapes(network)[p.source]
        values = np.ones(len(spikes.index)) if spikes.values is None else spikes.values
        columns = values.astype(np.int64), spikes.index, spikes.offsets
        by_step = sparse.csr_matrix(columns, (spikes.n_steps, math.prod(source)))
        sums = by_step @ synapse_matrix(p, source, layer.shape).T
        peak += int(np.abs(sums.data).max(initial=0)) >> p.shift
    return peak
