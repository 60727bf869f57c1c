"""The chip's neurons with float constants, which is how a network stands before quantisation."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddspike.deploy.conversion.folding import Signal, Unconvertible
from oddspike.network import Shape


@dataclass(frozen=True, eq=False)
class FloatLayer:
    """Neurons with one value of each constant for each channel::

    u = alpha · u + drive − subtract · (own spike, one step ago)
    v = beta · v + u + leak
    spike = v > threshold, and v = 0 where it spikes

    ``leak`` may also have the layer's shape. A graded layer sends ``max(drive, 0)`` instead.
    """

    name: str
    drive: Signal
    alpha: np.ndarray
    beta: np.ndarray
    threshold: np.ndarray
    leak: np.ndarray | float = 0.0
    subtract: np.ndarray | float = 0.0
    peak: float = 0.0
    """On sample data, the largest magnitude of u or v, or the largest graded spike."""
    long_run_peak: float | None = None
    """The largest magnitude of u if the sample went on for longer. None without a sample."""
    graded: bool = False


def per_neuron(values: np.ndarray, shape: Shape) -> np.ndarray:
    """A constant in the layer's shape, from any shape that torch would broadcast to it."""
    is_flat = shape[1:] == (1, 1)
    return np.broadcast_to(values.reshape(-1, 1, 1) if is_flat else values, (1, *shape))[0]


def per_channel(values: np.ndarray, shape: Shape, what: str) -> np.ndarray:
    """As ``per_neuron``, for a constant of which the chip holds one for each channel."""
    values = per_neuron(values, shape)
    if np.any(values != values[:, :1, :1]):
        raise Unconvertible(
            f"its {what} differs within a channel. Give it the shape (channels, 1, 1)"
        )
    return values[:, 0, 0].astype(np.float64)


def leaky_layer(
    name: str,
    drive: Signal,
    beta: np.ndarray,
    threshold: np.ndarray,
    reset: Literal["zero"] | np.ndarray,
) -> FloatLayer:
    """Neurons with one state, which a spike sets to zero or lowers by the amount ``reset``.

    The chip only ever resets its voltage to zero. So for any other rule the state lives in the
    current, which no spike touches, and a synapse from each neuron to itself does the subtracting.
    """
    none = np.zeros_like(beta)
    if isinstance(reset, str) or not (beta.any() or reset.any()):
        return FloatLayer(name, drive, none, beta, threshold)
    return FloatLayer(name, drive, beta, none, threshold, subtract=reset)


def any_spike_layer(name: str, drive: Signal) -> FloatLayer:
    """Neurons that fire when any of their synapses, of weight 1, has a spike."""
    none = np.zeros(drive.shape[0])
    return FloatLayer(name, drive.affine(2.0), none, none, none + 1)


def graded_layer(name: str, drive: Signal) -> FloatLayer:
    """Neurons that send their input wherever it is positive."""
    none = np.zeros(drive.shape[0])
    return FloatLayer(name, drive, none, none, none, graded=True)
