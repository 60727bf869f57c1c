"""What a network that estimates time surfaces must provide."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from oddspike.model import FitOptions
from oddspike.models.surfaces.counting import count_ops
from oddspike.models.surfaces.encoding import STRIDE_PX, CropSampler
from oddspike.models.surfaces.frontend import FrontendSettings
from oddspike.models.training.loop import Loss, Objective, scaled_steps, train
from oddspike.ops import LayerOps

CELL_PX = 4
_N_HELD_OUT_BATCHES = 8


class SurfaceSettings(FrontendSettings):
    """Shared by EvAn and the dense baselines, whose docs explain each."""

    steps: int = Field(default=2000, gt=0)
    batch: int = Field(default=16, gt=0, le=1024)
    crop_px: int = Field(default=48, gt=0, multiple_of=STRIDE_PX)
    learning_rate: float = Field(default=2e-3, gt=0)
    history: int = Field(default=4, ge=1, le=32)
    polarities: Literal[1, 2] = 2
    scoring: Literal["local", "frame"] = "local"


class ErrorCells(nn.Module):
    """The mean error and the mean activity in each square of ``CELL_PX``, as two channels."""

    def forward(self, frames: Tensor, estimate: Tensor) -> Tensor:
        actual = frames[:, -estimate.shape[1] :]
        both = [(actual - estimate).square(), actual + estimate]
        return torch.stack([F.avg_pool2d(part, CELL_PX).mean(1) for part in both], 1)


class SurfaceNetwork(nn.Module, ABC):
    """Estimates the surface of the present window, and says where it was wrong.

    ``frames`` are the surfaces of ``n_windows`` windows as channels, ending with the present one.
    A predictor must not look at that. ``position`` holds each pixel's coordinates.
    """

    predicts: ClassVar[bool] = True
    """Whether the estimate comes from earlier windows alone, or is a reconstruction."""

    def __init__(self, settings: Any) -> None:
        super().__init__()
        self.settings = settings
        self.n_windows: int = settings.history + 1
        self.cells = ErrorCells()

    @abstractmethod
    def logits(self, frames: Tensor, position: Tensor) -> Tensor:
        """The estimate, before its sigmoid."""

    def windows_at_once(self, surfaces: np.ndarray) -> int:
        """How many of these surfaces to score in one call. It changes only speed and memory."""
        return 4

    def initial_state(self, position: Tensor) -> tuple[Tensor, ...]:
        """The state that a recurrent network carries from one window to the next."""
        return ()

    def forward(self, frames: Tensor, position: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """For consecutive windows: the ``cells`` of error, the estimates, and the new state."""
        estimate = self.logits(frames, position).sigmoid()
        return self.cells(frames, estimate), estimate

    def forward_counted(
        self, frames: Tensor, position: Tensor, *state: Tensor
    ) -> tuple[Sequence[Tensor], tuple[LayerOps, ...]]:
        """The outputs of ``forward``, and the ``varying_ops`` of these frames."""
        return self(frames, position, *state), self.varying_ops(frames)

    def loss(self, frames: Tensor, position: Tensor) -> Tensor:
        """Cross-entropy. Its best estimate is the mean, as the squared error's is, but it learns
        sparse targets much faster."""
        logits = self.logits(frames, position)
        return F.binary_cross_entropy_with_logits(logits, frames[:, -logits.shape[1] :])

    def objectives(self) -> list[Objective]:
        return [Objective(self.parameters(), self.loss, self.settings.learning_rate)]

    def learn(self, crops: CropSampler, held_out: CropSampler, options: FitOptions) -> None:
        """Train. A network with several stages overrides this."""
        self.optimise(self.objectives(), self.loss, crops, held_out, options)

    def optimise(
        self,
        objectives: Sequence[Objective],
        validation_loss: Loss | None,
        crops: CropSampler,
        held_out: CropSampler,
        options: FitOptions,
        length: int = 1,
    ) -> None:
        """Run the training loop on crops, for ``length`` times the steps of the settings.

        Without a ``validation_loss`` it never stops early.
        """
        settings = self.settings
        shape = settings.batch, settings.history + 1, settings.crop_px
        rng = np.random.default_rng(options.seed)
        n_batches = min(_N_HELD_OUT_BATCHES, scaled_steps(settings.steps, options))
        train(
            self,
            objectives,
            lambda rng: crops.draw(rng, *shape),
            steps=length * settings.steps,
            options=options,
            label=type(self).__name__,
            held_out=[
                held_out.draw(rng, *shape) for _ in range(n_batches if validation_loss else 0)
            ],
            validation_loss=validation_loss,
        )

    def exportable(self) -> "SurfaceNetwork":
        """A form with the same results that holds only standard operations."""
        return self

    def fixed_ops(self, inputs: Sequence[Tensor]) -> tuple[LayerOps, ...]:
        """The work that every window costs, given the inputs for one."""
        return count_ops(self, inputs)

    def varying_ops(self, frames: Tensor) -> tuple[LayerOps, ...]:
        """The work that these windows cost beyond ``fixed_ops``."""
        return ()
