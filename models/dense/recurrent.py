"""What the recurrent baselines share: they train on short clips, and score with a kept state."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from oddspike.models.surfaces.network import SurfaceNetwork, SurfaceSettings


class RecurrentNetwork(SurfaceNetwork):
    """Reads one surface at a time, so each is read once, however long the memory."""

    def __init__(self, settings: SurfaceSettings) -> None:
        super().__init__(settings)
        self.n_windows = 1

    def windows_at_once(self, surfaces: np.ndarray) -> int:
        return 1

    @abstractmethod
    def step(self, surface: Tensor, position: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """The logits of this surface's estimate, then the new state."""

    def forward(self, frames: Tensor, position: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        logits, *after = self.step(frames, position, *state)
        estimate = logits.sigmoid()
        return self.cells(frames, estimate), estimate, *after

    def logits(self, frames: Tensor, position: Tensor) -> Tensor:
        """For a clip, from rest. A predictor's first estimate, made from nothing, is left out."""
        state, estimates = list(self.initial_state(position)), []
        for surface in frames.split(self.settings.polarities, 1):
            logits, *state = self.step(
                surface.contiguous(memory_format=torch.channels_last), position, *state
            )
            estimates.append(logits)
        return torch.cat(estimates[self.predicts :], 1)
