"""Which source neurons a projection joins to which targets."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddspike.network import Conv, Projection, Shape


def full_kernel(conv: Conv) -> np.ndarray:
    """The weights as (out, in, height, width), with zeros between the groups."""
    n_out, n_in, height, width = conv.weight.shape
    full = np.zeros((n_out, n_in * conv.groups, height, width), conv.weight.dtype)
    for group, rows in enumerate(np.split(np.arange(n_out), conv.groups)):
        full[rows, group * n_in : (group + 1) * n_in] = conv.weight[rows]
    return full


def site_major(shape: Shape) -> np.ndarray:
    """For each neuron in the order of ``Spikes``, its place in torch's flattened order."""
    return np.arange(math.prod(shape)).reshape(shape).transpose(1, 2, 0).ravel()


def reach(conv: Conv, axis: int, source: Shape, target: Shape) -> np.ndarray:
    """For each source row (axis 0) or column and each tap, the target's row or column, or -1."""
    taps = np.arange(conv.weight.shape[2 + axis]) * conv.dilation[axis]
    padded = np.arange(source[1 + axis])[:, None] + conv.padding[axis]
    place, rest = np.divmod(padded - taps, conv.stride[axis])
    return np.where((rest == 0) & (place >= 0) & (place < target[1 + axis]), place, -1)


@dataclass(frozen=True, eq=False)
class FanOut:
    """The number of non-zero synapses of each source neuron: ``table[row[y], col[x], channel]``."""

    row: np.ndarray
    col: np.ndarray
    table: np.ndarray

    def per_neuron(self) -> np.ndarray:
        """In the order of ``Spikes``."""
        return self.table[self.row[:, None], self.col].ravel()


def fan_out(projection: Projection, source: Shape, target: Shape) -> FanOut:
    """Count a projection's synapses. Those that would end in the padding do not exist."""
    if not isinstance(projection, Conv):
        counts = np.count_nonzero(projection.weight, axis=0).reshape(source).transpose(1, 2, 0)
        return FanOut(np.arange(source[1]), np.arange(source[2]), counts)
    (rows, row), (cols, col) = (
        np.unique(reach(projection, axis, source, target) >= 0, axis=0, return_inverse=True)
        for axis in (0, 1)
    )
    per_tap = np.count_nonzero(full_kernel(projection), axis=0)
    table = (rows @ per_tap @ cols.T).transpose(1, 2, 0)
    return FanOut(row.ravel(), col.ravel(), table)


def dense_macs(projection: Projection, target: Shape) -> int:
    """The multiply-accumulates of one step, if no zero were skipped."""
    n_sites = target[1] * target[2] if isinstance(projection, Conv) else 1
    return int(projection.weight.size * n_sites)


def synapse_matrix(projection: Projection, source: Shape, target: Shape) -> Any:
    """Non-zero synapses as a scipy matrix of targets by sources, in the order of ``Spikes``."""
    from scipy import sparse

    dtype = np.float64 if projection.weight.dtype.kind == "f" else np.int32
    if not isinstance(projection, Conv):
        weight = projection.weight[site_major(target)][:, site_major(source)]
        return sparse.csr_matrix(weight.astype(dtype))
    kernel = full_kernel(projection).transpose(0, 2, 3, 1)
    channel_out, tap_y, tap_x, channel_in = np.nonzero(kernel)
    y, x = (
        np.arange(target[1 + axis], dtype=np.int32)[:, None] * int(projection.stride[axis])
        + (tap * projection.dilation[axis] - projection.padding[axis]).astype(np.int32)
        for axis, tap in enumerate((tap_y, tap_x))
    )
    inside = ((y >= 0) & (y < source[1]))[:, None] & ((x >= 0) & (x < source[2]))
    row_part, col_part = y * int(source[2] * source[0]), x * int(source[0]) + channel_in
    columns = (row_part[:, None] + col_part.astype(np.int32))[inside]
    weights = np.broadcast_to(kernel[kernel != 0].astype(dtype), inside.shape)[inside]
    # Taps come sorted by target channel, so the synapses are already in the order of the rows.
    site_starts = np.arange(target[1] * target[2])[:, None] * len(channel_out)
    row_starts = site_starts + np.searchsorted(channel_out, np.arange(target[0]))
    kept_before = np.r_[np.int32(0), np.cumsum(inside, dtype=np.int32)]
    pointers = kept_before[np.r_[row_starts.ravel(), inside.size]]
    return sparse.csr_matrix((weights, columns, pointers), (math.prod(target), math.prod(source)))
