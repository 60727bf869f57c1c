"""A network as the flat tables that the kernel walks.

The unit of work is a *block*: 16 channels of one site. A layer's blocks lie row by row inside a
margin that is wide enough for any kernel to overhang, so delivering a spike needs no test of
bounds.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oddspike.deploy import rules
from oddspike.deploy.fast.lanes import LANES
from oddspike.deploy.fast.taps import LINE, Grid, Link, bundle, in_blocks
from oddspike.network import Conv, Layer, Network, Shape

KEEP_U, KEEP_V, THRESHOLD, BIAS, SUM_THRESHOLD = range(0, 5 * LANES, LANES)
PARAMETERS_PER_BLOCK = 5 * LANES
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
    "memoryless",
    "has_current",
    "rests_at_zero",
    "first_bundle",
    "end_bundle",
)
BUNDLE = _record("source", "delay", "rows_at", "cols_at", "graded")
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
    known, grids, n_blocks = rules.shapes(network), [], 0
    for layer in network.layers:
        grid, n_blocks = _place(layer, known, n_blocks)
        grids.append(grid)
    groups = _shared_links(network, grids)
    lines, lengths, places, weights, parameters = (_Table() for _ in range(5))
    bundles, tariffs, n_kinds = [], [], 0
    for links in groups:
        first = links[0].projection
        height, graded = known[first.source][1], rules.is_graded(network, first)
        tables = bundle(links, known[first.source])
        tables.lines["tap_list"][:height] += lengths.add(tables.lengths)
        tables.lines["kind"][:height] += n_kinds
        places.add(tables.places)
        weights.add(tables.weights)
        at = lines.add(tables.lines)
        bundles.append((list(known).index(first.source), first.delay, at, at + height, graded))
        for link, synapses in zip(links, tables.fan_outs, strict=True):
            tariffs.append(Tariff(link.layer, graded, n_kinds, synapses))
        n_kinds += tables.fan_outs.shape[1]
    places.add(np.zeros((LANES, len(Grid._fields))))  # taps are read 16 at a time
    starts = np.searchsorted([links[0].layer for links in groups], np.arange(len(grids) + 1))
    layers = [
        (*grid, parameters.add(_parameters(layer)), *_flags(network, layer, keep_voltages), *span)
        for layer, grid, span in zip(network.layers, grids, pairwise(starts), strict=True)
    ]
    blocks, per_row, per_site = places.joined(np.int32).reshape(-1, len(Grid._fields)).T.copy()
    plan = Plan(
        _sources(network),
        np.array(layers, LAYER),
        np.array(bundles, BUNDLE),
        lines.joined(LINE),
        np.r_[0, np.cumsum(lengths.joined(np.int64))],
        blocks,
        per_row,
        per_site,
        aligned(weights.joined(np.int16)),
        aligned(parameters.joined(np.int32)),
        n_blocks,
        n_kinds,
    )
    return plan, tariffs


def _shared_links(network: Network, grids: list[Grid]) -> list[list[Link]]:
    groups: dict[object, list[Link]] = {}
    for i, (layer, grid) in enumerate(zip(network.layers, grids, strict=True)):
        for p in layer.projections:
            key = (p.source, p.delay, *p.stride) if isinstance(p, Conv) else object()
            groups.setdefault(key, []).append(Link(p, i, layer.shape, grid))
    return list(groups.values())


def _flags(network: Network, layer: Layer, keep_voltages: bool) -> tuple[bool, bool, bool]:
    memoryless = rules.is_memoryless(network, layer) and not keep_voltages
    return memoryless, rules.has_current(layer), not np.any(layer.bias)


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


def _place(layer: Layer, known: dict[str, Shape], start: int) -> tuple[Grid, int]:
    """Give a layer its blocks from ``start`` on, and say where they end."""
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
    return Grid(first, per_row, per_site), start + n_rows * per_row


def _parameters(layer: Layer) -> np.ndarray:
    du, dv, vth, bias = (rules.per_channel(layer, field) for field in ("du", "dv", "vth", "bias"))
    rows = [
        in_blocks(rules.NO_CURRENT - du),
        in_blocks(rules.DECAY_UNIT - dv),
        in_blocks(vth * rules.WEIGHT_SCALE, _NEVER),
        in_blocks(bias),
        in_blocks(rules.sum_threshold(layer), _NEVER),
    ]
    return np.stack(rows, axis=1)
