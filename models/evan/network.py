"""EvAn's networks put together: memory surface, generator and discriminator."""

import copy
from collections.abc import Sequence
from functools import reduce
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from oddspike.model import FitOptions
from oddspike.models.evan.flops import generator_ops, measure
from oddspike.models.evan.generator import DenseGenerator, SparseGenerator
from oddspike.models.evan.memory import HIDDEN, SURFACES, MemorySurface, as_bins
from oddspike.models.evan.sparse import Sites
from oddspike.models.surfaces.adversary import PatchGan
from oddspike.models.surfaces.encoding import CropSampler
from oddspike.models.surfaces.network import SurfaceNetwork, SurfaceSettings
from oddspike.models.training.loop import Objective
from oddspike.ops import LayerOps

_SILENT_LOGIT = -20.0
_ACTIVE_PER_CALL, _MAX_WINDOWS_PER_CALL = 24_000, 32


class EvanSettings(SurfaceSettings):
    """docs/evan.md explains each."""

    surface: Literal["learned", "plain", "exponential"] = "learned"
    sparsity: float = Field(default=0.001, ge=0)
    dilation_px: int = Field(default=0, ge=0, le=16)
    dense: bool = False
    position: bool = False
    optimiser: Literal["sgd", "adam"] = "sgd"
    adversarial_weight: float = Field(default=0.002, ge=0)


class EvanNetwork(SurfaceNetwork):
    """Predicts the present surface from the memory surface of those before it."""

    masked = False
    """Whether masks stand in for every gather and scatter, as a fixed graph needs."""

    def __init__(self, settings: EvanSettings) -> None:
        super().__init__(settings)
        polarities = settings.polarities
        self.memory = SURFACES[settings.surface](settings.history)
        self.channels = polarities + 2 * settings.position, polarities
        generator = SparseGenerator(*self.channels)
        nn.init.constant_(generator.get_parameter("up.0.bias"), -3.0)
        self.generator = DenseGenerator(generator) if settings.dense else generator
        self.discriminator = PatchGan(2 * polarities)

    def windows_at_once(self, surfaces: np.ndarray) -> int:
        """A sparse generator's memory follows the sites, so busy windows go in smaller batches."""
        fewest = super().windows_at_once(surfaces)
        fitting = _ACTIVE_PER_CALL * len(surfaces) // max(int(np.count_nonzero(surfaces)), 1)
        return fewest if self.settings.dense else min(max(fitting, fewest), _MAX_WINDOWS_PER_CALL)

    def logits(self, frames: Tensor, position: Tensor) -> Tensor:
        return self._generate(frames, position)[1]

    def forward_counted(
        self, frames: Tensor, position: Tensor, *state: Tensor
    ) -> tuple[Sequence[Tensor], tuple[LayerOps, ...]]:
        """Counts on the sites of the forward pass, so that they are found only once."""
        _, logits, sites = self._generate(frames, position)
        estimate = logits.sigmoid()
        return (self.cells(frames, estimate), estimate), self.varying_ops(frames, sites)

    @torch.no_grad()
    def condition(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """The memory surface, and the support: where the generator may predict an event."""
        settings = self.settings
        past = frames[:, : -settings.polarities]
        if self.masked:
            memory = self.memory(as_bins(past, settings.history)).permute(0, 3, 1, 2)
        else:
            active = Sites(_active(past))
            bins = active.gather(frames).unflatten(1, (self.n_windows, -1))[:, :-1].transpose(1, 2)
            memory = active.scatter(self.memory(bins.contiguous()))
        support = _active(memory)
        if settings.dilation_px and not settings.dense:
            latest = _active(past[:, -settings.polarities :])
            support = support | _dilated(latest, settings.dilation_px)
        return memory, support

    def _generate(self, frames: Tensor, position: Tensor) -> tuple[Tensor, Tensor, Sites | None]:
        """The memory surface, the logits that follow from it, and a sparse generator's sites."""
        memory, support = self.condition(frames)
        images = torch.cat([memory, position], 1) if self.settings.position else memory
        if isinstance(self.generator, SparseGenerator):
            sites = Sites(support)
            features = self.generator(sites.gather(images), sites)
            return memory, sites.scatter(features, _SILENT_LOGIT), sites
        if self.settings.dense:
            return memory, self.generator(images), None
        mask = support[:, None].float()
        return memory, self.generator(images * mask, mask) * mask + _SILENT_LOGIT * (1 - mask), None

    def learn(self, crops: CropSampler, held_out: CropSampler, options: FitOptions) -> None:
        if isinstance(self.memory, MemorySurface):
            self.memory.learn(crops, held_out, self.settings.sparsity, options)
        super().learn(crops, held_out, options)

    def objectives(self) -> list[Objective]:
        generator = Objective(
            self.generator.parameters(),
            self._generator_loss,
            self.settings.learning_rate,
            sgd=self.settings.optimiser == "sgd",
        )
        return [generator, self.discriminator.objective()]

    def _generator_loss(self, frames: Tensor, position: Tensor) -> Tensor:
        actual = frames[:, -self.settings.polarities :]
        memory, logits, _ = self._generate(frames, position)
        adversarial = self.discriminator.generator_loss(memory, logits.sigmoid(), actual)
        mismatch = F.binary_cross_entropy_with_logits(logits, actual)
        return mismatch + self.settings.adversarial_weight * adversarial

    def exportable(self) -> "EvanNetwork":
        """The masked dense form."""
        network = copy.deepcopy(self)
        network.masked = True
        if isinstance(self.generator, SparseGenerator):
            network.generator = DenseGenerator(self.generator)
        return network.eval()

    def fixed_ops(self, inputs: Sequence[Tensor]) -> tuple[LayerOps, ...]:
        counted = ("cells", "generator") if self.settings.dense else ("cells",)
        return tuple(ops for ops in super().fixed_ops(inputs) if ops.name.startswith(counted))

    def varying_ops(self, frames: Tensor, sites: Sites | None = None) -> tuple[LayerOps, ...]:
        settings = self.settings
        past = frames[:, : -settings.polarities]
        n_pixels, n_active = past[:, 0].numel(), int(_active(past).count_nonzero())
        learned = settings.surface == "learned"
        products = settings.polarities * (settings.history + 1) * (HIDDEN if learned else 1)
        memory = LayerOps(
            "memory",
            accumulates=n_active * settings.polarities * (HIDDEN + 2 if learned else 1),
            multiply_accumulates=n_active * products,
            active_sites=n_active,
            sites=n_pixels,
            dense_multiply_accumulates=n_pixels * products,
        )
        if settings.dense:
            return (memory,)
        per_pixel = past.shape[1] + settings.polarities + 4 * settings.dilation_px
        support = LayerOps("support", on_host=True, accumulates=n_pixels * per_pixel)
        sites = sites or Sites(self.condition(frames)[1])
        return memory, support, *generator_ops(measure(sites), *self.channels)


def _active(images: Tensor) -> Tensor:
    """Where any channel is above zero. ``sum`` is slow along an axis this short."""
    return reduce(torch.add, images.unbind(1)) > 0


def _dilated(mask: Tensor, radius_px: int) -> Tensor:
    for pad, axis in (((radius_px, radius_px), 2), ((0, 0, radius_px, radius_px), 1)):
        wide, side = F.pad(mask, pad), mask.shape[axis]
        for shift in range(2 * radius_px + 1):
            mask = mask | wide.narrow(axis, shift, side)
    return mask
