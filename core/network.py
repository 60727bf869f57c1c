"""The integer spiking network, as data only."""

from dataclasses import dataclass

import numpy as np

INPUT = "input"
"""The name by which projections refer to the network's input."""

Shape = tuple[int, int, int]
"""Channels, height and width. A flat layer of n neurons is (n, 1, 1)."""


@dataclass(frozen=True, eq=False)
class Conv:
    """A cross-correlation with zero padding, as ``torch.nn.Conv2d`` computes it."""

    source: str
    weight: np.ndarray
    """Integers of shape (out, in / groups, height, width)."""
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)
    dilation: tuple[int, int] = (1, 1)
    groups: int = 1
    delay: int = 0


@dataclass(frozen=True, eq=False)
class Dense:
    """All-to-all synapses from a source flattened in channel, row, column order."""

    source: str
    weight: np.ndarray
    """Integers of shape (out, in)."""
    delay: int = 0


Projection = Conv | Dense


@dataclass(frozen=True, eq=False)
class Layer:
    """Loihi's fixed-point leaky integrate-and-fire neurons, and the synapses into them.

    With ``a`` the sum over projections of weights times the source's spikes ``delay`` steps ago::

        D(x, d) = sign(x) · ((|x| · (4096 − d)) >> 12)
        u = D(u, du + 1) + 64 · a                 wrapped once towards (−2²³, 2²³]
        v = clip(D(v, dv) + u + bias, ±(2²³ − 1))
        spike = v > 64 · vth, and v = 0 where it spikes

    ``du``, ``dv``, ``vth`` and ``bias`` hold one integer for each channel. Weights are even
    numbers from −256 to 254, which is what the chip stores in 8 bits.
    """

    name: str
    shape: Shape
    projections: tuple[Projection, ...]
    du: np.ndarray
    dv: np.ndarray
    vth: np.ndarray
    bias: np.ndarray


@dataclass(frozen=True, eq=False)
class Network:
    """Layers that are updated in order, once a step, as in snnTorch.

    A projection from the input or an earlier layer may have no delay; any other needs at least 1.
    """

    input_shape: Shape
    layers: tuple[Layer, ...]
    outputs: tuple[str, ...]
    """The layers whose spikes leave the chip."""
    graded_input: bool = False
    """Whether input spikes carry integer values. All other spikes are binary."""

    def __repr__(self) -> str:
        lines = [f"Network(input {self.input_shape}, outputs {', '.join(self.outputs)})"]
        for layer in self.layers:
            sources = ", ".join(
                f"{type(p).__name__} from {p.source}" + (f" delayed {p.delay}" if p.delay else "")
                for p in layer.projections
            )
            lines.append(f"  {layer.name} {layer.shape}: {sources}")
        return "\n".join(lines)
