"""Projections as lists of *taps*: the place of a block of 16 neurons, and its 16 weights.

Dense or sparse, grouped or all-to-all, every projection takes this form. Blocks whose weights are
all zero are left out. Convolutions that take the same spikes at the same stride share their lists,
so that each spike is looked up once for all of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddspike.deploy.synapses import fan_out, full_kernel, site_major
from oddspike.lanes import LANES
from oddspike.network import Conv, Dense, Projection, Shape

LINE = np.dtype([("place", np.int32), ("tap_list", np.int32), ("kind", np.int32)])
"""For a source's row or column: where it lands, and what it adds to a spike's list and kind."""


class Grid(NamedTuple):
    """Where a layer's blocks lie."""

    first: int
    per_row: int
    per_site: int


class Link(NamedTuple):
    """A projection, and the layer that it leads to."""

    projection: Projection
    layer: int
    target: Shape
    grid: Grid


class Bundle(NamedTuple):
    """The tables of links that share their lists."""

    lines: np.ndarray
    """The source's rows, then its columns."""
    lengths: np.ndarray
    places: np.ndarray
    """For each tap, a ``Grid`` whose first block is the one that a spike at the origin reaches."""
    weights: np.ndarray
    fan_outs: np.ndarray
    """The synapses of each kind of spike, by link. Kinds differ in channel or in the edges near."""


def bundle(links: Sequence[Link], source: Shape) -> Bundle:
    """Join convolutions of one stride, or take a single dense projection."""
    first, (channels, height, width) = links[0].projection, source
    stride = first.stride if isinstance(first, Conv) else (height, width)
    parts = [
        _conv_taps(p, grid, channels) if isinstance(p, Conv) else _dense_taps(p, source, to, grid)
        for p, _, to, grid in links
    ]
    tap_list, blocks, weights = map(np.concatenate, zip(*parts, strict=True))
    places = np.repeat([link.grid for link in links], [len(part[0]) for part in parts], axis=0)
    places[:, 0] += blocks
    order = np.argsort(tap_list, kind="stable")

    counts = [fan_out(link.projection, source, link.target) for link in links]
    rows, row_kind = np.unique([count.row for count in counts], axis=1, return_inverse=True)
    cols, col_kind = np.unique([count.col for count in counts], axis=1, return_inverse=True)
    fan_outs = [c.table[np.ix_(y, x)].ravel() for c, y, x in zip(counts, rows, cols, strict=True)]

    row, row_phase = np.divmod(np.arange(height), stride[0])
    col, col_phase = np.divmod(np.arange(width), stride[1])
    lines = np.zeros(height + width, LINE)
    lines["place"] = np.r_[row, col]
    lines["tap_list"] = np.r_[row_phase * stride[1], col_phase] * channels
    lines["kind"] = np.r_[row_kind.ravel() * cols.shape[1], col_kind.ravel()] * channels
    lengths = np.bincount(tap_list, minlength=stride[0] * stride[1] * channels)
    return Bundle(lines, lengths, places[order], weights[order], np.array(fan_outs))


def in_blocks(values: np.ndarray, filler: int = 0) -> np.ndarray:
    """Split the last axis, of channels, into blocks and lanes."""
    widths = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % LANES)]
    return np.pad(values, widths, constant_values=filler).reshape(*values.shape[:-1], -1, LANES)


def _conv_taps(conv: Conv, grid: Grid, channels: int) -> tuple[np.ndarray, ...]:
    """One list for each position within the stride and each source channel."""
    weights = in_blocks(full_kernel(conv).astype(np.int16).transpose(1, 2, 3, 0))
    channel, tap_y, tap_x, block = np.nonzero(weights.any(axis=-1))
    up, phase_y = np.divmod(tap_y * conv.dilation[0] - conv.padding[0], conv.stride[0])
    left, phase_x = np.divmod(tap_x * conv.dilation[1] - conv.padding[1], conv.stride[1])
    return (
        (phase_y * conv.stride[1] + phase_x) * channels + channel,
        block - up * grid.per_row - left * grid.per_site,
        weights[channel, tap_y, tap_x, block],
    )


def _dense_taps(dense: Dense, source: Shape, target: Shape, grid: Grid) -> tuple[np.ndarray, ...]:
    """One list for each source neuron, as if the stride were the whole source."""
    by_source = dense.weight.T[site_major(source)].astype(np.int16)
    weights = in_blocks(by_source.reshape(-1, *target).transpose(0, 2, 3, 1))
    neuron, y, x, block = np.nonzero(weights.any(axis=-1))
    return neuron, y * grid.per_row + x * grid.per_site + block, weights[neuron, y, x, block]
