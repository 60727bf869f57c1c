"""Cutting each layer into equal boxes of channels, rows and columns, one box to a core."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oddspike.deploy import rules
from oddspike.deploy.chip.target import Target, load_target
from oddspike.deploy.synapses import full_kernel, reach, site_major
from oddspike.deploy.timing import extra_delay, lags
from oddspike.network import Conv, Layer, Network, Projection, Shape

_REMEDIES = {
    "neurons": "give it fewer channels, a stride, or a downscaled input",
    "memory_bytes": "give it smaller or sparser kernels, fewer inputs, or shorter delays",
    "axons_in": "give it smaller kernels or fewer input channels",
    "axons_out": "give the layers after it smaller kernels or fewer channels",
    "neuron_kinds": "let more of its channels share their decays and threshold",
}


@dataclass(frozen=True)
class Placement:
    """One layer on its cores."""

    layer: Layer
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
    """What no number of chips would mend."""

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
            "This is a count against published limits, not the output of Intel's compiler.",
            "A core holds part of one layer, and one copy of its non-zero kernel weights.",
            f"A synapse takes {target.synapse_bytes:g} bytes. Of the same memory, a neuron takes "
            f"{target.neuron_bytes:g}, and {target.delay_bytes:g} more for each step of delay.",
        ]
        return {
            "chips": self.chips,
            "resources": resources,
            "advice": self.advice(),
            "assumptions": assumptions,
            "source": target.source,
        }


def fit(network: Network, target: Target | Path | str = "loihi2") -> Fit:
    """Place each layer on as few cores as the target's limits allow."""
    rules.check_network(network)
    chip, known, lag = load_target(target), rules.shapes(network), lags(network)
    delays = {
        layer.name: max((extra_delay(lag, layer, p) for p in layer.projections), default=0)
        for layer in network.layers
    }
    placed: dict[str, Placement] = {}
    # A layer's outgoing axons depend on where its targets lie. The second pass covers feedback.
    for layer in network.layers[::-1] * 2:
        axons_out = (layer.name in network.outputs) + sum(
            target.messages(p, layer.shape).mean()
            for target in placed.values()
            for p in target.layer.projections
            if p.source == layer.name
        )
        placed[layer.name] = _place(layer, known, delays[layer.name], axons_out, chip)
    placements = tuple(placed[layer.name] for layer in network.layers)
    obstacles = [
        f"One neuron of layer {p.layer.name!r} exceeds a core's {p.limited_by.replace('_', ' ')}: "
        f"{_REMEDIES[p.limited_by]}."
        for p in placements
        if p.load[p.limited_by] > 1
    ]
    obstacles += [
        f"Layer {name!r} needs a delay of {delay} steps: shorten it to {chip.max_delay}."
        for name, delay in delays.items()
        if delay > chip.max_delay
    ]
    if network.graded_input and not chip.graded_spikes:
        obstacles.append(f"The input is graded, but {chip.name} takes binary spikes: clip it to 1.")
    return Fit(chip, placements, tuple(obstacles))


def _limits(target: Target) -> dict[str, int]:
    limits = {name: getattr(target, f"{name}_per_core") for name in _REMEDIES}
    return {name: limit for name, limit in limits.items() if limit is not None}


def _place(
    layer: Layer, known: dict[str, Shape], delay: int, axons_out: float, target: Target
) -> Placement:
    """Try every way to cut the layer evenly. Among those with fewest cores, take the squarest."""
    sizes = [np.unique(-(-n // np.arange(1, n + 1))) for n in layer.shape]
    channels, rows, cols = np.ix_(*sizes)
    neurons = channels * rows * cols
    needs = [_needs(p, known[p.source], layer, sizes) for p in layer.projections]
    synapses, axons_in = (sum((need[i] for need in needs), 0 * neurons) for i in (0, 1))
    constants = np.stack([rules.per_channel(layer, f) for f in ("du", "dv", "vth")], axis=1)
    kinds = np.unique(constants, axis=0, return_inverse=True)[1].ravel()
    most_kinds = [
        max(len(set(kinds[i : i + n])) for i in range(0, len(kinds), n)) for n in sizes[0]
    ]
    used = {
        "neurons": neurons,
        "memory_bytes": synapses * target.synapse_bytes
        + neurons * (target.neuron_bytes + delay * target.delay_bytes),
        "axons_in": axons_in,
        "axons_out": neurons * axons_out,
        "neuron_kinds": np.reshape(most_kinds, (-1, 1, 1)) + 0 * neurons,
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


def _needs(
    projection: Projection, source: Shape, layer: Layer, sizes: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """For each size of box, the synapses stored on the fullest core and the axons into it."""
    _, rows, cols = np.ix_(*sizes)
    if isinstance(projection, Conv):
        stored = np.count_nonzero(projection.weight, axis=(1, 2, 3))
        heard = full_kernel(projection).any(axis=(2, 3))
        spans = (np.array(projection.weight.shape[2:]) - 1) * projection.dilation + 1
        height = np.minimum((rows - 1) * projection.stride[0] + spans[0], source[1])
        width = np.minimum((cols - 1) * projection.stride[1] + spans[1], source[2])
        copies, field = 1, height * width
    else:
        by_channel = projection.weight.reshape(layer.shape[0], -1, math.prod(source))
        stored, heard = np.count_nonzero(by_channel, axis=2).max(axis=1), by_channel.any(axis=1)
        copies, field = rows * cols, 1
    starts = [np.arange(0, len(stored), size) for size in sizes[0]]
    most_stored = [np.add.reduceat(stored, start).max() for start in starts]
    most_heard = [np.logical_or.reduceat(heard, start).sum(axis=1).max() for start in starts]
    return np.reshape(most_stored, (-1, 1, 1)) * copies, np.reshape(most_heard, (-1, 1, 1)) * field
