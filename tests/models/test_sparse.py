"""The sparse layers against masked dense convolutions, in values and in gradients."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from oddspike.models.evan.generator import DenseGenerator, SparseGenerator
from oddspike.models.evan.sparse import Sites, SparseConv, max_pool, unpool

SHAPES = [(1, 1, 1), (2, 7, 13), (1, 16, 16), (3, 33, 18)]


@pytest.fixture(params=[(shape, share) for shape in SHAPES for share in (0, 0.05, 0.4, 1)], ids=str)
def mask(request):
    torch.manual_seed(0)
    shape, share = request.param
    return torch.rand(shape) < share


def images(mask, channels):
    return torch.randn(len(mask), channels, *mask.shape[1:], dtype=torch.float64).requires_grad_()


def assert_same(sparse, dense, inputs):
    assert_close(sparse, dense)
    direction = torch.randn_like(dense)
    assert_close(*(torch.autograd.grad(out, inputs, direction) for out in (sparse, dense)))


@pytest.mark.parametrize("transposed", [False, True])
def test_convolution(mask, transposed):
    layer, sites, x = SparseConv(3, 5, transposed).double(), Sites(mask), images(mask, 3)
    torch.nn.init.normal_(layer.bias)
    on = mask[:, None]
    if transposed:
        weight = layer.weight.view(3, 3, 5, 3).permute(3, 2, 0, 1)
        dense = F.conv_transpose2d(x * on, weight, layer.bias, padding=1) * on
    else:
        weight = layer.weight.view(5, 3, 3, 3).permute(0, 3, 1, 2)
        dense = F.conv2d(x * on, weight, layer.bias, padding=1) * on
    out = layer(sites.gather(x), sites)
    assert not out[sites.count :].any()
    assert_same(sites.scatter(out), dense, [x, layer.weight, layer.bias])


def test_pooling(mask):
    sites, x = Sites(mask), images(mask, 3)
    pooled = sites.coarser.scatter(max_pool(sites.gather(x.exp()), sites))
    assert_same(pooled, F.max_pool2d(x.exp() * mask[:, None], 2, ceil_mode=True), [x])


def test_unpooling(mask):
    sites = Sites(mask)
    x = images(sites.coarser.mask, 3)
    copied = x.repeat_interleave(2, 2).repeat_interleave(2, 3)[
        ..., : mask.shape[1], : mask.shape[2]
    ]
    assert_same(sites.scatter(unpool(sites.coarser.gather(x), sites)), copied * mask[:, None], [x])


def test_the_generator_matches_its_masked_twin(mask):
    sparse = SparseGenerator(2, 3, widths=(4, 5, 6, 7, 8, 9)).double()
    for layer in [*sparse.down, *sparse.up]:
        torch.nn.init.normal_(layer.bias, 0.1, 0.1)
    twin, sites, x, on = (
        DenseGenerator(sparse),
        Sites(mask),
        images(mask, 2),
        mask[:, None].double(),
    )
    out, expected = sites.scatter(sparse(sites.gather(x), sites)), twin(x * on, on) * on
    assert_close(out, expected)
    direction = torch.randn_like(out)
    ours = torch.autograd.grad(out, [x, *sparse.parameters()], direction)
    theirs = torch.autograd.grad(expected, [x, *twin.parameters()], direction)
    assert_close(ours[0], theirs[0])
    with torch.no_grad():  # lay the sparse gradients out as the twin's are
        for parameter, gradient in zip(sparse.parameters(), ours[1:], strict=True):
            parameter.copy_(gradient)
    assert_close(list(DenseGenerator(sparse).parameters()), list(theirs[1:]))


def test_pairs_count_the_taps_that_fall_on_sites(mask):
    on = mask[:, None].float()
    assert Sites(mask).pairs == (F.conv2d(on, torch.ones(1, 1, 3, 3), padding=1) * on).sum()
