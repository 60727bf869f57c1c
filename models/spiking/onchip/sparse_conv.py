"""The first layer's convolution during training, which on a CPU visits only the spikes.

The kernel is twice as wide as its stride. So a spike adds one row of a table to the sums of its
*block* of pixels, and each neuron then collects one quarter of each of four blocks.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oddspike.jit import kernel
from oddspike.models.spiking.onchip.warping import SIDE

STRIDE = 4
SITES = SIDE // STRIDE - 1
"""The neurons along a crop's side."""
_BLOCKS, _LANES = SITES + 1, 16


@kernel
def _exchange(
    table: np.ndarray, sums: np.ndarray, offsets: np.ndarray, spikes: np.ndarray, backward: bool
) -> None:
    """Add the table's rows to the sums or, ``backward``, the sums to the table's rows."""
    blocks = np.zeros((_BLOCKS * _BLOCKS, table.shape[1]), np.float32)
    channels, width = len(table) // STRIDE**2, table.shape[1] // 4
    for crop in range(len(sums)):
        blocks[:] = 0
        for turn in range(2):
            if turn == backward:
                for i in range(offsets[crop], offsets[crop + 1]):
                    y, x = np.uint32(spikes[i, 0]), np.uint32(spikes[i, 1])
                    row = table[(y % STRIDE * STRIDE + x % STRIDE) * channels + spikes[i, 2]]
                    block = blocks[y // STRIDE * _BLOCKS + x // STRIDE]
                    if backward:
                        for j in range(len(row)):
                            row[j] += block[j]
                    else:
                        for j in range(len(row)):
                            block[j] += row[j]
                continue
            for site_y, site_x, quarter in np.ndindex(SITES, SITES, 4):
                site = sums[crop, site_y, site_x]
                at = (site_y + quarter // 2) * _BLOCKS + site_x + quarter % 2
                part = blocks[at, quarter * width :]
                if backward:
                    for j in range(len(site)):
                        part[j] = site[j]
                else:
                    for j in range(len(site)):
                        site[j] += part[j]


class _SparseConv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, offsets: Tensor, spikes: Tensor) -> Tensor:
        ctx.inputs, ctx.shape = (offsets.numpy(), spikes.numpy()), table.shape
        sums = torch.zeros(len(offsets) - 1, SITES, SITES, table.shape[1] // 4)
        _exchange(table.detach().numpy(), sums.numpy(), offsets.numpy(), spikes.numpy(), False)
        return sums

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        table, (offsets, spikes) = torch.zeros(ctx.shape), ctx.inputs
        _exchange(table.numpy(), grad.contiguous().numpy(), offsets, spikes, True)
        return table, None, None


def sparse_conv(weight: Tensor, offsets: Tensor, spikes: Tensor) -> Tensor:
    """Sums by crop, row, column and output, for weights by output, row, column and input.

    ``offsets`` and ``spikes`` are those of a ``Batch``.
    """
    if not weight.is_cpu:
        return dense_conv(weight, offsets, spikes)
    table = weight.unflatten(2, (2, STRIDE)).unflatten(1, (2, STRIDE)).permute(2, 4, 5, 1, 3, 0)
    table = functional.pad(table, (0, -len(weight) % _LANES)).flatten(3).flatten(0, 2)
    return _SparseConv.apply(table.contiguous(), offsets, spikes)[..., : len(weight)]


def dense_conv(weight: Tensor, offsets: Tensor, spikes: Tensor) -> Tensor:
    """The same sums from whole frames, which is faster on a GPU."""
    frames = weight.new_zeros(len(offsets) - 1, SIDE, SIDE, weight.shape[3])
    crops = torch.repeat_interleave(offsets.diff(), output_size=len(spikes))
    frames[(crops, *spikes.long().T)] = 1
    return functional.conv2d(frames.movedim(3, 1), weight.movedim(3, 1), None, STRIDE).movedim(1, 3)
