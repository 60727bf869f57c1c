"""A network as the flat tables that the kernel walks.

The unit of work is a *block*: 16 channels of one site. A layer's blocks lie row by row inside a
margin that is wide enough for any kernel to overhang, so delivering a spike needs no test of
bounds. Every projection, dense or sparse, grouped or all-to-all, becomes lists of *taps*: a
block's offset and its 16 weights. Blocks whose weights are all zero are left out.
"""

import math
from typing import NamedTuple

import numpy as np

from oddspike.deploy import rules
from oddspike.deploy.counting import ACCUMULATES, MULTIPLY_ACCUMULATES
from oddspike.deploy.fast.lanes import LANES
from oddspike.deploy.synapses import fan_out, full_kernel, site_major
from oddspike.network import Conv, Dense, Layer, Network, Shape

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
    "first_projection",
    "end_projection",
)
PROJECTION = _record("source", "delay", "rows_at", "cols_at", "tally_column")
LINE = _record("block", "tap_list", "fan_out")
"""What a source's row or column adds to the place of a spike's targets, taps and count."""


class Plan(NamedTuple):
    sources: np.ndarray
    layers: np.ndarray
    projections: np.ndarray
    lines: np.ndarray
    tap_starts: np.ndarray
    tap_blocks: np.ndarray
    tap_weights: np.ndarray
    fan_outs: np.ndarray
    parameters: np.ndarray
    n_blocks: int


class _Grid(NamedTuple):
    """Where a layer's blocks lie."""

    first: int
    per_row: int
    per_site: int


class _Taps(NamedTuple):
    """A projection's lists of taps, and the list and the block that each row and column picks."""

    lengths: np.ndarray
    blocks: np.ndarray
    weights: np.ndarray
    line_blocks: np.ndarray
    line_lists: np.ndarray


class _Table(list[np.ndarray]):
    """An array that is built piece by piece."""

    def add(self, piece: np.ndarray) -> int:
        """Append a piece, and give the index at which it starts."""
        start = sum(map(len, self))
        self.append(piece.ravel())
        return start

    def joined(self, dtype: type | np.dtype) -> np.ndarray:
        return np.concatenate([np.empty(0, dtype), *(piece.astype(dtype) for piece in self)])


def make_plan(network: Network, keep_voltages: bool) -> Plan:
    """Lay out a network."""
    rules.check_network(network)
    known = rules.shapes(network)
    lines, lengths, blocks, weights, fan_outs, parameters = (_Table() for _ in range(6))
    layers: list[tuple[int, ...]] = []
    projections: list[tuple[int, ...]] = []
    n_blocks = 0
    for layer in network.layers:
        grid, n_blocks = _place(layer, known, n_blocks)
        span = len(projections), len(projections) + len(layer.projections)
        memoryless = rules.is_memoryless(network, layer) and not keep_voltages
        kind = memoryless, rules.has_current(layer), not np.any(layer.bias)
        layers.append((*grid, parameters.add(_parameters(layer)), *kind, *span))
        for p in layer.projections:
            source = known[p.source]
            taps = (
                _conv_taps(p, source, grid)
                if isinstance(p, Conv)
                else _dense_taps(p, source, layer.shape, grid)
            )
            counts = fan_out(p, source, layer.shape)
            line = np.zeros(source[1] + source[2], LINE)
            line["block"], line["tap_list"] = taps.line_blocks, taps.line_lists
            line["fan_out"] = np.r_[counts.row * counts.table[0].size, counts.col * source[0]]
            line["block"][: source[1]] += grid.first
            line["tap_list"][: source[1]] += lengths.add(taps.lengths)
            line["fan_out"][: source[1]] += fan_outs.add(counts.table)
            blocks.add(taps.blocks)
            weights.add(taps.weights)
            at = lines.add(line)
            column = MULTIPLY_ACCUMULATES if rules.is_graded(network, p) else ACCUMULATES
            projections.append((list(known).index(p.source), p.delay, at, at + source[1], column))
    return Plan(
        _sources(network),
        np.array(layers, LAYER),
        np.array(projections, PROJECTION),
        lines.joined(LINE),
        np.r_[0, np.cumsum(lengths.joined(np.int64))],
        np.pad(blocks.joined(np.int32), (0, LANES)),
        aligned(weights.joined(np.int16)),
        fan_outs.joined(np.int32),
        aligned(parameters.joined(np.int32)),
        n_blocks,
    )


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


