"""Converted networks against the snnTorch modules that they came from."""

from collections import deque
from dataclasses import replace

import numpy as np
import pytest
import snntorch as snn
import torch
from torch import nn

from oddspike.deploy import FastEngine, convert, trace
from oddspike.errors import OddspikeError, OddspikeWarning
from oddspike.spikes import Spikes

pytestmark = pytest.mark.filterwarnings("error::oddspike.errors.OddspikeWarning")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def spikes_in(*shape, steps=24, batch=3):
    return (torch.rand(steps, batch, *shape) < 0.3).float()


def on_grid(module):
    """With weights that the chip can hold, any difference but the decay's rounding is a fault."""
    for parameter in module.parameters():
        parameter.data = (parameter.data * 32).round() / 32
    return module


def leaky(beta=0.8, **options):
    return snn.Leaky(beta, **{"threshold": 0.5, "init_hidden": True} | options)


def normalised(channels):
    norm = nn.BatchNorm2d(channels)
    for values in (norm.running_mean, norm.bias.data):
        values.normal_(0, 0.1)
    for values in (norm.running_var, norm.weight.data):
        values.uniform_(0.5, 2)
    return norm


def agreement(module, network, sample):
    """How far the outputs' spike counts differ, running the module as its user would."""
    module.eval()
    for part in module.modules():
        getattr(part, "reset_mem", list)()
    with torch.no_grad():
        steps = [module(x) for x in sample]
    expected = torch.stack([s[0] if isinstance(s, tuple) else s for s in steps]).sum(0).numpy()
    inputs = sample.reshape(*sample.shape[:2], *network.input_shape).numpy().swapaxes(0, 1)
    runs = [FastEngine(network).run(Spikes.from_dense(x, network.graded_input)) for x in inputs]
    found = np.stack([run[network.outputs[0]].to_dense().sum(0) for run in runs])
    assert expected.sum() > 30
    return np.abs(found.reshape(expected.shape) - expected).sum() / expected.sum()


