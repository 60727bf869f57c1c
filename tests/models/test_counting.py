import math

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from oddspike.models.evan.flops import Level, generator_ops, measure, table5_flops
from oddspike.models.evan.generator import DenseGenerator, SparseGenerator
from oddspike.models.evan.sparse import Sites
from oddspike.models.registry import find_model
from oddspike.models.surfaces.counting import count_ops

DENSE = ["evan-dense", "conv-ae", "convlstm-ae", "future-frame", "anogan-feature", "prednet"]


def torch_flops(module, inputs):
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        module(*inputs)
    return counter.get_total_flops()


@pytest.mark.parametrize("name", DENSE)
def test_products_match_the_counter_of_torch(name):
    model_type = find_model(name)
    model = model_type(model_type.defaults, (70, 40), 0)
    module, examples = model.graph()
    ours = 2 * sum(layer.multiply_accumulates for layer in model.fixed_ops)
    inputs = [torch.from_numpy(example) for example in examples]
    if name == "evan-dense":  # its memory surface stays sparse, and is counted as it runs
        ours += 2 * module.varying_ops(inputs[0] + 1)[0].multiply_accumulates
    assert ours == torch_flops(module, inputs) > 0


def test_layers_by_hand():
    module = nn.Sequential(
        nn.Conv2d(4, 6, 3, padding=1, groups=2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(6, 1, 2, stride=2),
        nn.Flatten(),
        nn.Linear(64, 5),
    )
    found = {layer.name: layer.ops for layer in count_ops(module, [torch.ones(1, 4, 8, 8)])}
    assert found == {"0": 2 * 64 * 6 * 18, "1": 384, "2": 384, "3": 2 * 16 * 24, "5": 2 * 64 * 5}


def test_layers_that_no_baseline_uses_are_counted_too():
    module = nn.Sequential(nn.Conv3d(1, 2, 3), nn.GELU(), nn.Flatten(2), nn.Conv1d(2, 5, 4))
    found = {layer.name: layer.ops for layer in count_ops(module, [torch.ones(1, 1, 4, 4, 4)])}
    assert found == {"0": 2 * 8 * 2 * 27, "1": 16, "3": 2 * 5 * 5 * 8}


def test_table_5_for_dense_layers_is_the_count_of_torch_less_one_addition_for_each_output():
    twin, images = DenseGenerator(SparseGenerator(1, 1)), torch.ones(1, 1, 128, 128)
    levels = [level.dense() for level in measure(Sites(images[0] > 0))]
    convolutions = sum(v for k, v in table5_flops(levels).items() if k.count(".") == 1)
    outputs = sum(
        level.pixels * (down.out_channels + up.out_channels)
        for level, down, up in zip(levels, twin.down, twin.up, strict=True)
    )
    assert convolutions + outputs == torch_flops(twin, [images])
    assert convolutions == pytest.approx(3.86e8, rel=0.002)
    final_sigmoid = images.numel()
    assert sum(layer.ops for layer in generator_ops(levels, 1, 1)) == final_sigmoid + sum(
        layer.ops for layer in count_ops(twin, [images])
    )


@pytest.mark.parametrize(
    ("share", "neighbours", "digits", "unit"),
    [(0.25, 1, 41, 1e6), (0.25, 2, 83, 1e6), (0.0625, 2, 208, 1e5)],
)
def test_table_7_follows_if_the_first_pooling_is_skipped(share, neighbours, digits, unit):
    """The paper's 4.1e7, 8.3e7 and 2.08e7 are the ten inner convolutions, cut to their digits."""

    def total(sides):
        flops = table5_flops(
            [Level(s * s, share * s * s, neighbours * share * s * s) for s in sides]
        )
        return sum(flops[f"{half}.{i}"] for half in ("down", "up") for i in range(1, 6))

    assert math.floor(total([128, 128, 64, 32, 16, 8]) / unit) == digits
    assert total([128, 64, 32, 16, 8, 4]) / unit == pytest.approx(digits / 4, rel=0.02)


def test_sparse_flops_come_from_the_measured_sites():
    mask = torch.zeros(1, 64, 64, dtype=torch.bool)
    mask[0, 0, :3] = True
    levels = measure(Sites(mask))
    assert [(level.sites, level.pairs) for level in levels] == [(3, 7), (2, 4)] + [(1, 1)] * 4
    assert table5_flops(levels)["down.1"] == 2 * 32 * (2 * 2 * 16 - 1)
