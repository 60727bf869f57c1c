"""The network's last layers, which watch the whole scene, gather evidence and raise the alarm."""

import math

import numpy as np

from oddspike.models.spiking.onchip.activity import Activity
from oddspike.models.spiking.onchip.design import Design
from oddspike.models.spiking.onchip.features import Features, neurons
from oddspike.models.spiking.onchip.model import ALARM, EVIDENCE, Snn
from oddspike.network import INPUT, AnyLayer, Conv, Dense, Network, Projection
from oddspike.registers import DECAY_UNIT, MAX_WEIGHT

_MEMORY_BINS, _MEMORY_US = 4, (100_000, 500_000)
"""The time constant of the evidence in a sparse scene, and its bounds in any."""
_NEIGHBOURS = np.outer([0.6, 1, 0.6], [0.6, 1, 0.6])
_UNITS, _SCENE_UNITS = 32, 8
"""The input of an evidence neuron, and of the scene's neuron, for log-odds of 1."""
_SCENE_SHARE = 0.3
"""The most that a cell takes of the whole scene's evidence."""
_LEVEL_UNITS = 16
_LEVELS = np.arange(1, 33) ** 2 / _LEVEL_UNITS
"""A binary cell has a neuron for each of these levels of evidence."""
_DROP_SHARES = np.array([0.6, 0.4, 0.2])
"""The shares of the lowest normal activity below which the drop neurons fire."""
_MIN_SPREAD, _DROP_GAIN = 0.4, 16.0


def assemble(design: Design, features: Features, activity: Activity) -> Snn:
    """The whole network. It raises no alarm until it is given a threshold."""
    graded, encoding, heads = design.chip.graded_spikes, design.encoding, features.layers[-1]
    # The highest of many agents' evidence is noisy, so a crowd is watched for longer.
    memory_us = np.clip(_MEMORY_BINS * encoding.time_bin_us * activity.crowding, *_MEMORY_US)
    period, keep_each_step = 1 + encoding.flush_steps, math.exp(-encoding.step_us / memory_us)
    keep, levels = keep_each_step**period, np.zeros(1) if graded else _UNITS * _LEVELS
    gain = np.full(len(levels), _UNITS * (1 - keep))
    kernel, shift = _weights(np.einsum("o,i,yx->oiyx", gain, features.worth, _NEIGHBOURS), graded)
    sources: list[Projection] = [Conv(heads.name, kernel, padding=(1, 1), shift=shift)]
    scene, worth = _scene_layer(design, features, activity)
    weight, shift = _weights(np.einsum("o,iyx->oyxi", gain, worth), graded)
    sources.append(Dense(scene.name, weight.reshape(-1, len(worth)), shift=shift))
    if graded:  # a graded neuron has no state, so it sends its evidence to itself
        kernel, shift = _weights(np.full((1, 1, 1, 1), keep), graded)
        sources.append(Conv(EVIDENCE, kernel, delay=period, shift=shift))
    du = max(round(DECAY_UNIT * (1 - keep_each_step)) - 1, 0)
    evidence = neurons(graded, EVIDENCE, encoding.cells, tuple(sources), levels, du)
    total = Conv(EVIDENCE, np.full((1, len(levels), 1, 1), 2, np.int16))
    alarm = neurons(False, ALARM, encoding.cells, (total,), np.zeros(1))
    network = Network(encoding.shape, (*features.layers, scene, evidence, alarm), (EVIDENCE, ALARM))
    return Snn(encoding, network, _UNITS if graded else _LEVEL_UNITS).with_threshold(math.inf)


def _scene_layer(
    design: Design, features: Features, activity: Activity
) -> tuple[AnyLayer, np.ndarray]:
    """Neurons that watch the whole view, and the log-odds of their messages for each cell.

    The clock excites the drop neurons, and activity inhibits them. In a crowd, one more graded
    neuron sums the evidence of all cells.
    """
    graded, (channels, height, width) = design.chip.graded_spikes, design.encoding.shape
    (edges, *_, heads), n_drop = features.layers, len(_DROP_SHARES)
    n = n_drop + (graded and activity.crowding > 1)
    shift = max(math.ceil(math.log2((2 * activity.lowest + 1) / MAX_WEIGHT)), 0) * graded
    drive = 2 * np.minimum(_DROP_SHARES * activity.lowest / 2**shift, MAX_WEIGHT / 2).astype(int)
    clock = np.zeros((n, channels, 1, 1), np.int16)
    inhibition = np.zeros((n, activity.counted.size), np.int16)
    clock[:n_drop, -1, 0, 0], inhibition[:n_drop] = drive, -2 * activity.counted.ravel()
    sources: list[Projection] = [
        Conv(INPUT, clock, (height, width)),
        Dense(edges.name, inhibition, shift=shift),
    ]
    # Silence counts for more, the steadier normal activity is.
    levels = activity.usual, activity.lowest
    usual, lowest = (math.log1p(a / (activity.usual / 10 + 1)) for a in levels)
    each = np.full(n_drop, _DROP_GAIN * lowest / max(usual - lowest, _MIN_SPREAD) / n_drop)
    worth = np.zeros((n, *activity.cells.shape))
    worth[:n_drop] = (each / np.maximum(drive * graded, 1))[:, None, None] * activity.cells
    if n > n_drop:
        summing = np.zeros((n, math.prod(heads.shape)))
        summing[-1] = _SCENE_UNITS * features.worth.repeat(activity.cells.size)
        weight, shift = _weights(summing, graded)
        sources.append(Dense(heads.name, weight, shift=shift))
        worth[-1] = _SCENE_SHARE * (1 - 1 / activity.crowding) / _SCENE_UNITS
    return neurons(graded, "scene", (1, 1), tuple(sources), np.zeros(n)), worth


def _weights(exact: np.ndarray, graded: bool) -> tuple[np.ndarray, int]:
    """The chip's weights and, for graded neurons, the shift with which they use all their bits."""
    shift = int(np.clip(np.log2(MAX_WEIGHT / max(exact.max(), 1e-9)), 0, 16)) * graded
    return 2 * np.rint(np.minimum(exact * 2**shift, MAX_WEIGHT) / 2).astype(np.int16), shift
