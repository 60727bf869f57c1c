"""What the host does to events before a model without spikes sees them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from oddspike.data.encoding.filters import Denoiser, downscale
from oddspike.errors import OddspikeError
from oddspike.models.settings import Settings
from oddspike.ops import LayerOps

_FILTER_OPS = 5  # the latest of four neighbours' times, its age, and a comparison


@dataclass(frozen=True)
class Frontend:
    """Removes noise, then merges the pixels of a large sensor, so that its cost stays bounded."""

    sensor_width: int
    sensor_height: int
    max_side_px: int
    noise_us: int

    @property
    def factor(self) -> int:
        return -(-max(self.sensor_width, self.sensor_height) // self.max_side_px)

    @property
    def width(self) -> int:
        return -(-self.sensor_width // self.factor)

    @property
    def height(self) -> int:
        return -(-self.sensor_height // self.factor)


class FrontendSettings(Settings):
    max_side_px: int = Field(default=192, ge=16)
    noise_us: int = Field(default=30_000, gt=0)

    def frontend(self, sensor_size: Sequence[int]) -> Frontend:
        return Frontend(sensor_size[0], sensor_size[1], self.max_side_px, self.noise_us)


class EventFilter:
    """A ``Frontend`` at work on one recording."""

    def __init__(self, frontend: Frontend) -> None:
        size = frontend.sensor_width, frontend.sensor_height
        self._denoiser, self._factor = Denoiser(size, frontend.noise_us), frontend.factor
        self._n_events = 0

    def __call__(self, events: np.ndarray) -> np.ndarray:
        self._n_events += len(events)
        kept = self._denoiser(events)
        return kept if self._factor == 1 else downscale(kept, self._factor)

    def ops(self) -> LayerOps:
        return LayerOps("noise filter", on_host=True, accumulates=_FILTER_OPS * self._n_events)


def too_quiet() -> OddspikeError:
    return OddspikeError(
        "the training data hold too little activity, once noise is removed. "
        "Record normal activity for longer."
    )
