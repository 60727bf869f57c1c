"""The encodings and filters as tonic transforms. They do not import tonic."""

import hashlib
from dataclasses import dataclass

import numpy as np

from oddspike.data.encoding import encodings, filters
from oddspike.recording import WINDOW_US, SensorSize


@dataclass(frozen=True)
class _Windowed:
    """Give ``duration_us`` for a fixed number of windows, counted from the first event."""

    sensor_size: SensorSize
    window_us: int = WINDOW_US
    duration_us: int | None = None

    def _arguments(self, events: np.ndarray) -> tuple:
        if self.duration_us is None:
            return events, self.sensor_size, self.window_us
        start_us = int(events["t"][0]) if len(events) else 0
        end_us = start_us + self.duration_us
        events = events[: np.searchsorted(events["t"], end_us)]
        return events, self.sensor_size, self.window_us, start_us, end_us


@dataclass(frozen=True)
class ToFrames(_Windowed):
    """See ``to_frames``."""

    def __call__(self, events: np.ndarray) -> np.ndarray:
        return encodings.to_frames(*self._arguments(events))


@dataclass(frozen=True)
class ToTimeSurfaces(_Windowed):
    """See ``to_time_surfaces``."""

    tau_us: float = WINDOW_US

    def __call__(self, events: np.ndarray) -> np.ndarray:
        arguments = self._arguments(events)
        return encodings.to_time_surfaces(*arguments, tau_us=self.tau_us)  # type: ignore[misc]


@dataclass(frozen=True)
class ToVoxelGrid:
    """See ``to_voxel_grid``."""

    sensor_size: SensorSize
    n_bins: int = 10

    def __call__(self, events: np.ndarray) -> np.ndarray:
        return encodings.to_voxel_grid(events, self.sensor_size, self.n_bins)


@dataclass(frozen=True)
class Denoise:
    """See ``Denoiser``."""

    sensor_size: SensorSize
    within_us: int = 10_000

    def __call__(self, events: np.ndarray) -> np.ndarray:
        return filters.denoise(events, self.sensor_size, self.within_us)


@dataclass(frozen=True, eq=False)
class DropPixels:
    """Drops the pixels of a mask, such as ``hot_pixel_mask`` gives or a detector holds."""

    mask: np.ndarray

    def __call__(self, events: np.ndarray) -> np.ndarray:
        return filters.drop_pixels(events, self.mask)

    def __repr__(self) -> str:
        """Tells any two masks apart, because caches are named after it."""
        return f"DropPixels({self.mask.shape}, {hashlib.sha256(self.mask.tobytes()).hexdigest()})"


@dataclass(frozen=True)
class Downscale:
    """See ``downscale``."""

    factor: int

    def __call__(self, events: np.ndarray) -> np.ndarray:
        return filters.downscale(events, self.factor)


@dataclass(frozen=True)
class Resize:
    """See ``resize``."""

    from_size: SensorSize
    to_size: SensorSize

    def __call__(self, events: np.ndarray) -> np.ndarray:
        return filters.resize(events, self.from_size, self.to_size)