class Delay(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.delay_steps, self.past = steps, deque()

    def forward(self, x):
        self.past.append(x)
        return self.past.popleft() if len(self.past) > self.delay_steps else torch.zeros_like(x)


class Branching(nn.Module):
    """A skip, a concatenation, a declared delay, and feedback that is written by hand."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.back = (nn.Conv2d(n, 4, 3, padding=1) for n in (2, 6, 4))
        self.lif1, self.lif2, self.delay, self.last = leaky(), leaky(), Delay(3), None

    def forward(self, x):
        first = self.lif1(self.a(x) - 0.5 * self.a(self.delay(x)))
        current = self.b(torch.cat([first, x], dim=1)) + first / 4
        if self.last is not None:
            current += nn.functional.conv2d(self.last, self.back.weight, padding=1)
        self.last = self.lif2(current)
        return self.last, first


def test_an_immediate_subtraction_that_leaves_a_neuron_above_threshold_is_said_to_differ():
    net = nn.Sequential(nn.Linear(1, 1, bias=False), leaky(1.0, reset_delay=False))
    nn.init.constant_(net[0].weight, 1.25)
    sample = torch.tensor([1.0, 0, 0, 0]).reshape(4, 1, 1)
    assert [net(step).item() for step in sample] == [1, 0, 0, 0]  # the chip's rule gives two
    with pytest.warns(OddspikeWarning, match="doubles the threshold"):
        convert(net, sample, max_steps=4)


EXACT = {
    "subtract": lambda: [nn.Conv2d(2, 5, 3), leaky()],
    "subtract at once": lambda: [nn.Conv2d(2, 5, 3), leaky(reset_delay=False, threshold=0.9)],
    "zero": lambda: [nn.Conv2d(2, 6, (3, 2), (2, 1), groups=2), leaky(reset_mechanism="zero")],
    "no reset": lambda: [nn.Conv2d(2, 5, 3, padding="same"), leaky(reset_mechanism="none")],
    "no leak": lambda: [nn.Conv2d(2, 5, 3, dilation=2), leaky(1.0)],
    "a threshold for each neuron": lambda: [
        nn.Conv2d(2, 5, 3),
        leaky(0.0, threshold=(torch.rand(5, 7, 9) * 16).round() / 32, reset_mechanism="zero"),
    ],
    "per channel": lambda: [
        nn.Conv2d(2, 5, 3),
        leaky(torch.rand(5, 1, 1), threshold=0.2 + torch.rand(5, 1, 1)),
    ],
    "synaptic": lambda: [
        nn.Conv2d(2, 5, 3),
        snn.Synaptic(0.6, 0.7, init_hidden=True, reset_mechanism="zero", reset_delay=False),
    ],
    "recurrent dense": lambda: [
        nn.Flatten(),
        nn.Linear(198, 30),
        snn.RLeaky(0.75, linear_features=30, threshold=0.5, init_hidden=True),
    ],
    "recurrent conv": lambda: [
        nn.Conv2d(2, 4, 3),
        snn.RLeaky(0.75, conv2d_channels=4, kernel_size=3, threshold=0.5, init_hidden=True),
    ],
    "one to one": lambda: [
        nn.Conv2d(2, 4, 3),
        snn.RLeaky(0.75, V=0.3, all_to_all=False, init_hidden=True),
    ],
    "norm, then pool": lambda: [nn.Conv2d(2, 5, 3), normalised(5), nn.AvgPool2d(2), leaky()],
    "norm, then padding": lambda: [normalised(2), nn.Conv2d(2, 5, 3, padding=1), leaky()],
    "uneven pool, then padding": lambda: [nn.AvgPool2d(2), nn.Conv2d(2, 9, 3, padding=1), leaky()],
    "two convolutions": lambda: [nn.Conv2d(2, 3, 3, 2, 1), nn.Conv2d(3, 9, 2), leaky(0.9)],
    "pooled output": lambda: [nn.Conv2d(2, 5, 3), leaky(), nn.MaxPool2d(2), nn.MaxPool2d(2, 1)],
    "unflattened": lambda: [
        *(nn.Flatten(), nn.Linear(198, 32), nn.Unflatten(1, (2, 4, 4))),
        *(nn.Conv2d(2, 9, 2), nn.Flatten(), leaky()),
    ],
    "max of spikes": lambda: [
        *(nn.Conv2d(2, 5, 3), leaky(), nn.MaxPool2d(2), nn.Dropout(), nn.Flatten()),
        *(nn.Linear(60, 20), leaky(output=True)),
    ],
}


@pytest.mark.parametrize("case", EXACT)
def test_what_the_chip_can_do_differs_only_by_rounding(case):
    module, sample = nn.Sequential(*EXACT[case]()), spikes_in(2, 9, 11)
    assert agreement(module, convert(module, sample, 24), sample) < 0.1
    if "norm" not in case and case != "unflattened":  # products of weights leave the grid
        assert agreement(module, convert(on_grid(module), sample, 24), sample) < 0.01


def test_a_large_image_flattens_without_a_matrix_of_its_own():
    module = nn.Sequential(nn.Flatten(), nn.Linear(20_000, 9), leaky(threshold=0.1))
    sample = spikes_in(2, 100, 100, steps=12)
    assert agreement(module, convert(module, sample), sample) < 0.1


def test_branches_delays_and_counts_as_input():
    module, sample = on_grid(Branching()), spikes_in(2, 7, 6) + spikes_in(2, 7, 6)
    network = convert(module, sample)
    assert network.outputs == ("lif2", "lif1")
    assert network.graded_input
    assert module.last is None and not module.delay.past and module.training
    assert agreement(module, network, sample) < 0.01


class Looping(nn.Module):
    """The style of snnTorch's tutorials: all steps in one call, and the membrane passed on."""

    def __init__(self, pick):
        super().__init__()
        self.fc, self.lif, self.pick = nn.Linear(40, 30), snn.Leaky(0.9), pick

    def forward(self, x):
        mem, spk_rec, mem_rec = self.lif.init_leaky(), [], []
        for frame in self.pick(x):
            spk, mem = self.lif(self.fc(frame), mem)
            spk_rec.append(spk)
            mem_rec.append(mem)
        return torch.stack(spk_rec), torch.stack(mem_rec)


@pytest.mark.parametrize(
    ("pick", "steps"),
    [(lambda x: x, 24), (lambda x: [x[t] for t in range(24)], 24), (lambda x: [x] * 24, 1)],
    ids=["iterated", "indexed", "repeated"],
)
def test_a_module_may_loop_over_the_steps_itself(pick, steps):
    module, sample = Looping(pick), spikes_in(40, steps=steps)
    network = convert(module, sample)
    expected = module(sample if steps > 1 else sample[0])[0][:, 0].sum(0).detach().numpy()
    inputs = Spikes.from_dense(sample.expand(24, 3, 40)[:, 0, :, None, None].numpy())
    found = FastEngine(network).run(inputs)["lif"].to_dense().sum(0).ravel()
    assert np.abs(found - expected).sum() <= 0.05 * expected.sum() > 0


def integer_module():
    conv = nn.Conv2d(2, 4, 3, bias=False)
    conv.weight.data = 2.0 * torch.randint(-9, 12, conv.weight.shape)
    return nn.Sequential(conv, leaky(0.0, threshold=21.0, reset_mechanism="zero"))


def test_weights_that_are_the_chips_own_are_kept():
    module, sample = integer_module(), spikes_in(2, 9, 11)
    network = convert(module, sample.numpy())
    assert np.array_equal(network.layers[0].projections[0].weight, module[0].weight.detach())
    assert agreement(module, network, sample) == 0


def test_trace_names_the_first_layer_and_step_that_differ():
    module, sample = integer_module(), spikes_in(2, 9, 11)
    sample[:5] = 0
    network = convert(module, sample)
    assert trace(module, network, sample, lava=False).first_difference() is None
    changed = replace(network, layers=(replace(network.layers[0], vth=np.full(4, 15)),))
    found = trace(module, changed, sample, lava=False)
    assert found.first_difference() == ("1", 5)
    assert "differs at step 5" in repr(found)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (lambda: [nn.MaxPool2d(2), leaky()], "'2' differs: it pools spikes"),
        (lambda: [snn.Synaptic(0.5, 0.8, init_hidden=True)], "'1' differs: it resets to zero"),
    ],
)
def test_an_approximation_is_named_and_measured(parts, message):
    module, sample = nn.Sequential(nn.Conv2d(2, 5, 3), *parts()), spikes_in(2, 9, 11)
    with pytest.warns(OddspikeWarning, match=f"{message}.* off by \\d+%"):
        network = convert(module, sample)
    assert agreement(module, network, sample) < 0.3


