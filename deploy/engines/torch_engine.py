"""An integer network as an snnTorch module."""

from collections import deque

import numpy as np
import snntorch
import torch
from torch import nn

from oddspike.deploy import rules
from oddspike.deploy.engines.stepwise import StepwiseEngine
from oddspike.network import INPUT, Conv, Layer, Network, Projection


def synapse_module(projection: Projection) -> nn.Module:
    """A projection, less its delay, as a torch layer."""
    weight = torch.tensor(projection.weight.astype(np.float32))
    if isinstance(projection, Conv):
        n_out, n_in, height, width = weight.shape
        conv = nn.Conv2d(
            n_in * projection.groups,
            n_out,
            (height, width),
            projection.stride,
            projection.padding,
            projection.dilation,
            projection.groups,
            bias=False,
            device="meta",
        )
        conv.weight = nn.Parameter(weight.contiguous(memory_format=torch.channels_last), False)
        return conv
    linear = nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
    linear.weight = nn.Parameter(weight, False)
    return nn.Sequential(nn.Flatten(), linear)


def _column(values: np.ndarray, dtype: torch.dtype = torch.float64) -> torch.Tensor:
    return torch.tensor(values, dtype=dtype)[:, None, None]


def _saturate(voltage: torch.Tensor) -> torch.Tensor:
    return voltage.clamp(-rules.MAX_VOLTAGE, rules.MAX_VOLTAGE)


class _QuantisedLayer(nn.Module):
    """``snntorch.Leaky`` neurons, whose input makes up for the chip's rounding of the decay."""

    def __init__(self, layer: Layer, memoryless: bool) -> None:
        super().__init__()
        self.shape, self.memoryless = layer.shape, memoryless
        self.synapses = nn.ModuleList(map(synapse_module, layer.projections))
        du, dv, vth, bias = (rules.per_channel(layer, f) for f in ("du", "dv", "vth", "bias"))
        self.alpha = _column((rules.NO_CURRENT - du) / rules.DECAY_UNIT)
        self.bias = _column(bias)
        if memoryless:
            threshold = _column(rules.sum_threshold(layer), torch.float32)
            self.lif = snntorch.Leaky(0.0, threshold, reset_mechanism="none")
        else:
            self.lif = snntorch.Leaky(
                beta=_column(1 - dv / rules.DECAY_UNIT),
                threshold=_column(vth * rules.WEIGHT_SCALE),
                reset_mechanism="zero",
                reset_delay=False,
                state_quant=_saturate,
            )
        snntorch.SpikingNeuron.instances.remove(self.lif)  # or snnTorch keeps it for ever
        self.reset()

    def reset(self) -> None:
        self.current = self.voltage = torch.zeros((), dtype=torch.float64)

    def forward(self, arriving: list[torch.Tensor], batch: int) -> torch.Tensor:
        parts = [
            s(x).view(batch, *self.shape) for s, x in zip(self.synapses, arriving, strict=True)
        ]
        # Some of torch's convolution algorithms leave a rounding error even on integers.
        total = sum(parts[1:], parts[0]).round_() if parts else torch.zeros(batch, *self.shape)
        if self.memoryless:
            return self.lif(total)[0]
        current = (self.alpha * self.current).trunc() + rules.WEIGHT_SCALE * total.double()
        limit = rules.MAX_VOLTAGE + 1
        self.current = current + 2 * limit * ((current <= -limit).int() - (current > limit).int())
        rounding = (self.lif.beta * self.voltage).frac()
        spikes, self.voltage = self.lif(self.current + self.bias - rounding, self.voltage)
        return spikes.float()


class QuantisedSnn(nn.Module):
    """One step of a network for each call, with the state kept. It gives the chip's spikes."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.layers = nn.ModuleList(
            _QuantisedLayer(layer, rules.is_memoryless(network, layer)) for layer in network.layers
        )
        self._past: dict[str, deque[torch.Tensor]] = {}

    def reset(self) -> None:
        """Bring every neuron to rest, and drop the spikes that are under way."""
        self._past = {}
        for layer in self.modules():
            if isinstance(layer, _QuantisedLayer):
                layer.reset()

    def forward(self, image: torch.Tensor) -> dict[str, torch.Tensor]:
        """From a batch of input frames to the spikes of every layer."""
        if not self._past:
            for name, delay in rules.longest_delays(self.network).items():
                silence = torch.zeros(len(image), *rules.shapes(self.network)[name])
                self._past[name] = deque([silence] * delay, delay)
        now = {INPUT: image}
        for layer, module in zip(self.network.layers, self.layers, strict=True):
            arriving = [
                self._past[p.source][-p.delay] if p.delay else now[p.source]
                for p in layer.projections
            ]
            now[layer.name] = module(arriving, len(image))
        for name, spikes in now.items():
            self._past[name].append(spikes)
        del now[INPUT]
        return now


class TorchEngine(StepwiseEngine):
    """Runs a network in snnTorch."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self.module = QuantisedSnn(network)

    @torch.inference_mode()
    def _step(self, image: np.ndarray) -> list[np.ndarray]:
        spikes = self.module(torch.from_numpy(image)).values()
        return [np.flatnonzero(x.permute(0, 2, 3, 1).numpy() > 0) for x in spikes]
