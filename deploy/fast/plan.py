"""A network as the flat tables that the kernel walks.

The unit of work is a *block*: 16 channels of one site. A layer's blocks lie row by row inside a
margin that is wide enough for any kernel to overhang, so delivering a spike needs no test of
bounds. Each shifted projection is rounded by itself, so it gets a *plane*: its own copy of the
layer's blocks in which to add up.
"""

import math
from typing import NamedTuple

import numpy as np

from oddspike import registers
from oddspike.deploy import rules
from oddspike.deploy.fast.taps import LINE, Grid, Link, bundle, in_blocks
from oddspike.lanes import LANES
from oddspike.memoryless import has_current, is_memoryless, sum_threshold
from oddspike.network import AnyLayer, Conv, GradedLayer, Layer, Network, Shape

LIF, MEMORYLESS, GRADED = range(3)
"""The neuron models. A memoryless neuron compares its input with ``sum_threshold``."""
BIAS, THRESHOLD, KEEP_U, KEEP_V = range(0, 4 * LANES, LANES)
"""Where each constant lies among a block's parameters. A model stores only those that it needs."""
_NEVER = 2**31 - 1


def _record(*names: str) -> np.dtype:
    return np.dtype([(name, np.int64) for name in names])


SOURCE = _record("channels", "height", "width", "depth", "history_at", "counts_at", "output")
"""The input or a layer, as a sender. Its last ``depth`` steps are kept in a ring."""
LAYER = _record(
    "first_block",
    "blocks_per_row",
    "blocks_per_site",
    "parameters_at",
    "parameters_per_block",
    "per_neuron",
    "model",
    "vth",
    "has_current",
    "rests_at_zero",
    "blocks_per_plane",
    "first_plane",
    "end_plane",
    "first_bundle",
    "end_bundle",
)
BUNDLE = _record("source", "delay", "rows_at", "cols_at", "graded", "last_layer")
"""It is delivered just before the first of its layers is updated."""


class Plan(NamedTuple):
    sources: np.ndarray
    layers: np.ndarray
    bundles: np.ndarray
    lines: np.ndarray
    tap_starts: np.ndarray
    tap_blocks: np.ndarray
    tap_per_row: np.ndarray
    tap_per_site: np.ndarray
    tap_weights: np.ndarray
    parameters: np.ndarray
    shifts: np.ndarray
    """For each plane."""
    n_blocks: int
    n_kinds: int


class Tariff(NamedTuple):
    """The synapses that a projection uses for each kind of spike, from kind ``first`` on."""

    layer: int
    graded: bool
    first: int
    synapses: np.ndarray


class _Table(list[np.ndarray]):
    """An array that is built piece by piece."""

    def add(self, piece: np.ndarray) -> int:
        """Append a piece, and give the index at which it starts."""
        start = sum(map(len, self))
        self.append(piece.ravel())
        return start

    def joined(self, dtype: type | np.dtype) -> np.ndarray:
        return np.concatenate([np.empty(0, dtype), *(piece.astype(dtype) for piece in self)])


def make_plan(network: Network, keep_voltages: bool) -> tuple[Plan, list[Tariff]]:
    """Lay out a network."""
    rules.check_network(network)
    known, n_blocks = rules.shapes(network), 0
    lines, lengths, places, weights, parameters, shifts = (_Table() for _ in range(6))
    layers, all_links = np.zeros(len(network.layers), LAYER), []
    for i, (layer, record) in enumerate(zip(network.layers, layers, strict=True)):
        grid, per_plane = _place(layer, known, n_blocks)
        plane_shifts, planes = _planes(layer)
        for projection, plane in zip(layer.projections, planes, strict=True):
            own = grid._replace(first=grid.first + plane * per_plane)
            all_links.append(Link(projection, i, layer.shape, own))
        n_blocks += len(plane_shifts) * per_plane
        record["first_block"], record["blocks_per_row"], record["blocks_per_site"] = grid
        record["blocks_per_plane"], record["first_plane"] = per_plane, shifts.add(plane_shifts)
        record["end_plane"] = record["first_plane"] + len(plane_shifts)
        memoryless = is_memoryless(network, layer) and not keep_voltages
        record["parameters_at"] = parameters.add(_neurons(layer, memoryless, record))
    groups = _shared_links(all_links)
    bundles, tariffs, n_kinds = [], [], 0
    for links in groups:
        first = links[0].projection
        height, graded = known[first.source][1], registers.sends_values(network, first.source)
        tables = bundle(links, known[first.source])
        tables.lines["tap_list"][:height] += lengths.add(tables.lengths)
        tables.lines["kind"][:height] += n_kinds
        places.add(tables.places)
        weights.add(tables.weights)
        at = lines.add(tables.lines)
        source = list(known).index(first.source)
        bundles.append((source, first.delay, at, at + height, graded, links[-1].layer))
        for link, synapses in zip(links, tables.fan_outs, strict=True):
            tariffs.append(Tariff(link.layer, graded, n_kinds, synapses))
        n_kinds += tables.fan_outs.shape[1]
    places.add(np.zeros((LANES, len(Grid._fields))))  # taps are read 16 at a time
    starts = np.searchsorted([links[0].layer for links in groups], np.arange(len(layers) + 1))
    layers["first_bundle"], layers["end_bundle"] = starts[:-1], starts[1:]
    blocks, per_row, per_site = places.joined(np.int32).reshape(-1, len(Grid._fields)).T.copy()
    plan = Plan(
        _sources(network),
        layers,
        np.array(bundles, BUNDLE),
        lines.joined(LINE),
        np.r_[0, np.cumsum(lengths.joined(np.int64))],
        blocks,
        per_row,
        per_site,
        aligned(weights.joined(np.int16)),
        aligned(parameters.joined(np.int32)),
        shifts.joined(np.int32),
        n_blocks,
        n_kinds,
    )
    return plan, tariffs


