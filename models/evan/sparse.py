"""Submanifold convolution, pooling and unpooling, which touch only the active sites.

Features are a matrix with a row for each site, followed by at least one row of zeros, which
stands in for every absent neighbour. Every function here keeps those spare rows zero.
"""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TAPS = 9
_ROW_GROUPS = 16  # torch picks its fast 1×1 kernel only for a batch this large


class Sites:
    """The active positions of a batch of images, and the tables that relate them."""

    def __init__(self, mask: Tensor) -> None:
        """``mask`` holds booleans: batch, height, width."""
        self.mask = mask
        self._image, self._y, self._x = mask.nonzero().unbind(1)
        self.count = len(self._x)
        # The matrix kernels are compiled for each shape, so let there be few: 8 to an octave.
        step = max(_ROW_GROUPS, 2 ** self.count.bit_length() // 16)
        self.rows = (self.count // step + 1) * step

    def gather(self, images: Tensor) -> Tensor:
        """The features of these sites, from batch, channels, height, width."""
        pixels = images.permute(0, 2, 3, 1).flatten(0, 2)
        return self.padded(pixels.index_select(0, self._pixel))

    def scatter(self, features: Tensor, fill: float = 0.0) -> Tensor:
        """The inverse of ``gather``, with ``fill`` away from the sites."""
        pixels = features.new_full((self.mask.numel(), features.shape[1]), fill)
        pixels.index_copy_(0, self._pixel, features[: self.count])
        return pixels.view(*self.mask.shape, -1).permute(0, 3, 1, 2)

    def padded(self, table: Tensor, fill: int = 0) -> Tensor:
        """A table with a row for each site, extended by the spare rows."""
        return F.pad(table, (0, 0, 0, self.rows - self.count), value=fill)

    @cached_property
    def neighbours(self) -> Tensor:
        """For each row and each tap of a 3×3 kernel, the row that lies there."""
        return self._rows_at(self._image, self._y, self._x, (-1, 0, 1), self)

    @cached_property
    def pairs(self) -> int:
        """How many taps, over all sites, fall on a site."""
        return int((self.neighbours < self.count).sum())

    @cached_property
    def coarser(self) -> "Sites":
        """The 2×2 blocks that hold any site."""
        batch, height, width = self.mask.shape
        mask = self.mask.new_zeros(batch, -(-height // 2), -(-width // 2))
        mask[self._image, self._y >> 1, self._x >> 1] = True
        return Sites(mask)

    @cached_property
    def children(self) -> Tensor:
        """For each row of ``coarser``, the four rows of its block."""
        coarse = self.coarser
        return self._rows_at(coarse._image, 2 * coarse._y, 2 * coarse._x, (0, 1), coarse)

    @cached_property
    def parents(self) -> Tensor:
        """For each row, its block's row in ``coarser``."""
        return self.coarser._rows_at(self._image, self._y >> 1, self._x >> 1, (0,), self)[:, 0]

    @cached_property
    def _pixel(self) -> Tensor:
        _, height, width = self.mask.shape
        return (self._image * height + self._y) * width + self._x

    @cached_property
    def _grid(self) -> Tensor:
        """Each pixel's row, in images with a border of one pixel."""
        batch, height, width = self.mask.shape
        like: dict[str, Any] = {"dtype": torch.int32, "device": self.mask.device}
        grid = torch.full((batch, height + 2, width + 2), self.count, **like)
        grid[self._image, self._y + 1, self._x + 1] = torch.arange(self.count, **like)
        return grid

    def _rows_at(
        self, image: Tensor, y: Tensor, x: Tensor, shifts: tuple[int, ...], owner: "Sites"
    ) -> Tensor:
        _, height, width = self._grid.shape
        offsets = x.new_tensor([(dy + 1) * width + dx + 1 for dy in shifts for dx in shifts])
        positions = ((image * height + y) * width + x)[:, None] + offsets
        found = self._grid.view(-1).index_select(0, positions.view(-1)).view(positions.shape)
        return owner.padded(found, self.count)


class _Spread(torch.autograd.Function):
    """Sets each site's neighbours side by side. It and ``_Collect`` are each other's gradient."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, neighbours: Tensor) -> Tensor:
        ctx.neighbours = neighbours
        return features.index_select(0, neighbours.view(-1)).view(len(features), -1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Collect.apply(gradient, ctx.neighbours), None


class _Collect(torch.autograd.Function):
    """Sums, at each site, the column block that each neighbour holds for it."""

    @staticmethod
    def forward(ctx: Any, blocks: Tensor, neighbours: Tensor) -> Tensor:
        ctx.neighbours = neighbours
        opposite = torch.arange(TAPS - 1, -1, -1, dtype=torch.int32, device=blocks.device)
        table = blocks.detach().reshape(len(blocks) * TAPS, -1)
        return F.embedding_bag(opposite.add(neighbours, alpha=TAPS), table, mode="sum")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Spread.apply(gradient.contiguous(), ctx.neighbours), None


def _product(features: Tensor, weight: Tensor) -> Tensor:
    """``features @ weight.T``. The kernel first rearranges one of them: let it be the smaller."""
    few_rows = 4 * len(features) <= len(weight) and len(weight) % _ROW_GROUPS == 0
    if few_rows and not torch.is_grad_enabled():
        return _convolved(weight, features).T.contiguous()
    return _convolved(features, weight)


def _convolved(rows: Tensor, kernels: Tensor) -> Tensor:
    """``rows @ kernels.T`` as a 1×1 convolution, which on a CPU is about twice as fast."""
    images = rows.view(_ROW_GROUPS, -1, 1, rows.shape[1]).permute(0, 3, 1, 2)
    weight = kernels.view(len(kernels), 1, 1, -1).permute(0, 3, 1, 2)
    return F.conv2d(images, weight).permute(0, 2, 3, 1).reshape(len(rows), -1)


class SparseConv(nn.Module):
    """A 3×3 convolution that reads and writes only the sites.

    With ``transposed`` it is the matching deconvolution, which multiplies first and moves the
    products afterwards. So a decoder, like an encoder, moves only its narrower side.
    """

    def __init__(self, in_channels: int, out_channels: int, transposed: bool = False) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.transposed = in_channels, out_channels, transposed
        wide, narrow = (TAPS, 1) if transposed else (1, TAPS)
        weight = torch.randn(wide * out_channels, narrow * in_channels)
        self.weight = nn.Parameter(weight * (TAPS * in_channels) ** -0.5)
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, features: Tensor, sites: Sites) -> Tensor:
        if self.transposed:
            out = _Collect.apply(_product(features, self.weight), sites.neighbours)
        else:
            out = _product(_Spread.apply(features, sites.neighbours), self.weight)
        out = out + self.bias.to(out.dtype)
        out[sites.count :] = 0
        return out

    def kernel(self) -> Tensor:
        """The weight of the ``nn.Conv2d`` that does the same where every pixel is a site."""
        if self.transposed:
            return self.weight.view(3, 3, self.out_channels, -1).flip(0, 1).permute(2, 3, 0, 1)
        return self.weight.view(self.out_channels, 3, 3, -1).permute(0, 3, 1, 2)


def max_pool(features: Tensor, sites: Sites) -> Tensor:
    """The largest of each 2×2 block, as features of ``sites.coarser``. Absent sites count as 0."""
    blocks = features.index_select(0, sites.children.view(-1))
    images = blocks.view(1, -1, 4, features.shape[1]).permute(0, 3, 1, 2)
    return F.max_pool2d(images, (1, 4)).permute(0, 2, 3, 1).reshape(sites.coarser.rows, -1)


def unpool(features: Tensor, sites: Sites) -> Tensor:
    """Copy the features of ``sites.coarser`` to the sites of each block."""
    return features.index_select(0, sites.parents)
