"""The ``hats`` model: the strongest method here that has no network."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from pydantic import Field

from oddspike.engine import Backend
from oddspike.model import FitOptions, Model, Scorer, TrainingData
from oddspike.models.controls.hats.bank import MemoryBank, PositionPrior
from oddspike.models.controls.hats.features import CELL_PX, SIZE, HatsExtractor, grid_shape, motion
from oddspike.models.surfaces.frontend import EventFilter, Frontend, FrontendSettings, too_quiet
from oddspike.models.surfaces.readout import Smoother
from oddspike.models.training.codebook import Codebook
from oddspike.ops import LayerOps
from oddspike.progress import progress
from oddspike.windowing import batches

_MIN_PATCHES, _MAX_PATCHES = 20, 60_000
_PRIOR_DIMENSIONS, _PRIOR_CENTRES = 16, 48
_SCORE_KEEP = 0.5
_WARM_UP_WINDOWS = 3  # until the memory has filled, every patch looks new
_PARTS = {"look": MemoryBank, "motion": MemoryBank, "atlas": PositionPrior}


class HatsSettings(FrontendSettings):
    dimensions: int = Field(default=48, gt=0)
    centres: int = Field(default=512, gt=0)
    place_weight: float = Field(default=1.5, ge=0)


@dataclass(frozen=True, eq=False)
class Hats(Model):
    """Adds three novelties of each patch: of its whole look, of its motion, and of its position."""

    frontend: Frontend
    place_weight: float
    look: MemoryBank
    motion: MemoryBank
    atlas: PositionPrior

    @property
    def map_cell_px(self) -> int:  # type: ignore[override]
        return CELL_PX * self.frontend.factor

    @classmethod
    def fit(cls, data: TrainingData, options: FitOptions, backend: Backend) -> "Hats":
        settings = HatsSettings().overridden(options.settings)
        frontend, rng = settings.frontend(data.sensor_size), np.random.default_rng(options.seed)
        descriptors, cells = _normal_patches(data, frontend, rng)
        motions = motion(descriptors)
        banks = [
            MemoryBank.of(Codebook.fit(view, settings.dimensions, settings.centres, rng), view)
            for view in (descriptors, motions)
        ]
        kinds = Codebook.fit(motions, _PRIOR_DIMENSIONS, _PRIOR_CENTRES, rng)
        rows, cols = grid_shape(frontend.width, frontend.height)
        atlas = PositionPrior.of(kinds, motions, cells, (max(rows - 1, 1), max(cols - 1, 1)))
        return cls(frontend, settings.place_weight, banks[0], banks[1], atlas)

    def scorer(self, backend: Backend) -> Scorer:
        return _HatsScorer(self)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {f"{p}.{k}": v for p in _PARTS for k, v in vars(getattr(self, p)).items()}
        return {"frontend": asdict(self.frontend), "place_weight": self.place_weight}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Hats":
        parts = {
            name: kind(*(arrays[f"{name}.{field.name}"] for field in fields(kind)))
            for name, kind in _PARTS.items()
        }
        return cls(Frontend(**settings["frontend"]), settings["place_weight"], **parts)


def _normal_patches(
    data: TrainingData, frontend: Frontend, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """An even sample of descriptors and their cells, in time order and in bounded memory."""
    rows: list[np.ndarray] = []
    share, n_rows = 1.0, 0
    for recording in progress(data.normal, "describing", unit="clip"):
        filtered, extract = EventFilter(frontend), HatsExtractor(frontend.width, frontend.height)
        for events, first, n_windows in batches(recording.events, 0, recording.n_windows):
            windows = extract(filtered(events), first, n_windows)
            part = np.concatenate([np.hstack(window, dtype=np.float32) for window in windows])
            rows.append(part[rng.random(len(part)) < share])
            n_rows += len(rows[-1])
            if n_rows > _MAX_PATCHES:
                rows, share = [part[rng.random(len(part)) < 0.7] for part in rows], share * 0.7
                n_rows = sum(map(len, rows))
    if n_rows < _MIN_PATCHES:
        raise too_quiet()
    table = np.concatenate(rows)
    return table[:, :SIZE], table[:, SIZE:].astype(int)


class _HatsScorer(Scorer):
    def __init__(self, model: Hats) -> None:
        size = model.frontend.width, model.frontend.height
        self._model, self._shape = model, grid_shape(*size)
        self._filter, self._extract = EventFilter(model.frontend), HatsExtractor(*size)
        self._smooth = Smoother(_SCORE_KEEP)
        self._n_patches = self._n_cells = 0

    def push(
        self, events: np.ndarray, first_window: int, n_windows: int
    ) -> tuple[np.ndarray, np.ndarray]:
        model, (rows, cols) = self._model, self._shape
        patches = np.zeros((n_windows, rows + 1, cols + 1), np.float32)
        windows = self._extract(self._filter(events), first_window, n_windows)
        for grid, (descriptors, cells) in zip(patches, windows, strict=True):
            motions = motion(descriptors)
            novelty = model.look.novelty(descriptors) + model.motion.novelty(motions)
            novelty += model.place_weight * model.atlas.novelty(motions, cells)
            grid[cells[:, 0] + 1, cells[:, 1] + 1] = np.maximum(novelty, 0)
            self._n_patches += len(cells)
        pairs = patches[:, 1:] + patches[:, :-1]
        maps = (pairs[..., 1:] + pairs[..., :-1]) / 4  # the four patches that cover each cell
        self._n_cells += maps.size
        n_warm_up = max(_WARM_UP_WINDOWS - first_window, 0)
        scores, maps[:n_warm_up] = np.zeros(n_windows), 0
        scores[n_warm_up:] = [self._smooth(peak) for peak in maps[n_warm_up:].max((1, 2))]
        return scores, maps

    def ops(self) -> tuple[LayerOps, ...]:
        parts = [getattr(self._model, name) for name in _PARTS]
        banks = LayerOps(
            "banks",
            on_host=True,
            accumulates=self._n_patches * sum(len(p.mean) + 2 * len(p.centres) for p in parts),
            multiply_accumulates=self._n_patches * sum(part.products for part in parts),
        )
        readout = LayerOps("read-out", on_host=True, accumulates=4 * self._n_cells)
        return self._filter.ops(), self._extract.ops(), banks, readout