def _shared_links(links: list[Link]) -> list[list[Link]]:
    groups: dict[object, list[Link]] = {}
    for link in links:
        p = link.projection
        key = (p.source, p.delay, *p.stride) if isinstance(p, Conv) else object()
        groups.setdefault(key, []).append(link)
    return list(groups.values())


def _planes(layer: AnyLayer) -> tuple[np.ndarray, list[int]]:
    """The shift of each plane, and the plane of each projection. Unshifted ones share a plane."""
    keys = [(p.shift, i if p.shift else 0) for i, p in enumerate(layer.projections)]
    planes = sorted(set(keys)) or [(0, 0)]
    return np.array([shift for shift, _ in planes]), [planes.index(key) for key in keys]


def aligned_zeros(length: int, dtype: type | np.dtype) -> np.ndarray:
    """Zeros that start on a cache line, so that no block straddles two."""
    n_bytes = length * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + n_bytes].view(dtype)


def aligned(values: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(len(values), values.dtype)
    copy[:] = values
    return copy


def _sources(network: Network) -> np.ndarray:
    delays = rules.longest_delays(network)
    records, history_at, counts_at = [], 0, 0
    for name, shape in rules.shapes(network).items():
        depth = 1 + delays[name]
        output = network.outputs.index(name) if name in network.outputs else -1
        records.append((*shape, depth, history_at, counts_at, output))
        history_at += depth * (math.prod(shape) + LANES)
        counts_at += depth
    return np.array([*records, (0, 0, 0, 0, history_at, counts_at, -1)], SOURCE)


def _place(layer: AnyLayer, known: dict[str, Shape], start: int) -> tuple[Grid, int]:
    """Give a layer its blocks from ``start`` on, and say how many a plane has."""
    before, after = [0, 0], [0, 0]
    for conv in (p for p in layer.projections if isinstance(p, Conv)):
        for axis in (0, 1):
            stride, padding = conv.stride[axis], conv.padding[axis]
            span = (conv.weight.shape[2 + axis] - 1) * conv.dilation[axis]
            last = (known[conv.source][1 + axis] - 1 + padding) // stride
            before[axis] = max(before[axis], (span - padding) // stride)
            after[axis] = max(after[axis], last + 1 - layer.shape[1 + axis])
    per_site = -(-layer.shape[0] // LANES)
    per_row = (before[1] + layer.shape[2] + after[1]) * per_site
    first = start + before[0] * per_row + before[1] * per_site
    n_rows = before[0] + layer.shape[1] + after[0]
    return Grid(first, per_row, per_site), n_rows * per_row


def _neurons(layer: AnyLayer, memoryless: bool, record: np.void) -> np.ndarray:
    """Describe a layer's neurons in its record, and give their parameters, block by block."""
    bias = registers.column(layer, "bias")
    if isinstance(layer, GradedLayer):
        record["model"], record["vth"] = GRADED, layer.vth
        record["rests_at_zero"] = bias.max() <= layer.vth
        constants = [(bias, 0)]
    elif memoryless:
        record["model"], record["rests_at_zero"] = MEMORYLESS, True
        constants = [(sum_threshold(layer), _NEVER)]
    else:
        record["has_current"], record["rests_at_zero"] = has_current(layer), not bias.any()
        constants = [(bias, 0), *_lif_constants(layer)]
    record["per_neuron"] = bias[0].size > 1
    record["parameters_per_block"] = len(constants) * LANES
    rows = [
        in_blocks(np.broadcast_to(values, bias.shape).transpose(1, 2, 0), filler)
        for values, filler in constants
    ]
    return np.stack(rows, axis=-2)


def _lif_constants(layer: Layer) -> list[tuple[np.ndarray, int]]:
    """Each constant after the bias, and its value in the lanes that hold no neuron."""
    du, dv, vth = (registers.column(layer, field) for field in ("du", "dv", "vth"))
    return [
        (vth * registers.WEIGHT_SCALE, _NEVER),
        (registers.NO_CURRENT - du, 0),
        (registers.DECAY_UNIT - dv, 0),
    ]
