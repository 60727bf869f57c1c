"""Graded neurons against the float modules that they came from."""

import numpy as np
import pytest
import snntorch as snn
import torch
from torch import nn

from oddspike.deploy import FastEngine, convert, trace
from oddspike.errors import OddspikeError
from oddspike.network import GradedLayer, Layer
from oddspike.spikes import Spikes

pytestmark = pytest.mark.filterwarnings("error::oddspike.errors.OddspikeWarning")


@pytest.fixture
def sample():
    torch.manual_seed(0)
    return (torch.rand(20, 3, 2, 8, 8) < 0.3).float()


def graded(threshold=0.0):
    return snn.Leaky(0.0, threshold, torch.relu, reset_mechanism="none", init_hidden=True)


def output(network, inputs):
    given = Spikes.from_dense(inputs[:, 0].numpy(), network.graded_input)
    return FastEngine(network).run(given)[network.outputs[0]].to_dense()


def error_on_new_input(module, network, sample):
    """The summed error in the first output's values, as a share of them."""
    scales = {layer.name: layer.scale for layer in trace(module, network, sample, False).layers}
    inputs = (torch.rand(40, 1, 2, 8, 8) < 0.3).float()
    with torch.no_grad():
        expected = torch.stack([module.eval()(x)[0] for x in inputs]).numpy()
    found = output(network, inputs).reshape(expected.shape) / scales[network.outputs[0]]
    return np.abs(found - expected).sum() / expected.sum()


class Functional(nn.Module):
    """One ReLU module used twice, a function, a skip and a bias by position."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = (nn.Conv2d(n, 6, 3, padding=1) for n in (2, 6, 6))
        self.act = nn.ReLU(inplace=True)
        self.rows, self.cols = nn.Parameter(torch.rand(6, 8, 1)), nn.Parameter(torch.rand(8) / 4)

    def forward(self, x):
        first = self.act(self.a(x))
        return torch.relu(self.c(self.act(self.b(first))) + first - self.rows * self.cols)


class Recurrent(nn.Conv2d):
    last = None

    def forward(self, x):
        kept = 0 if self.last is None else 0.75 * self.last
        self.last = nn.functional.relu(super().forward(x) + kept)
        return self.last


MODULES = {
    "relu": lambda: nn.Sequential(
        *(nn.Conv2d(2, 8, 3), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten()),
        *(nn.Linear(72, 30), nn.ReLU(), nn.Linear(30, 9), nn.ReLU()),
    ),
    "leaky": lambda: nn.Sequential(
        nn.Conv2d(2, 8, 3), graded(0.1), nn.Conv2d(8, 5, 3), graded(torch.randn(5, 4, 4) / 10)
    ),
    "functional": Functional,
    "recurrent": lambda: Recurrent(2, 5, 3),
}


@pytest.mark.parametrize("name", MODULES)
def test_graded_values_differ_only_by_rounding(name, sample):
    module = MODULES[name]()
    network = convert(module, sample)
    assert all(isinstance(layer, GradedLayer) for layer in network.layers)
    assert len(network.layers) == {"leaky": 2, "recurrent": 1}.get(name, 3)
    assert error_on_new_input(module, network, sample) < 0.03
    by_position = name in ("leaky", "functional")
    assert network.layers[-1].bias.shape == network.layers[-1].shape[: 3 if by_position else 1]


@pytest.mark.parametrize("reset", ["zero", "subtract"])
def test_graded_neurons_may_feed_binary_ones(reset, sample):
    lif = snn.Leaky(0.8, 0.3, reset_mechanism=reset, init_hidden=True)
    module = nn.Sequential(nn.Conv2d(2, 8, 3), nn.ReLU(), nn.Conv2d(8, 9, 3), lif)
    network = convert(module, sample)
    assert [(a.name, type(a)) for a in network.layers[-2:]] == [("1", GradedLayer), ("3", Layer)]
    expected = sum(module(x) for x in sample[:, :1])[0].detach().numpy()
    assert np.abs(output(network, sample).sum(0) - expected).sum() < 0.03 * expected.sum()


def test_weights_on_a_binary_grid_give_the_modules_values_exactly(sample):
    module = nn.Sequential(nn.Conv2d(2, 4, 3), graded(), nn.Conv2d(4, 4, 1), nn.ReLU())
    for parameter in module.parameters():
        parameter.data = torch.randint(-3, 4, parameter.shape) / 4
    network, expected = convert(module, sample), module(sample[:, 0]).detach().numpy()
    found = output(network, sample)
    assert expected.any() and np.array_equal(found, expected * found.max() / expected.max())


def test_a_bias_by_position_is_a_bias_of_each_binary_neuron(sample):
    lif = snn.Leaky(0.8, 0.5, reset_mechanism="zero", init_hidden=True)
    module = nn.Sequential(nn.Conv2d(2, 3, 3), nn.Conv2d(3, 4, 3, padding=1), lif)
    (layer,) = convert(module, sample).layers  # the padding gives the border less bias
    assert layer.bias.shape == (4, 6, 6)


def test_a_silent_sample_cannot_set_the_scale(sample):
    with pytest.raises(OddspikeError, match=r"'1'.*sends nothing on the sample"):
        convert(nn.Sequential(nn.Conv2d(2, 3, 3, bias=False), nn.ReLU()), 0 * sample)
