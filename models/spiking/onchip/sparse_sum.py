"""The first layer's sums during training, which visit only the spikes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from oddspike.jit import kernel


@kernel
def _add_rows(source: np.ndarray, rows: np.ndarray, out: np.ndarray, to: np.ndarray) -> None:
    for i in range(len(rows)):
        row, total = source[np.uint32(rows[i])], out[np.uint32(to[i])]
        for j in range(len(row)):
            total[j] += row[j]


def _summed(source: Tensor, rows: Tensor, to: Tensor, n_sums: int) -> Tensor:
    out = source.new_zeros(n_sums, source.shape[1])
    _add_rows(source.detach().contiguous().numpy(), rows.numpy(), out.numpy(), to.numpy())
    return out


class _SparseSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, to: Tensor, n_sums: int) -> Tensor:
        ctx.inverse = to, rows, len(table)
        return _summed(table, rows, to, n_sums)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        return _summed(grad, *ctx.inverse), None, None, None


def sparse_sum(table: Tensor, rows: Tensor, to: Tensor, n_sums: int) -> Tensor:
    """Sums of a table's rows, in which ``table[rows[i]]`` is added to the sum ``to[i]``."""
    if table.is_cpu:
        return _SparseSum.apply(table, rows, to, n_sums)
    counts = table.new_zeros(n_sums, len(table))
    return counts.index_put_((to, rows), table.new_ones(()), accumulate=True) @ table
