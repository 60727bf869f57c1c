"""Small operations on spike trains that the engines share."""

from collections.abc import Sequence

import numpy as np

from oddspike.network import Network, Shape
from oddspike.registers import sends_values
from oddspike.spikes import Spikes

Step = tuple[np.ndarray, np.ndarray]
"""The indices and the values of one step's spikes."""


def no_spikes(shape: Shape, n_steps: int = 0) -> Spikes:
    """Steps of silence."""
    return Spikes(shape, np.zeros(n_steps + 1, np.int64), np.empty(0, np.int32))


def no_outputs(network: Network) -> dict[str, Spikes]:
    """Zero steps of each output."""
    shapes = {layer.name: layer.shape for layer in network.layers}
    return {k: from_steps(shapes[k], [], sends_values(network, k)) for k in network.outputs}


def from_steps(shape: Shape, steps: Sequence[Step], graded: bool) -> Spikes:
    """Join single steps. Their values are kept only if ``graded``."""

    def joined(part: int) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int32), *(s[part] for s in steps)], dtype=np.int32)

    offsets = np.cumsum([0, *(len(index) for index, _ in steps)])
    return Spikes(shape, offsets, joined(0), joined(1) if graded else None)


def from_frame(image: np.ndarray) -> Step:
    """The spikes of a frame of height, width and channels, flat or not."""
    index = np.flatnonzero(image != 0)
    return index, image.flat[index].astype(np.int32)


def frame(spikes: Spikes, step: int, dtype: type) -> np.ndarray:
    """One step as an array of height, width and channels."""
    channels, height, width = spikes.shape
    span = slice(*spikes.offsets[step : step + 2])
    flat: np.ndarray = np.zeros(height * width * channels, dtype)
    flat[spikes.index[span]] = 1 if spikes.values is None else spikes.values[span]
    return flat.reshape(height, width, channels)
