"""The network's last layers, which notice a drop in activity, gather evidence and raise alarms."""

import math
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np

from oddspike.engine import Backend
from oddspike.models.spiking.encoding import Encoder
from oddspike.models.spiking.onchip.design import Design
from oddspike.models.spiking.onchip.features import Features, neurons
from oddspike.models.spiking.onchip.model import ALARM, EVIDENCE, Snn
from oddspike.models.spiking.scene import spread_over
from oddspike.network import INPUT, AnyLayer, Conv, Dense, Network, Projection
from oddspike.recording import Recording
from oddspike.registers import DECAY_UNIT, MAX_WEIGHT
from oddspike.spikes import Spikes

_KEEP = 0.6
"""The share of its evidence that a cell keeps for 50 ms."""
_NEIGHBOURS = np.outer([0.6, 1, 0.6], [0.6, 1, 0.6])
_UNITS = 32
"""A neuron's input for log-odds of 1."""
_LEVELS = 48 * (np.arange(1, 33) / 32) ** 2
"""A binary cell has a neuron for each of these levels of evidence."""
_DROP_SHARES = np.array([0.85, 0.5, 0.25])
"""The shares of the lowest normal activity below which the drop neurons fire."""
_RAREST, _MIN_SPREAD, _DROP_GAIN = 0.005, 0.4, 12.0
_MAX_RECORDINGS, _MAX_COUNTED = 60, 3800


class Activity(NamedTuple):
    """How much the first layer sends in a frame of normal data."""

    counted: np.ndarray
    """Whether each neuron is part of the sum, by channel, row and column."""
    usual: float
    lowest: float
    cells: np.ndarray
    """How active each cell is, with 1 for the most."""

    @classmethod
    def everywhere(cls, design: Design, features: Features) -> "Activity":
        """The activity that takes the most synapses to watch."""
        return cls(_counted(design, features, 0), 100, 100, np.ones(design.encoding.cells))


def measure_activity(
    design: Design, features: Features, normal: Sequence[Recording], backend: Backend
) -> Activity:
    from scipy.sparse import csr_matrix

    edges, encoding = features.layers[0], design.encoding
    network, parts = Network(encoding.shape, (edges,), (edges.name,)), []
    period = 1 + encoding.flush_steps
    n_unclocked = (encoding.memory_us - 1) // (period * encoding.step_us)
    with closing(backend.engine(network)) as engine:
        for recording in islice(spread_over(normal), _MAX_RECORDINGS):
            inputs = Encoder(encoding)(recording.events, 0, recording.n_windows)
            parts.append(engine.run(inputs)[edges.name].steps(n_unclocked * period, inputs.n_steps))
    sent, (channels, height, width) = Spikes.join(parts), edges.shape
    values = np.ones(len(sent.index)) if sent.values is None else sent.values.astype(float)
    offsets = sent.offsets[::period] if sent.n_steps else np.zeros(2, int)
    frames = csr_matrix((values, sent.index, offsets), (len(offsets) - 1, math.prod(edges.shape)))
    counted = _counted(design, features, np.quantile(frames.sum(axis=1).A, _RAREST))
    usual, lowest = np.quantile(frames @ counted.transpose(1, 2, 0).ravel(), [0.5, _RAREST])
    cells = frames.sum(axis=0).A.reshape(height // 2, 2, width // 2, 2 * channels).sum(axis=(1, 3))
    return Activity(counted, usual, lowest, cells / max(cells.max(), 1))


def _counted(design: Design, features: Features, lowest: float) -> np.ndarray:
    """A sample that fits a core. Without shifts, one weight must also be able to match its sum."""
    shape = features.layers[0].shape
    share = _MAX_COUNTED / math.prod(shape)
    if not design.chip.graded_spikes:
        share = min(share, MAX_WEIGHT / 2 / max(lowest, 1))
    return np.random.default_rng(0).random(shape) < share


def assemble(design: Design, features: Features, activity: Activity) -> Snn:
    """The whole network. It raises no alarm until it is given a threshold."""
    graded, encoding, heads = design.chip.graded_spikes, design.encoding, features.layers[-1]
    period, keep = 1 + encoding.flush_steps, _KEEP ** (1 / encoding.frames_per_window)
    levels = np.zeros(1) if graded else _UNITS * _LEVELS
    gain = np.full(len(levels), _UNITS * (1 - keep))
    kernel, shift = _weights(np.einsum("o,i,yx->oiyx", gain, features.worth, _NEIGHBOURS), graded)
    sources: list[Projection] = [Conv(heads.name, kernel, padding=(1, 1), shift=shift)]
    drop, worth = _drop_layer(design, features.layers[0], activity)
    weight, shift = _weights(np.einsum("o,yx,i->oyxi", gain, activity.cells, worth), graded)
    sources.append(Dense(drop.name, weight.reshape(-1, len(worth)), shift=shift))
    if graded:  # a graded neuron has no state, so it sends its evidence to itself
        kernel, shift = _weights(np.full((1, 1, 1, 1), keep), graded)
        sources.append(Conv(EVIDENCE, kernel, delay=period, shift=shift))
    du = round(DECAY_UNIT * (1 - keep ** (1 / period))) - 1
    evidence = neurons(graded, EVIDENCE, encoding.cells, tuple(sources), levels, du)
    total = Conv(EVIDENCE, np.full((1, len(levels), 1, 1), 2, np.int16))
    alarm = neurons(False, ALARM, encoding.cells, (total,), np.zeros(1))
    network = Network(encoding.shape, (*features.layers, drop, evidence, alarm), (EVIDENCE, ALARM))
    return Snn(encoding, network, _UNITS if graded else 1).with_threshold(math.inf)


def _drop_layer(design: Design, edges: AnyLayer, activity: Activity) -> tuple[AnyLayer, np.ndarray]:
    """Neurons that the clock excites and all activity inhibits, and the worth of their messages."""
    graded, (channels, height, width) = design.chip.graded_spikes, design.encoding.shape
    shift = max(math.ceil(math.log2((2 * activity.lowest + 1) / MAX_WEIGHT)), 0) * graded
    drive = 2 * np.minimum(_DROP_SHARES * activity.lowest / 2**shift, MAX_WEIGHT / 2).astype(int)
    clock = np.zeros((len(drive), channels, 1, 1), np.int16)
    clock[:, -1, 0, 0] = drive
    inhibition = np.tile(-2 * activity.counted.ravel().astype(np.int16), (len(drive), 1))
    sources = Conv(INPUT, clock, (height, width)), Dense(edges.name, inhibition, shift=shift)
    # Silence counts for more, the steadier normal activity is.
    usual, lowest = np.log1p(np.array([activity.usual, activity.lowest]) / (activity.usual / 10 + 1))
    silence = _DROP_GAIN * lowest / max(usual - lowest, _MIN_SPREAD)
    worth = silence / len(drive) / (np.maximum(drive, 1) if graded else np.ones(len(drive)))
    return neurons(graded, "drop", (1, 1), sources, np.zeros(len(drive))), worth


def _weights(exact: np.ndarray, graded: bool) -> tuple[np.ndarray, int]:
    """The chip's weights and, for graded neurons, the shift with which they use all their bits."""
    shift = int(np.clip(np.log2(MAX_WEIGHT / max(exact.max(), 1e-9)), 0, 16)) * graded
    return 2 * np.rint(np.minimum(exact * 2**shift, MAX_WEIGHT) / 2).astype(np.int16), shift
