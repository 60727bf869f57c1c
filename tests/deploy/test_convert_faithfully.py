"""Modules that conversion must get right for any run, or refuse."""

import numpy as np
import pytest
import snntorch as snn
import torch
from torch import nn

from oddspike.deploy import FastEngine, convert
from oddspike.errors import OddspikeError, OddspikeWarning
from oddspike.spikes import Spikes


def noise(n_steps, batch=4):
    return (torch.rand(n_steps, batch, 100) < 0.3).float()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def after_linear(neurons):
    return nn.Sequential(nn.Linear(100, 40), neurons)


def count_error(module, network, n_steps):
    inputs = noise(n_steps, 1)
    module[1].reset_mem()
    with torch.no_grad():
        expected = sum(module(x) for x in inputs).numpy().ravel()
    (found,) = (
        FastEngine(network).run(Spikes.from_dense(inputs[:, 0, :, None, None].numpy())).values()
    )
    return np.abs(np.bincount(found.index, minlength=40) - expected).sum() / expected.sum()


@pytest.mark.filterwarnings("ignore:.*stops falling")
@pytest.mark.parametrize(
    ("beta", "reset"),
    [(0.98, "subtract"), (0.99, "subtract"), (0.99, "none"), (0.999, "zero"), (1.0, "zero")],
)
def test_a_slow_leak_is_right_long_after_the_sample_ends(beta, reset):
    module = after_linear(snn.Leaky(beta, reset_mechanism=reset, init_hidden=True))
    assert count_error(module, convert(module, noise(25)), 2000) < 0.05


@pytest.mark.parametrize(
    ("neurons", "message"),
    [
        (lambda: snn.Leaky(0.999, init_hidden=True), "would overflow"),
        (lambda: snn.Leaky(1.0, init_hidden=True), "nearest decay to 1 is 0.999756"),
        (lambda: snn.Leaky(0.9999, reset_mechanism="zero", init_hidden=True), "nearest decay"),
        (lambda: snn.Synaptic(0.999, 0.5, init_hidden=True), "would overflow"),
    ],
)
def test_a_leak_too_slow_for_the_chip_is_refused(neurons, message):
    with pytest.raises(OddspikeError, match=f"'1'.*{message}.*max_steps"):
        convert(after_linear(neurons()), noise(25))


@pytest.mark.parametrize("beta", [0.999, 1.0])
def test_such_a_leak_is_right_for_runs_of_a_stated_length(beta):
    module = after_linear(snn.Leaky(beta, init_hidden=True))
    assert count_error(module, convert(module, noise(25), max_steps=200), 200) < 0.05


def test_a_membrane_that_will_saturate_is_named():
    with pytest.warns(OddspikeWarning, match="'1'.*stops falling after about"):
        convert(after_linear(snn.Leaky(1.0, reset_mechanism="zero", init_hidden=True)), noise(25))


def test_small_whole_weights_keep_a_slow_leak():
    module = after_linear(snn.Leaky(0.999, 6.0, reset_mechanism="zero", init_hidden=True))
    module[0].weight.data, module[0].bias = 2 * torch.eye(40, 100), None
    inputs = torch.zeros(1500, 1, 100)
    inputs[::150] = 1  # each step's rounding would take more than the leak does
    network = convert(module, inputs[:25])
    expected = [bool(module(x).any()) for x in inputs]
    (found,) = (
        FastEngine(network).run(Spikes.from_dense(inputs[:, 0, :, None, None].numpy())).values()
    )
    assert any(expected) and (np.diff(found.offsets) > 0).tolist() == expected


class Stepping(nn.Module):
    """Loops over the steps. ``change(self, current, step)`` stands before the neurons."""

    def __init__(self, change):
        super().__init__()
        self.fc, self.lif, self.change = nn.Linear(100, 40), snn.Leaky(0.8, 0.5), change
        self.norms = snn.BatchNormTT1d(40, 25)
        for norm in self.norms:
            norm.running_mean.normal_(0, 0.1)

    def forward(self, x):
        mem, spikes = self.lif.reset_mem(), []
        for step, frame in enumerate(x):
            fired, mem = self.lif(self.change(self, self.fc(frame), step), mem)
            spikes.append(fired)
        return torch.stack(spikes)


def raise_threshold(net, current, step):
    net.lif.threshold = torch.tensor(0.5 + step / 20)
    return current


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda net, x, step: net.norms[step](x), "differ between steps.*BatchNormTT"),
        (lambda net, x, step: x * 0.95**step, "differ between steps"),
        (lambda net, x, step: x + (step == 3), "differ between steps"),
        (lambda net, x, step: x + 0.1 * torch.randn(x.shape), "noise"),
        (raise_threshold, "do not follow from its input"),
    ],
)
def test_what_changes_from_step_to_step_is_refused(change, message):
    with pytest.raises(OddspikeError, match=f"'lif'.*{message}"):
        convert(Stepping(change), noise(25))
    assert convert(Stepping(lambda net, x, step: net.norms[0](x)), noise(25)).outputs == ("lif",)


def test_a_neuron_whose_reset_is_not_the_one_it_reports_is_refused():
    module = after_linear(snn.Leaky(0.9, 0.5, init_hidden=True))
    module[1].reset_mechanism = "zero"  # snnTorch goes on subtracting
    with pytest.raises(OddspikeError, match="do not follow from its input"):
        convert(module, noise(25))


def test_rsynaptics_immediate_reset_is_refused():
    neurons = snn.RSynaptic(0.5, 0.8, linear_features=40, reset_mechanism="zero", reset_delay=False)
    with pytest.raises(OddspikeError, match=r"'1'.*reset_delay=False has no effect"):
        convert(after_linear(neurons), noise(25))


class Regression(nn.Module):
    def __init__(self, pick, **options):
        super().__init__()
        self.hidden = after_linear(snn.Leaky(0.9, 0.5, init_hidden=True))
        self.fc, self.out, self.pick = nn.Linear(40, 3), snn.Leaky(0.9, **options), pick

    def forward(self, x):
        hidden = self.hidden(x)
        return self.pick(hidden, *self.out(self.fc(hidden)))


@pytest.mark.parametrize(
    ("pick", "options", "sign"),
    [
        (lambda hidden, spikes, mem: (spikes, mem), {"threshold": 50.0}, "never fires"),
        (lambda hidden, spikes, mem: (spikes, mem), {"reset_mechanism": "none"}, "never resets"),
        (lambda hidden, spikes, mem: (hidden, mem), {}, "go nowhere"),
        (
            lambda hidden, spikes, mem: spikes,
            {"threshold": 50.0, "reset_mechanism": "none"},
            "never fires",
        ),
    ],
)
def test_a_layer_that_is_read_by_its_membrane_is_refused(pick, options, sign):
    with pytest.raises(OddspikeError, match=f"'out' is read by its membrane, as .*{sign}"):
        convert(Regression(pick, **options), noise(25))


def test_a_state_that_equals_the_threshold_does_not_fire():
    module = after_linear(snn.Leaky(1.0, 256.0, init_hidden=True))
    module[0].weight.data, module[0].bias = 128 * torch.eye(40, 100), None
    inputs = torch.ones(2, 1, 100)
    assert not any(module(x).any() for x in inputs)
    engine = FastEngine(convert(module, inputs, max_steps=2))
    assert not len(engine.run(Spikes.from_dense(np.ones((2, 100, 1, 1))))["1"].index)


def test_decays_fit_the_chips_twelve_bits():
    module = after_linear(snn.Leaky(0.9, init_hidden=True))
    assert [np.max(layer.dv) for layer in convert(module, noise(25)).layers] == [4095, 4095]
