"""Checking that the engines agree, spike for spike."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from oddspike.engine import Engine
from oddspike.network import Network
from oddspike.spikes import Spikes


def with_all_outputs(network: Network) -> Network:
    return replace(network, outputs=tuple(layer.name for layer in network.layers))


def run_to_end(engine: Engine, inputs: Spikes) -> dict[str, Spikes]:
    """Every step of an engine's outputs for these inputs. The engine is closed afterwards."""
    with closing(engine):
        first, last = engine.run(inputs), engine.finish()
    return {name: Spikes.join([first[name], last[name]]) for name in first}


def mismatches(a: Spikes, b: Spikes) -> np.ndarray:
    """The step of each spike that only one train has, or whose two values differ, in order."""
    ours, theirs = (
        np.repeat(np.arange(x.n_steps) << 32, np.diff(x.offsets)) + x.index for x in (a, b)
    )
    differing = np.setxor1d(ours, theirs, assume_unique=True)
    if a.values is not None or b.values is not None:
        both, i, j = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
        left, right = (1 if x.values is None else x.values[at] for x, at in ((a, i), (b, j)))
        differing = np.union1d(differing, both[left != right])
    return differing >> 32


def first_difference(a: Spikes, b: Spikes) -> int | None:
    steps = mismatches(a, b)
    return int(steps[0]) if len(steps) else None
