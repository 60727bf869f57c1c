"""The detector's settings, and the shape of network that follows from them and from the chip."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat

from oddspike.model import Chip
from oddspike.models.settings import Settings
from oddspike.models.spiking.encoding import CELL, Encoding
from oddspike.recording import WINDOW_US

FLUSH_STEPS = 7
"""With these, a frame reaches the alarm neurons before the next frame is sent."""
_GRADED_WIDTHS, _BINARY_WIDTHS = (15, 63, 63), (24, 80, 48)
_GRADED_AGES = tuple(half / 2 for half in range(10))
_BINARY_AGES = (0, 1, 2, 3, 4.5, 6)
_FRAMES_PER_WINDOW = 1, 2, 5, 10
_SHRINKING = 0.9
_NARROWEST = 0.45


class SnnSettings(Settings):
    width: float = Field(default=1.0, ge=0.25, le=4)
    """Multiplies the channels of each trained layer."""
    weight_bits: int = Field(default=8, ge=2, le=8)
    time_step_ms: Literal[0, 5, 10, 25, 50] = 0
    """The time between frames. 0 chooses it from the speed of the scene."""
    novelty: NonNegativeFloat = Field(default=1.0, le=4)
    """The weight of the novelty neuron's evidence."""
    without: Literal["nothing", "distortions", "place", "novelty"] = "nothing"
    """A part of the design to leave out, for ablations."""


@dataclass(frozen=True)
class Design:
    """All that is fixed before training."""

    settings: SnnSettings
    chip: Chip
    encoding: Encoding
    widths: tuple[int, ...]
    """The channels of the hidden layers."""


def designs(settings: SnnSettings, chip: Chip, scene: Encoding) -> Iterator[Design]:
    """Ever smaller designs: narrower ones, and then the same again with coarser pixels."""
    ages = _GRADED_AGES if chip.graded_spikes else _BINARY_AGES
    full = np.array(_GRADED_WIDTHS if chip.graded_spikes else _BINARY_WIDTHS) * settings.width
    cell_px = scene.cell_px
    while True:
        time_bin_us = scene.time_bin_us * cell_px // scene.cell_px
        encoding = replace(
            scene,
            cell_px=cell_px,
            time_bin_us=time_bin_us,
            age_edges=ages,
            frames_per_window=_frames_per_window(settings, ages[-1] * time_bin_us),
            flush_steps=FLUSH_STEPS,
            clocked=True,
            padded=True,
        )
        share = 1.0
        while share > _NARROWEST:
            yield Design(settings, chip, encoding, tuple(int(n) for n in share * full))
            share *= _SHRINKING
        if max(encoding.view) <= 2 * CELL:
            return
        cell_px = max(cell_px + 1, round(cell_px / _SHRINKING))


def _frames_per_window(settings: SnnSettings, memory_us: float) -> int:
    """By default the fewest frames that, between them, show every onset."""
    if settings.time_step_ms:
        return WINDOW_US // (1000 * settings.time_step_ms)
    enough = (n for n in _FRAMES_PER_WINDOW if n * memory_us >= WINDOW_US)
    return next(enough, _FRAMES_PER_WINDOW[-1])
