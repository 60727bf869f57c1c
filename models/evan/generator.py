"""EvAn's encoder-decoder, in its sparse form and as a dense twin."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from oddspike.models.evan.sparse import Sites, SparseConv, max_pool, unpool

WIDTHS = (16, 32, 64, 128, 256, 512)


class SparseGenerator(nn.Module):
    """Six convolutions with five poolings, then their mirror image, with added skip connections."""

    def __init__(self, in_channels: int, out_channels: int, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        self.down = nn.ModuleList(SparseConv(a, b) for a, b in pairwise([in_channels, *widths]))
        self.up = nn.ModuleList(
            SparseConv(b, a, transposed=True) for a, b in pairwise([out_channels, *widths])
        )

    def forward(self, features: Tensor, sites: Sites) -> Tensor:
        return self._level(0, features, sites)

    def _level(self, depth: int, features: Tensor, sites: Sites) -> Tensor:
        features = self.down[depth](features, sites).relu_()
        if depth + 1 < len(self.down):
            deeper = self._level(depth + 1, max_pool(features, sites), sites.coarser)
            features = unpool(deeper.relu_(), sites).add_(features)
        return self.up[depth](features, sites)


class DenseGenerator(nn.Module):
    """The same layers and weights, computed at every pixel."""

    def __init__(self, sparse: SparseGenerator) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(_dense_layer, sparse.down))
        self.up = nn.ModuleList(map(_dense_layer, sparse.up))

    def forward(self, images: Tensor, mask: Tensor | None = None) -> Tensor:
        """Given a mask of ones at the sites, it gives at those sites what the sparse form does."""
        return self._level(0, images, mask)

    def _level(self, depth: int, images: Tensor, mask: Tensor | None) -> Tensor:
        images = _masked(self.down[depth](images).relu_(), mask)
        if depth + 1 < len(self.down):
            coarse_mask = None if mask is None else F.max_pool2d(mask, 2, ceil_mode=True)
            deeper = self._level(depth + 1, F.max_pool2d(images, 2, ceil_mode=True), coarse_mask)
            unpooled = F.interpolate(deeper.relu_(), scale_factor=2.0)
            images = _masked(unpooled[..., : images.shape[2], : images.shape[3]] + images, mask)
        return self.up[depth](images)


def _masked(images: Tensor, mask: Tensor | None) -> Tensor:
    return images if mask is None else images * mask


def _dense_layer(sparse: nn.Module) -> nn.Conv2d:
    assert isinstance(sparse, SparseConv)
    layer = nn.Conv2d(sparse.in_channels, sparse.out_channels, 3, padding=1, device="meta")
    layer.weight = nn.Parameter(sparse.kernel().detach().clone(memory_format=torch.channels_last))
    layer.bias = nn.Parameter(sparse.bias.detach().clone())
    return layer