def _place(layer: Layer, known: dict[str, Shape], start: int) -> tuple[_Grid, int]:
    """Give a layer its blocks from ``start`` on, and say where they end."""
    before, after = [0, 0], [0, 0]
    for conv in (p for p in layer.projections if isinstance(p, Conv)):
        for axis in (0, 1):
            stride, padding = conv.stride[axis], conv.padding[axis]
            span = (conv.weight.shape[2 + axis] - 1) * conv.dilation[axis]
            last = (known[conv.source][1 + axis] - 1 + padding) // stride
            before[axis] = max(before[axis], span // stride - padding // stride)
            after[axis] = max(after[axis], last + 1 - layer.shape[1 + axis])
    per_site = -(-layer.shape[0] // LANES)
    per_row = (before[1] + layer.shape[2] + after[1]) * per_site
    first = start + before[0] * per_row + before[1] * per_site
    n_rows = before[0] + layer.shape[1] + after[0]
    return _Grid(first, per_row, per_site), start + n_rows * per_row


def _parameters(layer: Layer) -> np.ndarray:
    du, dv, vth, bias = (rules.per_channel(layer, field) for field in ("du", "dv", "vth", "bias"))
    rows = [
        _in_blocks(rules.NO_CURRENT - du),
        _in_blocks(rules.DECAY_UNIT - dv),
        _in_blocks(vth * rules.WEIGHT_SCALE, _NEVER),
        _in_blocks(bias),
        _in_blocks(rules.sum_threshold(layer), _NEVER),
    ]
    return np.stack(rows, axis=1)


def _in_blocks(values: np.ndarray, filler: int = 0) -> np.ndarray:
    """Split the last axis, of channels, into blocks and lanes."""
    widths = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % LANES)]
    return np.pad(values, widths, constant_values=filler).reshape(*values.shape[:-1], -1, LANES)


def _conv_taps(conv: Conv, source: Shape, grid: _Grid) -> _Taps:
    """One list for each source channel and each position within the stride."""
    (stride_y, stride_x), channels = conv.stride, source[0]
    weights = _in_blocks(full_kernel(conv).transpose(1, 2, 3, 0))
    channel, tap_y, tap_x, block = np.nonzero(weights.any(axis=-1))
    up, phase_y = np.divmod(tap_y * conv.dilation[0], stride_y)
    left, phase_x = np.divmod(tap_x * conv.dilation[1], stride_x)
    tap_list = (phase_y * stride_x + phase_x) * channels + channel
    offset = block - up * grid.per_row - left * grid.per_site
    order = np.lexsort((offset, tap_list))
    row, row_phase = np.divmod(np.arange(source[1]) + conv.padding[0], stride_y)
    col, col_phase = np.divmod(np.arange(source[2]) + conv.padding[1], stride_x)
    return _Taps(
        np.bincount(tap_list, minlength=stride_y * stride_x * channels),
        offset[order],
        weights[channel, tap_y, tap_x, block][order],
        np.r_[row * grid.per_row, col * grid.per_site],
        np.r_[row_phase * stride_x, col_phase] * channels,
    )


def _dense_taps(dense: Dense, source: Shape, target: Shape, grid: _Grid) -> _Taps:
    """One list for each source neuron."""
    channels, height, width = source
    by_source = dense.weight.T[site_major(source)].astype(np.int16)
    weights = _in_blocks(by_source.reshape(-1, *target).transpose(0, 2, 3, 1))
    neuron, y, x, block = np.nonzero(weights.any(axis=-1))
    return _Taps(
        np.bincount(neuron, minlength=len(by_source)),
        y * grid.per_row + x * grid.per_site + block,
        weights[neuron, y, x, block],
        np.zeros(height + width, np.int64),
        np.r_[np.arange(height) * width, np.arange(width)] * channels,
    )
