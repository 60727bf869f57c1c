"""An integer network as an snnTorch module."""

from collections import deque

import numpy as np
import snntorch
import torch
from torch import nn

from oddspike import registers
from oddspike.deploy import rules
from oddspike.deploy.engines.stepwise import StepwiseEngine
from oddspike.deploy.trains import Step, from_frame
from oddspike.memoryless import is_memoryless, sum_threshold
from oddspike.network import (
    INPUT,
    MAX_MESSAGE,
    AnyLayer,
    Conv,
    GradedLayer,
    Layer,
    Network,
    Projection,
)


def synapse_module(projection: Projection) -> nn.Module:
    """A projection, less its delay and shift, as a torch layer."""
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


def _saturate(voltage: torch.Tensor) -> torch.Tensor:
    return voltage.clamp(-registers.MAX_VOLTAGE, registers.MAX_VOLTAGE)


class _Synapses(nn.Module):
    """The projections into a layer. Their sum is exact, and wraps at 32 bits."""

    def __init__(self, network: Network, layer: AnyLayer) -> None:
        super().__init__()
        self.shape, self.shifts = layer.shape, [int(p.shift) for p in layer.projections]
        self.dtypes = [
            torch.float32 if rules.fits_float32(network, p) else torch.float64
            for p in layer.projections
        ]
        self.projections = nn.ModuleList(
            synapse_module(p).to(dtype)
            for p, dtype in zip(layer.projections, self.dtypes, strict=True)
        )

    def forward(self, arriving: list[torch.Tensor], batch: int) -> torch.Tensor:
        total = None
        for module, dtype, shift, x in zip(
            self.projections, self.dtypes, self.shifts, arriving, strict=True
        ):
            if x.amax() > 0 or x.amin() < 0:
                # Some of torch's convolution algorithms leave a rounding error even on integers.
                part = module(x.to(dtype)).view(batch, *self.shape).round_()
                part = (part.long() if dtype == torch.float64 else part).int()
                part = part >> shift if shift else part
                total = part if total is None else total + part
        return torch.zeros(batch, *self.shape, dtype=torch.int32) if total is None else total


class _Graded(nn.Module):
    """Rectifying neurons without state, for which snnTorch has no class."""

    def __init__(self, network: Network, layer: GradedLayer) -> None:
        super().__init__()
        self.synapses, self.vth = _Synapses(network, layer), int(layer.vth)
        self.bias = torch.tensor(registers.column(layer, "bias"), dtype=torch.int32)

    def forward(self, arriving: list[torch.Tensor], batch: int) -> torch.Tensor:
        total = self.synapses(arriving, batch) + self.bias
        return (total.clamp(max=MAX_MESSAGE) * (total > self.vth)).float()


class _Lif(nn.Module):
    """``snntorch.Leaky`` neurons, whose input makes up for the chip's rounding of the decay."""

    def __init__(self, network: Network, layer: Layer) -> None:
        super().__init__()
        self.synapses, self.memoryless = _Synapses(network, layer), is_memoryless(network, layer)
        du, dv, vth, self.bias = (
            torch.tensor(registers.column(layer, field), dtype=torch.float64)
            for field in ("du", "dv", "vth", "bias")
        )
        self.alpha = (registers.NO_CURRENT - du) / registers.DECAY_UNIT
        if self.memoryless:
            threshold = torch.tensor(sum_threshold(layer), dtype=torch.float32)
            self.lif = snntorch.Leaky(0.0, threshold, reset_mechanism="none")
        else:
            self.lif = snntorch.Leaky(
                beta=1 - dv / registers.DECAY_UNIT,
                threshold=vth * registers.WEIGHT_SCALE,
                reset_mechanism="zero",
                reset_delay=False,
                state_quant=_saturate,
            )
        snntorch.SpikingNeuron.instances.remove(self.lif)  # or snnTorch keeps it for ever
        self.reset()

    def reset(self) -> None:
        self.current = self.voltage = torch.zeros((), dtype=torch.float64)

    def forward(self, arriving: list[torch.Tensor], batch: int) -> torch.Tensor:
        total = self.synapses(arriving, batch)
        if self.memoryless:
            return self.lif(total.float())[0]
        current = (self.alpha * self.current).int() + registers.WEIGHT_SCALE * total
        limit = registers.MAX_VOLTAGE + 1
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
            _Graded(network, a) if isinstance(a, GradedLayer) else _Lif(network, a)
            for a in network.layers
        )
        self._past: dict[str, deque[torch.Tensor]] = {}

    def reset(self) -> None:
        """Bring every neuron to rest, and drop the spikes that are under way."""
        self._past = {}
        for layer in self.modules():
            if isinstance(layer, _Lif):
                layer.reset()

    def forward(self, image: torch.Tensor) -> dict[str, torch.Tensor]:
        """From a batch of input frames to the spikes of every layer, graded ones as values."""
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
    def _step(self, image: np.ndarray) -> list[Step]:
        spikes = self.module(torch.from_numpy(image)).values()
        return [from_frame(x.permute(0, 2, 3, 1).numpy()) for x in spikes]
