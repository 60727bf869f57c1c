"""Small operations on spike trains that the engines share."""

from collections.abc import Sequence

import numpy as np

from oddspike.network import Shape
from oddspike.spikes import Spikes


def no_spikes(shape: Shape, n_steps: int = 0) -> Spikes:
    return Spikes(shape, np.zeros(n_steps + 1, np.int64), np.empty(0, np.int32))


def from_steps(shape: Shape, steps: Sequence[np.ndarray]) -> Spikes:
    """From each step's indices."""
    offsets = np.cumsum([0, *map(len, steps)])
    return Spikes(shape, offsets, np.concatenate([np.empty(0, np.int32), *steps], dtype=np.int32))


def frame(spikes: Spikes, step: int, dtype: type) -> np.ndarray:
    """One step as an array of height, width and channels."""
    channels, height, width = spikes.shape
    span = slice(*spikes.offsets[step : step + 2])
    flat: np.ndarray = np.zeros(height * width * channels, dtype)
    flat[spikes.index[span]] = 1 if spikes.values is None else spikes.values[span]
    return flat.reshape(height, width, channels)
