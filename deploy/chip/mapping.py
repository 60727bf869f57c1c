"""Cutting each layer into equal boxes of channels, rows and columns, one box to a core."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from oddspike.deploy import rules
from oddspike.deploy.chip.support import unsupported
from oddspike.deploy.chip.target import Target, load_target
from oddspike.deploy.synapses import full_kernel, reach, site_major
from oddspike.deploy.timing import extra_delay, lags
from oddspike.network import AnyLayer, Conv, GradedLayer, Network, Projection, Shape
from oddspike.registers import per_channel, sends_values
from oddspike.spikes import Spikes

_REMEDIES = {
    "neurons": "give it fewer channels, a stride, or a downscaled input",
    "memory_bytes": "give it smaller kernels, fewer inputs, or shorter delays",
    "synapse_memory_bytes": "give it smaller kernels or fewer inputs, and delay no large kernel",
    "axons_in": "give it smaller kernels or fewer input channels",
    "axons_out": "give the layers after it smaller kernels or fewer channels",
    "neuron_kinds": "let more of its channels share their decays and threshold",
}


@dataclass(frozen=True)
class Placement:
    """One layer on its cores."""

    layer: AnyLayer
    box: Shape
    load: dict[str, float]
    """What its fullest core holds, as a share of each limit."""

    @property
    def grid(self) -> Shape:
        channels, rows, cols = (
            -(-int(n) // b) for n, b in zip(self.layer.shape, self.box, strict=True)
        )
        return channels, rows, cols

    @property
    def cores(self) -> int:
        return math.prod(self.grid)

    @property
    def limited_by(self) -> str:
        # Kinds do not grow with a layer's size, so they limit it only once they have run out.
        load = {k: share for k, share in self.load.items() if k != "neuron_kinds" or share >= 1}
        return max(load, key=load.__getitem__)

    def core_of_neuron(self) -> np.ndarray:
        """In the order of ``Spikes``."""
        places = np.indices(self.layer.shape, sparse=True)
        box = tuple(place // size for place, size in zip(places, self.box, strict=True))
        return np.ravel_multi_index(box, self.grid).transpose(1, 2, 0).ravel()

    def messages(self, projection: Projection, source: Shape) -> np.ndarray:
        """For each source neuron, the number of this layer's cores that its spike must reach."""
        if not isinstance(projection, Conv):
            used = projection.weight.reshape(self.layer.shape[0], -1, math.prod(source)).any(axis=1)
            return (self._slices(used) * self.grid[1] * self.grid[2])[site_major(source)]
        boxes = (
            np.sort(reach(projection, axis, source, self.layer.shape) // self.box[1 + axis])
            for axis in (0, 1)
        )
        rows, cols = (np.count_nonzero(np.diff(box, prepend=-1), axis=1) for box in boxes)
        channels = self._slices(full_kernel(projection).any(axis=(2, 3)))
        return (rows[:, None, None] * cols[:, None] * channels).ravel()

    def _slices(self, used: Any) -> np.ndarray:
        """How many slices of channels use each column."""
        return np.logical_or.reduceat(used, np.arange(0, len(used), self.box[0])).sum(axis=0)


@dataclass(frozen=True)
class Fit:
    """A network on a kind of chip."""

    target: Target
    placements: tuple[Placement, ...]
    obstacles: tuple[str, ...]
    """Problems that more chips would not solve."""

    @property
    def cores(self) -> int:
        return sum(placement.cores for placement in self.placements)

    @property
    def chips(self) -> int:
        return -(-self.cores // self.target.cores)

    @property
    def fits(self) -> bool:
        """Whether one chip holds the network."""
        return self.chips == 1 and not self.obstacles

    def __repr__(self) -> str:
        verdict = "Fits" if self.fits else "Does not fit"
        lines = [f"{verdict} one {self.target.name} chip."]
        lines += [
            f"  {row['name']}: {row['used']:,} of {row['available']:,}"
            for row in self.summary()["resources"]
        ]
        lines += [
            f"  layer {p.layer.name!r}: {p.cores:,} core(s), fullest in {p.limited_by}"
            for p in self.placements
        ]
        return "\n".join([*lines, *self.advice()])

    def advice(self) -> list[str]:
        if self.chips == 1:
            return list(self.obstacles)
        largest = max(self.placements, key=lambda placement: placement.cores)
        return [
            *self.obstacles,
            f"To fit one chip, free {self.cores - self.target.cores:,} cores. Layer "
            f"{largest.layer.name!r} takes {largest.cores:,}, limited by "
            f"{largest.limited_by.replace('_', ' ')}: {_REMEDIES[largest.limited_by]}.",
        ]

    def summary(self) -> dict[str, Any]:
        """Used against available on one chip, as JSON. Every core counts as its layer's fullest."""
        target = self.target
        resources = [{"name": "cores", "used": self.cores, "available": target.cores}]
        for name, limit in _limits(target).items():
            used = round(limit * sum(p.load[name] * p.cores for p in self.placements))
            resources.append({"name": name, "used": used, "available": limit * target.cores})
        assumptions = [
            "This is a count against the chip's limits, not the output of Intel's compiler.",
            "A core holds part of one layer. Its positions share a kernel that has no delay.",
            f"A shared weight takes {target.kernel_weight_bytes or target.synapse_bytes:g} "
            f"byte(s), and any other synapse {target.synapse_bytes:g}. Of the same memory, a "
            f"neuron takes {target.neuron_bytes:g} with its bias, and {target.delay_bytes:g} more "
            "for each step of delay, or twice that for graded spikes.",
        ]
        return {
            "chips": self.chips,
            "resources": resources,
            "advice": self.advice(),
            "assumptions": assumptions,
            "source": target.source,
        }


def fit(
    network: Network, target: Target | Path | str = "loihi2", inputs: Spikes | None = None
) -> Fit:
    """Place each layer on as few cores as the target's limits allow.

    Args:
        network: The integer network.
        target: A chip, the name of a built-in one, or the path of its TOML file.
        inputs: Typical input. With it, sums of graded spikes are checked against the accumulator.

    Returns:
        The placements, with ``cores``, ``fits`` and ``advice()``.
    """
    rules.check_network(network)
    chip, lag = load_target(target), lags(network)
    placed: dict[str, Placement] = {}
    # A layer's outgoing axons depend on where its targets lie. The second pass covers feedback.
    for layer in network.layers[::-1] * 2:
        axons_out = (layer.name in network.outputs) + sum(
            at.messages(p, layer.shape).mean()
            for at in placed.values()
            for p in at.layer.projections
            if p.source == layer.name
        )
        placed[layer.name] = _place(network, layer, lag, axons_out, chip)
    placements = tuple(placed[layer.name] for layer in network.layers)
    obstacles = [
        f"One neuron of layer {p.layer.name!r} exceeds a core's {p.limited_by.replace('_', ' ')}: "
        f"{_REMEDIES[p.limited_by]}."
        for p in placements
        if p.load[p.limited_by] > 1
    ]
    return Fit(chip, placements, (*unsupported(network, chip, inputs), *obstacles))


def _limits(target: Target) -> dict[str, int]:
    limits = {name: getattr(target, f"{name}_per_core", None) for name in _REMEDIES}
    if target.synapse_memory_share:
        share = target.synapse_memory_share
        limits["synapse_memory_bytes"] = math.ceil(share * target.memory_bytes_per_core)
    return {name: limit for name, limit in limits.items() if limit is not None}


def _box_sizes(shape: Shape, target: Target) -> list[np.ndarray]:
    """The numbers of channels, of rows and of columns that a box may have."""
    if target.partition == "even" or shape[1] * shape[2] == 1:
        return [np.unique(-(-n // np.arange(1, n + 1))) for n in shape]
    channels, rows, cols = (2 ** np.arange(int(n - 1).bit_length() + 1) for n in shape)
    # A box is a power of two wide, and the columns past the layer's edge take up neurons too.
    return [np.unique(-(-shape[0] // channels)), np.unique(-(-shape[1] // rows)), cols]


def _place(
    network: Network, layer: AnyLayer, lag: dict[str, int], axons_out: float, target: Target
) -> Placement:
    """Try every box. Among those that need the fewest cores, take the one with the fewest axons."""
    sizes, known = _box_sizes(layer.shape, target), rules.shapes(network)
    channels, rows, cols = np.ix_(*sizes)
    neurons = channels * rows * cols
    synapse_bytes, axons_in, delay = 0.0 * neurons, 0 * neurons, 0
    for p in layer.projections:
        extra = extra_delay(lag, layer, p)
        synapse_bytes = synapse_bytes + _synapse_bytes(p, extra, layer.shape, sizes, target)
        axons_in = axons_in + _axons_in(p, known[p.source], layer.shape, sizes)
        delay = max(delay, extra)
    # Sums of graded spikes wait out their delay in words twice as wide.
    delay *= 1 + any(sends_values(network, p.source) for p in layer.projections)
    used = {
        "neurons": neurons,
        "memory_bytes": synapse_bytes
        + neurons * (target.neuron_bytes + delay * target.delay_bytes),
        "synapse_memory_bytes": synapse_bytes,
        "axons_in": axons_in,
        "axons_out": neurons * axons_out,
        "neuron_kinds": _neuron_kinds(layer, sizes[0]) + 0 * neurons,
    }
    load = {name: used[name] / limit for name, limit in _limits(target).items()}
    excess = np.maximum(np.max(list(load.values()), axis=0), 1)
    cores: Any = math.prod(
        -(-n // size) for n, size in zip(layer.shape, (channels, rows, cols), strict=True)
    )
    best = np.lexsort((axons_in.ravel(), cores.ravel(), excess.ravel()))[0]
    c, y, x = (
        int(size[i]) for size, i in zip(sizes, np.unravel_index(best, cores.shape), strict=True)
    )
    return Placement(
        layer, (c, y, x), {name: float(share.flat[best]) for name, share in load.items()}
    )


def _fullest(slice_sizes: np.ndarray, n_channels: int, count: Callable[[np.ndarray], Any]) -> Any:
    """For each size of channel slice, the most that ``count(slice starts)`` finds in one slice."""
    most = [np.max(count(np.arange(0, n_channels, size))) for size in slice_sizes]
    return np.reshape(most, (-1, 1, 1))


def _neuron_kinds(layer: AnyLayer, slice_sizes: np.ndarray) -> np.ndarray:
    """Sets of decays and threshold. A bias is part of each neuron's own memory."""
    fields = ("vth",) if isinstance(layer, GradedLayer) else ("du", "dv", "vth")
    constants = np.stack([per_channel(layer, field) for field in fields], axis=1)
    kinds = np.unique(constants, axis=0, return_inverse=True)[1].ravel()
    return _fullest(
        slice_sizes, len(kinds), lambda starts: [len(set(k)) for k in np.split(kinds, starts[1:])]
    )


def _synapse_bytes(
    projection: Projection, delay: int, shape: Shape, sizes: list[np.ndarray], target: Target
) -> np.ndarray:
    """For each size of box, the memory for this projection on the fullest core."""
    _, rows, cols = np.ix_(*sizes)
    per_neuron = np.count_nonzero(projection.weight.reshape(len(projection.weight), -1), axis=1)
    stored = target.synapse_bytes * per_neuron.reshape(shape[0], -1).max(axis=1)
    # Lava's Conv process has no delays. With one, a kernel is unrolled and shares no weights.
    shared = isinstance(projection, Conv) and delay == 0
    if shared and target.kernel_weight_bytes is not None:
        stored = np.full(shape[0], target.kernel_weight_bytes * projection.weight[0].size)
    copies = 1 if shared else rows * np.minimum(cols, shape[2])
    return copies * _fullest(sizes[0], shape[0], partial(np.add.reduceat, stored))


def _axons_in(
    projection: Projection, source: Shape, shape: Shape, sizes: list[np.ndarray]
) -> np.ndarray:
    """For each size of box, the source neurons that reach the fullest core."""
    _, rows, cols = np.ix_(*sizes)
    if isinstance(projection, Conv):
        used = full_kernel(projection).any(axis=(2, 3))
        spans = (np.array(projection.weight.shape[2:]) - 1) * projection.dilation + 1
        height = np.minimum((rows - 1) * projection.stride[0] + spans[0], source[1])
        field = height * np.minimum((cols - 1) * projection.stride[1] + spans[1], source[2])
    else:
        used, field = projection.weight.reshape(shape[0], -1, math.prod(source)).any(axis=1), 1
    return field * _fullest(
        sizes[0], shape[0], lambda starts: np.logical_or.reduceat(used, starts).sum(axis=1)
    )
