"""Frames, masks, depth, boxes, tracks and classes, kept beside the events on request."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddspike.simulator.agents.spawner import Track
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.geometry.frustum import Frustum
from oddspike.simulator.rendering.renderer import Frame

_STAMP = [("t_us", "i8"), ("id", "i4")]
BOX = np.dtype([*_STAMP, *((k, "i4") for k in ("left", "top", "right", "bottom", "pixels"))])
TRACK = np.dtype([*_STAMP, *((k, "f4") for k in ("x", "y", "z", "x_px", "y_px", "depth"))])
OBJECT = np.dtype([*_STAMP, ("class_id", "i2"), ("log_p", "f8"), ("anomalous", "?")])
_BLUE, _GREEN, _RED = np.array([(0.2, 0.35, 1.0), (0.15, 1.0, 0.25), (1.0, 0.12, 0.1)])


@dataclass(frozen=True, eq=False)
class _Snapshot:
    """One frame, and the agents that are in the scene in it."""

    scenario: Scenario
    focal_px: float
    t_us: int
    frame: Frame
    view: np.ndarray
    tracks: Sequence[Track]
    index: int

    def frames(self) -> np.ndarray:
        return np.round(255 * self.frame.image).astype(np.uint8)[None]

    def ids(self) -> np.ndarray:
        return self.frame.ids[None].copy()

    def masks(self) -> np.ndarray:
        return np.isin(self.frame.ids, [t.id for t in self.tracks if t.anomalous[self.index]])[None]

    def depth(self) -> np.ndarray:
        inverse_depth = self.frame.inverse_depth[None]
        return np.divide(
            1, inverse_depth, out=np.full_like(inverse_depth, np.inf), where=inverse_depth > 0
        )

    def p_view(self) -> np.ndarray:
        """Fig. 1 of ANTShapes: blue for common agents, greener for rarer, red for anomalous."""
        ids = np.array([0, *(track.id for track in self.tracks)])
        colours = np.array([np.ones(3), *map(self._colour, self.tracks)])
        order = np.argsort(ids)
        tint = colours[order][np.searchsorted(ids[order], self.frame.ids)]
        return np.round(255 * tint * self.frame.image[..., None]).astype(np.uint8)[None]

    def boxes(self) -> np.ndarray:
        from scipy.ndimage import find_objects

        ids, labels, pixels = np.unique(
            np.append(0, self.frame.ids), return_inverse=True, return_counts=True
        )
        spans = find_objects(labels[1:].reshape(self.frame.ids.shape))
        rows = [
            (self.t_us, id_, x.start, y.start, x.stop, y.stop, n)
            for id_, n, (y, x) in zip(ids[1:], pixels[1:], spans, strict=True)
        ]
        return np.array(rows, BOX)

    def tracks_(self) -> np.ndarray:
        rows, (height, width) = [], self.frame.ids.shape
        for track in self.tracks:
            world = track.poses[self.index, :, :, 3].mean(axis=0)
            x, y, depth = self.view @ np.append(world, 1)
            pixel = np.array([width, height]) / 2 + self.focal_px * np.array([x, y]) / depth
            rows.append((self.t_us, track.id, *world, *pixel, depth))
        return np.array(rows, TRACK)

    def objects(self) -> np.ndarray:
        names = self.scenario.class_names
        rows = [
            (
                self.t_us,
                t.id,
                names.index(t.agent.class_name),
                t.agent.log_p,
                t.anomalous[self.index],
            )
            for t in self.tracks
        ]
        return np.array(rows, OBJECT)

    def _colour(self, track: Track) -> np.ndarray:
        rarity = min(track.agent.log_p / math.log(self.scenario.labels.threshold), 1)
        return _RED if track.anomalous[self.index] else _BLUE + rarity * (_GREEN - _BLUE)


_EXTRAS: dict[str, Callable[[_Snapshot], np.ndarray]] = {
    "frames": _Snapshot.frames,
    "masks": _Snapshot.masks,
    "ids": _Snapshot.ids,
    "depth": _Snapshot.depth,
    "boxes": _Snapshot.boxes,
    "tracks": _Snapshot.tracks_,
    "p_view": _Snapshot.p_view,
    "objects": _Snapshot.objects,
    "frame_t_us": lambda snapshot: np.array([snapshot.t_us]),
}


class ExtrasCollector:
    """Takes the extras of the first frame that ends at or after each multiple of ``every_us``."""

    def __init__(self, scenario: Scenario, frustum: Frustum) -> None:
        self._scenario, self._focal_px = scenario, frustum.focal_px
        keep = scenario.extras.keep
        self.due_us = scenario.extras.every_us if keep else math.inf
        blank = self._snapshot(
            0, Frame(frustum.camera.height, frustum.camera.width), np.eye(3, 4), [], 0
        )
        blank.frame.image[:] = 0
        names = (*keep, "frame_t_us") if keep else ()
        self._kept = {name: [_EXTRAS[name](blank)[:0]] for name in names}

    def keep(
        self, t_us: int, frame: Frame, view: np.ndarray, tracks: Sequence[Track], index: int
    ) -> None:
        """Collect the extras of ``frame``, which ends at ``t_us`` and is the tracks' ``index``."""
        present = [track for track in tracks if not np.isnan(track.poses[index, 0, 0, 0])]
        snapshot = self._snapshot(t_us, frame, view, present, index)
        for name, parts in self._kept.items():
            parts.append(_EXTRAS[name](snapshot))
        every_us = self._scenario.extras.every_us
        self.due_us = (t_us // every_us + 1) * every_us

    def take(self) -> dict[str, np.ndarray]:
        """All that was kept since the last call."""
        taken = {name: np.concatenate(parts) for name, parts in self._kept.items()}
        self._kept = {name: parts[:1] for name, parts in self._kept.items()}
        return taken

    def _snapshot(self, *rest: Any) -> _Snapshot:
        return _Snapshot(self._scenario, self._focal_px, *rest)
