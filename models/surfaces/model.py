"""A ``Model`` around any network that estimates time surfaces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from oddspike.engine import ArrayFunction, Backend
from oddspike.model import FitOptions, Model, Scorer, TrainingData
from oddspike.models.surfaces.counting import repeated
from oddspike.models.surfaces.encoding import (
    WARM_UP_WINDOWS,
    SurfaceEncoder,
    as_frames,
    crop_samplers,
    padded,
    position_grid,
    sliding_clips,
)
from oddspike.models.surfaces.network import CELL_PX, SurfaceNetwork, SurfaceSettings
from oddspike.models.surfaces.readout import FrameReadout, LocalReadout, position_gain
from oddspike.models.training.loop import seeded
from oddspike.ops import LayerOps, OpCounts
from oddspike.recording import Recording
from oddspike.windowing import batches

_GAIN_WINDOWS = 640


class SurfaceModel(Model):
    """A subclass names its network and its default settings, and needs nothing else."""

    network_type: ClassVar[type[SurfaceNetwork]]
    defaults: ClassVar[SurfaceSettings]

    def __init__(self, settings: SurfaceSettings, sensor_size: Sequence[int], seed: int) -> None:
        self.settings = settings
        self.frontend = settings.frontend(sensor_size)
        self.map_cell_px = CELL_PX * self.frontend.factor
        self.position = position_grid(padded(self.frontend.height), padded(self.frontend.width))
        grid = (-(-side // CELL_PX) for side in (self.frontend.height, self.frontend.width))
        self.gain = np.ones(tuple(grid), np.float32)
        with seeded(seed):
            self.network = self.network_type(settings).eval()
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def fit(cls, data: TrainingData, options: FitOptions, backend: Backend) -> "SurfaceModel":
        model = cls(cls.defaults.overridden(options.settings), data.sensor_size, options.seed)
        n_windows = model.settings.history + 1
        crops, held_out = crop_samplers(data.normal, model.encoder, n_windows, options.seed)
        model.network.learn(crops, held_out, options)
        if model.settings.scoring == "local":
            model.gain = position_gain(model._normal_cells(data.normal, options))
        return model

    def _normal_cells(self, recordings: Sequence[Recording], options: FitOptions) -> np.ndarray:
        """The errors on the starts of recordings taken at random, after their warm-up."""
        cells: list[np.ndarray] = []
        wanted = _GAIN_WINDOWS * min(options.effort, 1)
        for index in np.random.default_rng(options.seed).permutation(len(recordings)):
            recording, scorer = recordings[int(index)], SurfaceScorer(self, None)
            steps = batches(recording.events, 0, min(recording.n_windows, _GAIN_WINDOWS // 2))
            cells += [window for step in steps for window in scorer.cells(*step)][WARM_UP_WINDOWS:]
            if len(cells) >= wanted:
                break
        return np.stack(cells)

    def encoder(self) -> SurfaceEncoder:
        return SurfaceEncoder(self.frontend, self.settings.polarities)

    def scorer(self, backend: Backend) -> "SurfaceScorer":
        return SurfaceScorer(self, backend.compile(*self.graph()) if backend.compile else None)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        size = [self.frontend.sensor_width, self.frontend.sensor_height]
        arrays = {name: value.numpy() for name, value in self.network.state_dict().items()}
        return {"sensor_size": size, "settings": self.settings.model_dump()}, arrays | {
            "gain": self.gain
        }

    @classmethod
    def restore(
        cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> "SurfaceModel":
        model = cls(cls.defaults.overridden(settings["settings"]), settings["sensor_size"], 0)
        weights = {name: torch.tensor(array) for name, array in arrays.items() if name != "gain"}
        model.network.load_state_dict(weights)
        model.gain = arrays["gain"]
        return model

    def graph(self) -> tuple[SurfaceNetwork, list[np.ndarray]]:
        return self._exportable, [tensor.contiguous().numpy() for tensor in self._one_window()]

    @cached_property
    def fixed_ops(self) -> tuple[LayerOps, ...]:
        layers = self.network.fixed_ops(self._one_window())
        return tuple(replace(layer, on_host=layer.name == "cells") for layer in layers)

    @cached_property
    def _exportable(self) -> SurfaceNetwork:
        return self.network.exportable()

    def _one_window(self) -> list[Tensor]:
        silence = np.zeros((1, self.network.n_windows, *self.encoder().shape), np.uint8)
        return [as_frames(silence), self.position, *self.network.initial_state(self.position)]


class SurfaceScorer(Scorer):
    """Encodes, runs the network, and reads its errors out."""

    def __init__(self, model: SurfaceModel, compiled: ArrayFunction | None) -> None:
        self._model, self._network, self._encoder = model, model.network, model.encoder()
        self._compiled = compiled
        self._past = np.zeros((self._network.n_windows - 1, *self._encoder.shape), np.uint8)
        self._state: Sequence[Tensor] = self._network.initial_state(model.position)
        local = model.settings.scoring == "local"
        self._readout = LocalReadout(model.gain) if local else FrameReadout()
        self._varying_ops = OpCounts()

    def push(
        self, events: np.ndarray, first_window: int, n_windows: int
    ) -> tuple[np.ndarray, np.ndarray]:
        cells = self.cells(events, first_window, n_windows)
        n_warm_up = max(WARM_UP_WINDOWS - first_window, 0) if self._network.predicts else 0
        scores = np.zeros(n_windows)
        maps = np.zeros_like(cells[:, 0])
        for i in range(n_warm_up, n_windows):
            scores[i], maps[i] = self._readout(cells[i])
        return scores, maps

    def cells(self, events: np.ndarray, first_window: int, n_windows: int) -> np.ndarray:
        """The error and activity of the cells that lie on the sensor."""
        rows, cols = self._model.gain.shape
        steps = self.estimates(events, first_window, n_windows)
        return np.concatenate([cells[..., :rows, :cols] for _, cells, _ in steps])

    def estimates(
        self, events: np.ndarray, first_window: int, n_windows: int
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For a few windows at a time: the network's frames, cells of error and estimates."""
        surfaces = np.concatenate([self._past, self._encoder(events, first_window, n_windows)])
        self._past = surfaces[n_windows:]
        clips = sliding_clips(surfaces, self._network.n_windows)
        at_once = 1 if self._compiled else self._network.windows_at_once(surfaces)
        for first in range(0, n_windows, at_once):
            frames = as_frames(clips[first : first + at_once])
            cells, estimate, *self._state = self._run(frames)
            yield frames, cells, estimate

    @torch.inference_mode()
    def _run(self, frames: Tensor) -> Sequence[Tensor]:
        inputs = [frames, self._model.position.expand(len(frames), -1, -1, -1), *self._state]
        if self._compiled:
            arrays = self._compiled(*(tensor.contiguous().numpy() for tensor in inputs))
            outputs: Sequence[Tensor] = [torch.from_numpy(array) for array in arrays]
            ops = self._network.varying_ops(frames)
        else:
            outputs, ops = self._network.forward_counted(*inputs)
        self._varying_ops += OpCounts(ops, len(frames))
        return outputs

    def ops(self) -> tuple[LayerOps, ...]:
        n_windows = self._varying_ops.n_windows
        fixed = [repeated(layer, n_windows) for layer in self._model.fixed_ops]
        return *self._encoder.ops(), *self._varying_ops.layers, *fixed, self._readout.ops()