class Membrane(nn.Sequential):
    def forward(self, x):
        return super().forward(x)[1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Sequential(nn.Conv2d(2, 2, 1), nn.Tanh(), leaky()), "'2'.*'tanh'"),
        (lambda: nn.Sequential(leaky(spike_grad=torch.sigmoid)), "'0'.*its spike_grad"),
        (lambda: nn.Sequential(leaky(spike_grad=torch.relu)), "'0'.*have no state"),
        (lambda: nn.Sequential(nn.ReLU(), nn.MaxPool2d(2), leaky()), "'2'.*binary spikes only"),
        (lambda: nn.Sequential(leaky(threshold=torch.rand(2, 5, 5))), "'0'.*threshold differs"),
        (lambda: nn.Sequential(nn.ConvTranspose2d(2, 2, 1), leaky()), "'1'.*conv_transpose2d"),
        (lambda: nn.Sequential(nn.Conv2d(2, 2, 3, 1, 1, padding_mode="reflect"), leaky()), "pad"),
        (lambda: nn.Sequential(snn.Alpha(0.9, 0.8, init_hidden=True)), "'0'.*no Alpha neuron"),
        (lambda: nn.Sequential(leaky(), nn.Conv2d(2, 2, 1)), "output.*only spikes leave"),
        (lambda: Membrane(leaky(output=True)), "output.*holds no spikes"),
        (lambda: nn.Sequential(*[leaky()] * 2), "neurons of its own"),
        (lambda: nn.Sequential(leaky(torch.rand(2, 5, 5))), "'0'.*beta differs within a channel"),
        (lambda: nn.Sequential(leaky(threshold=-1.0)), "'0'.*negative threshold"),
        (lambda: nn.Sequential(leaky(threshold=1e9)), "'0'.*rounds to zero"),
        (lambda: nn.Sequential(nn.Conv2d(2, 2, 1)), "none of snnTorch's"),
        (lambda: nn.Sequential(nn.Conv2d(3, 2, 1), leaky()), "shape that it was trained on"),
    ],
)
def test_what_the_chip_cannot_do_is_refused_by_name(make, message):
    with pytest.raises(OddspikeError, match=message):
        convert(make(), spikes_in(2, 5, 5))


def test_a_sample_of_fractions_is_refused():
    with pytest.raises(OddspikeError, match="whole counts"):
        convert(nn.Sequential(leaky()), torch.rand(4, 1, 6))
