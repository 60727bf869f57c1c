"""Spike trains, stored sparsely."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.network import Shape


@dataclass(frozen=True, eq=False)
class Spikes:
    """The spikes of one layer over some steps.

    Step ``i`` holds ``index[offsets[i]:offsets[i + 1]]``, and a neuron's index is
    ``(y · width + x) · channels + channel``. Engines give each step's indices in ascending order,
    and take them in any order, each at most once.
    """

    shape: Shape
    offsets: np.ndarray
    """int64, starting at 0, one longer than the number of steps."""
    index: np.ndarray
    """int32."""
    values: np.ndarray | None = None
    """int32, for graded spikes only."""

    @property
    def n_steps(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"Spikes({self.shape}, {self.n_steps:,} steps, {len(self.index):,} spikes)"

    @classmethod
    def from_dense(cls, dense: np.ndarray, graded: bool | None = None) -> "Spikes":
        """Spikes from frames.

        Args:
            dense: Whole numbers of shape (steps, channels, height, width). Zero is no spike.
            graded: Whether spikes carry their values. By default they do if any is not 1.
        """
        dense = np.asarray(dense)
        if dense.ndim != 4:
            raise OddspikeError(
                f"spikes need the shape (steps, channels, height, width), not {dense.shape}."
            )
        n_steps, channels, height, width = dense.shape
        flat = dense.transpose(0, 2, 3, 1).reshape(n_steps, height * width * channels)
        step, index = np.divmod(np.flatnonzero(flat), flat.shape[1])
        found = flat[step, index].astype(np.float64)
        if len(wrong := found[(found != np.round(found)) | (np.abs(found) >= 2**31)]):
            raise OddspikeError(
                f"a spike's value must be a whole number of 32 bits, not {wrong[0]:g}. "
                "Scale and round the values, or draw spikes from them."
            )
        counts = found[found != 1]
        if graded is None:
            graded = len(counts) > 0
        elif len(counts) and not graded:
            raise OddspikeError(
                f"binary spikes are 0 or 1, not {counts[0]:g}. Pass graded=True to keep the "
                "values, or dense != 0 to drop them."
            )
        offsets = np.searchsorted(step, np.arange(n_steps + 1))
        values = found.astype(np.int32) if graded else None
        return cls((channels, height, width), offsets, index.astype(np.int32), values)

    def to_dense(self) -> np.ndarray:
        """An array of steps, channels, height and width: uint8, or int32 if graded."""
        channels, height, width = self.shape
        dtype = np.uint8 if self.values is None else np.int32
        flat = np.zeros((self.n_steps, height * width * channels), dtype)
        step = np.repeat(np.arange(self.n_steps), np.diff(self.offsets))
        flat[step, self.index] = 1 if self.values is None else self.values
        return flat.reshape(self.n_steps, height, width, channels).transpose(0, 3, 1, 2)

    def steps(self, start: int, stop: int) -> "Spikes":
        """The steps from ``start`` up to ``stop`` or the end."""
        offsets = self.offsets[min(start, self.n_steps) : stop + 1]
        span = slice(offsets[0], offsets[-1])
        values = None if self.values is None else self.values[span]
        return Spikes(self.shape, offsets - offsets[0], self.index[span], values)

    @classmethod
    def join(cls, parts: Sequence["Spikes"]) -> "Spikes":
        """Consecutive stretches of one layer, as one."""
        counts = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
        graded = [part.values for part in parts if part.values is not None]
        return cls(
            parts[0].shape,
            np.cumsum(counts),
            np.concatenate([part.index for part in parts]),
            np.concatenate(graded) if graded else None,
        )
