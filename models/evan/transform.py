"""The memory surface by itself, as a tonic transform."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from oddspike.errors import OddspikeError
from oddspike.lazy import LazySequence
from oddspike.model import FitOptions
from oddspike.models.evan.memory import MemorySurface, as_bins
from oddspike.models.evan.network import EvanSettings
from oddspike.models.evan.variants import Evan
from oddspike.models.surfaces.encoding import (
    SurfaceEncoder,
    as_frames,
    crop_samplers,
    sliding_clips,
)
from oddspike.recording import Recording, as_events
from oddspike.windowing import batches, cleaned


@dataclass(frozen=True)
class ToMemorySurface:
    """From events to float32 (windows, polarity, height, width), one for each 50 ms.

    Windows count from the first event. A sensor wider than ``max_side_px`` is scaled down.
    """

    memory: nn.Module = field(repr=False)
    settings: EvanSettings
    sensor_size: Sequence[int]

    @classmethod
    def fit(
        cls, recordings: Sequence[Recording], seed: int = 0, effort: float = 1.0, **settings: object
    ) -> "ToMemorySurface":
        """Learn from unlabelled recordings of one sensor. ``settings`` are those of ``evan``."""
        sizes = {recording.sensor_size for recording in recordings}
        if len(sizes) != 1:
            raise OddspikeError(f"give recordings of exactly one sensor size, not {sorted(sizes)}.")
        transform = cls.of(Evan(Evan.defaults.overridden(settings), sizes.pop(), seed))
        if isinstance(transform.memory, MemorySurface):
            normal = LazySequence(len(recordings), lambda i: transform._timed(recordings[i]))
            crops = crop_samplers(normal, transform._encoder, transform.settings.history, seed)
            transform.memory.learn(*crops, transform.settings.sparsity, FitOptions(seed, effort))
        return transform

    @classmethod
    def of(cls, model: Evan) -> "ToMemorySurface":
        """The surface that a trained EvAn detector uses, given its ``model``."""
        size = model.frontend.sensor_width, model.frontend.sensor_height
        return cls(model.network.get_submodule("memory"), model.network.settings, size)

    @torch.no_grad()
    def __call__(self, events: np.ndarray) -> np.ndarray:
        width, height = self.sensor_size
        recording = self._timed(Recording(as_events(events), (width, height, 2)))
        encoder, n_bins = self._encoder(), self.settings.history
        frontend = self.settings.frontend(self.sensor_size)
        surfaces = np.zeros((n_bins - 1 + recording.n_windows, *encoder.shape), np.uint8)
        out = np.zeros((recording.n_windows, *encoder.shape), np.float32)
        for part, first, n in batches(recording.events, 0, recording.n_windows):
            stretch = surfaces[first : first + n + n_bins - 1]
            stretch[n_bins - 1 :] = encoder(part, first, n)
            bins = as_bins(as_frames(sliding_clips(stretch, n_bins)), n_bins)
            active = bins.any(-1)
            out[first : first + n][active.numpy()] = self.memory(bins[active]).numpy()
        return out[:, : frontend.height, : frontend.width].transpose(0, 3, 1, 2)

    def _encoder(self) -> SurfaceEncoder:
        return SurfaceEncoder(self.settings.frontend(self.sensor_size), self.settings.polarities)

    def _timed(self, recording: Recording) -> Recording:
        return cleaned(recording, np.zeros(self.sensor_size[::-1], bool))
