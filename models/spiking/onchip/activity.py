"""Measuring a scene's normal activity, on which the network's last layers depend."""

import math
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from oddspike.engine import Backend
from oddspike.models.spiking.encoding import Encoder
from oddspike.models.spiking.onchip.design import Design
from oddspike.models.spiking.onchip.features import Features
from oddspike.models.spiking.scene import spread_over
from oddspike.network import Network
from oddspike.recording import Recording
from oddspike.registers import MAX_WEIGHT
from oddspike.spikes import Spikes

_RAREST, _MAX_RECORDINGS, _MAX_COUNTED = 0.0005, 60, 3800
_SHORT_US, _PAUSE_FACTOR = 25_000_000, 1.4
"""In seconds of data, the lowest frame is a brief pause, and lies below any level that lasts."""
_SPARSE_DENSITY = 0.018
"""The onsets for each pixel and time bin above which a scene is crowded."""


class Activity(NamedTuple):
    """How much the first layer sends in a frame of normal data: usually, and at the lowest."""

    counted: np.ndarray
    """Whether each neuron is part of the sum, by channel, row and column."""
    usual: float
    lowest: float
    cells: np.ndarray
    """How active each cell is, with 1 for the most."""
    crowding: float
    """1 for a few agents, and more where onsets are denser than that."""

    @classmethod
    def everywhere(cls, design: Design, features: Features) -> "Activity":
        """The activity that takes the most synapses to watch."""
        return cls(_counted(design, features, 0), 100, 100, np.ones(design.encoding.cells), 2)


def measure_activity(
    design: Design, features: Features, normal: Sequence[Recording], backend: Backend
) -> Activity:
    """Run the first layer on a sample of the recordings."""
    edges, encoding = features.layers[0], design.encoding
    network, parts = Network(encoding.shape, (edges,), (edges.name,)), []
    period, n_inputs = 1 + encoding.flush_steps, 0
    n_unclocked = (encoding.memory_us - 1) // (period * encoding.step_us)
    with closing(backend.engine(network)) as engine:
        for recording in islice(spread_over(normal), _MAX_RECORDINGS):
            inputs = Encoder(encoding)(recording.events, 0, recording.n_windows)
            n_inputs += len(inputs.index)
            parts.append(engine.run(inputs)[edges.name].steps(n_unclocked * period, inputs.n_steps))
    sent, (channels, height, width) = Spikes.join(parts), edges.shape
    values = np.ones(len(sent.index)) if sent.values is None else sent.values.astype(float)
    offsets = sent.offsets[::period] if sent.n_steps else np.zeros(2, int)
    frames = csr_array((values, sent.index, offsets), (len(offsets) - 1, math.prod(edges.shape)))
    counted = _counted(design, features, np.quantile(frames.sum(axis=1), _RAREST))
    usual, lowest = np.quantile(frames @ counted.transpose(1, 2, 0).ravel(), [0.5, _RAREST])
    if sent.n_steps * encoding.step_us < _SHORT_US:
        lowest *= _PAUSE_FACTOR
    cells = frames.sum(axis=0).reshape(height // 2, 2, width // 2, 2 * channels).sum(axis=(1, 3))
    density = n_inputs / frames.shape[0] / math.prod(encoding.view) / encoding.age_edges[-1]
    crowding = max(density / _SPARSE_DENSITY, 1) ** 2
    return Activity(counted, usual, lowest, cells / max(cells.max(), 1), crowding)


def _counted(design: Design, features: Features, lowest: float) -> np.ndarray:
    """A sample that fits a core. Without shifts, one weight must also be able to match its sum."""
    shape = features.layers[0].shape
    share = _MAX_COUNTED / math.prod(shape)
    if not design.chip.graded_spikes:
        share = min(share, MAX_WEIGHT / 2 / max(lowest, 1))
    return np.random.default_rng(0).random(shape) < share
