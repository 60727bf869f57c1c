"""Noise-filtered time surfaces of 50 ms: the input of EvAn and of the dense baselines."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from oddspike.data.encoding.encodings import to_last_times
from oddspike.models.surfaces.frontend import EventFilter, Frontend, too_quiet
from oddspike.ops import LayerOps
from oddspike.progress import progress
from oddspike.recording import WINDOW_US, Recording
from oddspike.windowing import batches

STRIDE_PX = 16
"""Surfaces are padded to a multiple of this, so that every network can halve them four times."""
WARM_UP_WINDOWS = 2
"""Motion shows only after this many windows, so nothing is predicted for a recording's first."""
_MAX_STORE_BYTES = 400_000_000
_HELD_OUT_SHARE = 0.1
_PIXELS_PER_WINDOW = 32


def padded(side_px: int) -> int:
    return -(-side_px // STRIDE_PX) * STRIDE_PX


class SurfaceEncoder:
    """Turns one recording into surfaces: when in its window each pixel last fired, 1 to 255."""

    def __init__(self, frontend: Frontend, polarities: int) -> None:
        self.shape = padded(frontend.height), padded(frontend.width), polarities
        self._filter = EventFilter(frontend)
        self._n_events = 0

    def __call__(self, events: np.ndarray, first_window: int, n_windows: int) -> np.ndarray:
        """Bytes: window, height, width, polarity."""
        events = self._filter(events)
        self._n_events += len(events)
        span_us = first_window * WINDOW_US, (first_window + n_windows) * WINDOW_US
        times = to_last_times(events, self.shape[1::-1], WINDOW_US, *span_us)
        off, on = np.ceil(times * 255).astype(np.uint8).swapaxes(0, 1)
        return np.stack([off, on] if self.shape[2] == 2 else [np.maximum(off, on)], 3)

    def ops(self) -> tuple[LayerOps, ...]:
        surface = LayerOps("time surface", on_host=True, multiply_accumulates=self._n_events)
        return self._filter.ops(), surface


def sliding_clips(surfaces: np.ndarray, n_windows: int) -> np.ndarray:
    """A view of every run of ``n_windows`` consecutive surfaces."""
    return np.moveaxis(np.lib.stride_tricks.sliding_window_view(surfaces, n_windows, 0), 4, 1)


def as_frames(clips: np.ndarray) -> Tensor:
    """Bytes (batch, time, height, width, polarity) as channels from 0 to 1, the oldest first."""
    pixels = clips.view(f"u{clips.shape[4]}")[..., 0]  # moves both polarities at once
    stacked = np.stack(list(pixels.swapaxes(0, 1)), 3).view(np.uint8)
    return torch.from_numpy(stacked).permute(0, 3, 1, 2).float().div_(255)


def position_grid(height: int, width: int) -> Tensor:
    """Each pixel's x and y, from −1 to 1, with which a network can learn what belongs where."""
    axes = torch.meshgrid(
        torch.linspace(-1, 1, width), torch.linspace(-1, 1, height), indexing="xy"
    )
    return torch.stack(axes, 2).permute(2, 0, 1)[None]


@dataclass(frozen=True)
class CropSampler:
    """Normal surfaces, from which crops around activity are drawn."""

    surfaces: np.ndarray
    """Window, height, width, polarity. Recordings are parted by silence."""
    anchors: np.ndarray
    """The window, y and x of a sample of active pixels."""

    def draw(
        self, rng: np.random.Generator, n: int, n_windows: int, crop_px: int
    ) -> tuple[Tensor, Tensor]:
        """The frames and positions of ``n`` crops, each of ``n_windows`` consecutive windows."""
        sides = np.array(self.surfaces.shape[1:3])
        height, width = size = np.minimum(sides, crop_px)
        anchors = self.anchors[rng.integers(len(self.anchors), size=n)]
        jitter = rng.integers(size // 4, size - size // 4, (n, 2))
        corners = np.clip(anchors[:, 1:] - jitter, 0, sides - size)
        crops = [
            self.surfaces[t + 1 - n_windows : t + 1, y : y + height, x : x + width]
            for t, (y, x) in zip(anchors[:, 0], corners, strict=True)
        ]
        grid = position_grid(*sides)[0].permute(1, 2, 0)
        position = torch.stack([grid[y : y + height, x : x + width] for y, x in corners])
        return as_frames(np.stack(crops)), position.permute(0, 3, 1, 2)


def crop_samplers(
    recordings: Sequence[Recording],
    new_encoder: Callable[[], SurfaceEncoder],
    n_windows: int,
    seed: int,
) -> tuple[CropSampler, CropSampler]:
    """Clips of up to ``n_windows`` to train on, and others from the last tenth, to validate on.

    Recordings are taken in random order, until a fixed amount of memory is full.
    """
    rng = np.random.default_rng(seed)
    parts: list[np.ndarray] = []
    anchors, n_stored = [], 0
    for first, part in _encode(recordings, new_encoder, rng):
        if first == 0:
            parts.append(np.zeros((n_windows, *part.shape[1:]), np.uint8))
            n_stored += n_windows
        for i in range(max(WARM_UP_WINDOWS - first, 0), len(part)):
            if len(active := np.flatnonzero(part[i])):
                chosen = rng.choice(active, min(len(active), _PIXELS_PER_WINDOW))
                y, x, _ = np.unravel_index(chosen, part[i].shape)
                anchors.append(np.stack([np.full_like(y, n_stored + i), y, x], 1))
        parts.append(part)
        n_stored += len(part)
        if n_stored * part[0].nbytes > _MAX_STORE_BYTES:
            break
    n_held_out = int(len(anchors) * _HELD_OUT_SHARE)
    if n_held_out == 0:
        raise too_quiet()
    surfaces = np.concatenate(parts)
    return (
        CropSampler(surfaces, np.concatenate(anchors[:-n_held_out])),
        CropSampler(surfaces, np.concatenate(anchors[-n_held_out:])),
    )


def _encode(
    recordings: Sequence[Recording],
    new_encoder: Callable[[], SurfaceEncoder],
    rng: np.random.Generator,
) -> Iterator[tuple[int, np.ndarray]]:
    for index in progress(rng.permutation(len(recordings)).tolist(), "encoding", unit="clip"):
        recording, encoder = recordings[index], new_encoder()
        for events, first, n in batches(recording.events, 0, recording.duration_us // WINDOW_US):
            yield first, encoder(events, first, n)
