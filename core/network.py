"""The integer spiking network, as data only."""

from dataclasses import dataclass

import numpy as np

INPUT = "input"
"""The name by which projections refer to the network's input."""

Shape = tuple[int, int, int]
"""Channels, height and width. A flat layer of n neurons is (n, 1, 1)."""

MAX_MESSAGE = 2**15 - 1
"""The largest value that a graded spike of a layer carries."""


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
    """In steps."""
    shift: int = 0
    """The weighted sum is divided by 2 to this power, rounding down."""


@dataclass(frozen=True, eq=False)
class Dense:
    """All-to-all synapses from a source flattened in channel, row, column order."""

    source: str
    weight: np.ndarray
    """Integers of shape (out, in)."""
    delay: int = 0
    """In steps."""
    shift: int = 0
    """The weighted sum is divided by 2 to this power, rounding down."""


Projection = Conv | Dense


@dataclass(frozen=True, eq=False)
class Layer:
    """Loihi's fixed-point leaky integrate-and-fire neurons, and the synapses into them.

    With ``s`` the spikes that a projection's source sent ``delay`` steps ago::

        a = Σ (weight · s) >> shift               over the projections
        D(x, d) = sign(x) · ((|x| · (4096 − d)) >> 12)
        u = D(u, du + 1) + 64 · a                 wrapped once towards (−2²³, 2²³]
        v = clip(D(v, dv) + u + bias, ±(2²³ − 1))
        spike = v > 64 · vth, and v = 0 where it spikes

    ``du``, ``dv`` and ``vth`` hold one integer for each channel, and ``bias`` one for each channel
    or, in the layer's shape, for each neuron. ``du`` and ``dv`` are at most 4095. Weights are even
    numbers from −256 to 254, which is what the chip stores in 8 bits. Every sum is held in 32 bits
    and wraps there, as in Lava.
    """

    name: str
    shape: Shape
    projections: tuple[Projection, ...]
    du: np.ndarray
    dv: np.ndarray
    vth: np.ndarray
    bias: np.ndarray


@dataclass(frozen=True, eq=False)
class GradedLayer:
    """Loihi 2's stateless rectifying neurons, whose spikes carry a value, and their synapses.

    With ``s`` the spikes that a projection's source sent ``delay`` steps ago::

        a = bias + Σ (weight · s) >> shift        over the projections, each rounded by itself
        message = min(a, MAX_MESSAGE) where a > vth, and none elsewhere

    Weights and the width of sums are as in ``Layer``.
    """

    name: str
    shape: Shape
    projections: tuple[Projection, ...]
    bias: np.ndarray
    """Integers of shape (channels,) or (channels, height, width)."""
    vth: int = 0


AnyLayer = Layer | GradedLayer


@dataclass(frozen=True, eq=False)
class Network:
    """Layers that are updated in order, once a step, as in snnTorch.

    A projection from the input or an earlier layer may have no delay; any other needs at least 1.
    """

    input_shape: Shape
    layers: tuple[AnyLayer, ...]
    outputs: tuple[str, ...]
    """The layers whose spikes leave the chip."""
    graded_input: bool = False
    """Whether input spikes carry integer values, as those of a ``GradedLayer`` do."""

    def __repr__(self) -> str:
        lines = [f"Network(input {self.input_shape}, outputs {', '.join(self.outputs)})"]
        for layer in self.layers:
            sources = ", ".join(
                f"{type(p).__name__} from {p.source}" + (f" delayed {p.delay}" if p.delay else "")
                for p in layer.projections
            )
            kind = " graded" if isinstance(layer, GradedLayer) else ""
            lines.append(f"  {layer.name} {layer.shape}{kind}: {sources}")
        return "\n".join(lines)
