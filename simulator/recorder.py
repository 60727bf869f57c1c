"""Recording a clip: spawn, render, sense and label, a short chunk at a time."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.recording import Interval, Recording, Truth, make_events
from oddspike.simulator.agents.spawner import Spawner, Track
from oddspike.simulator.clips import Clip
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.geometry.frustum import Frustum
from oddspike.simulator.labels.extras import ExtrasCollector
from oddspike.simulator.rendering.backdrop import BackdropPainter
from oddspike.simulator.rendering.renderer import renderer_type
from oddspike.simulator.sensor import SENSORS

_WARM_UP_FRAMES = 30
_MAX_CHUNK_FRAMES, _MAX_CHUNK_US = 500, 500_000
_MAX_CHUNK_POSES, _MAX_CHUNK_PIXELS, _MAX_CHUNK_BUSY_PIXELS = 100_000, 30_000_000, 2_000_000


def stream(
    scenario: Scenario, clip: Clip | None = None, renderer: str = "numba", right_eye: bool = False
) -> Iterator[Recording]:
    """A clip as consecutive short recordings, in constant memory.

    Times are µs from the clip's start. A labelled interval comes whole, with the first chunk in
    which it is known to have ended. The arguments are those of ``record``.
    """
    clip = clip or Clip()
    clip.check(scenario)
    if right_eye and not scenario.camera.stereo_baseline:
        raise OddspikeError(f"{scenario.name} has one camera. Set camera.stereo_baseline.")
    with closing(_Recorder(scenario, clip, renderer, right_eye)) as recorder:
        step_us, end_us = _chunk_us(scenario), clip.duration_us(scenario)
        for start_us in range(0, end_us, step_us):
            yield recorder.chunk(start_us, min(start_us + step_us, end_us))


def record(
    scenario: Scenario, clip: Clip | None = None, renderer: str = "numba", right_eye: bool = False
) -> Recording:
    """Simulate a whole clip, with its ground truth.

    Args:
        scenario: the scene, camera and sensor.
        clip: which clip; by default the first normal test clip.
        renderer: ``numba`` or ``pyrender``.
        right_eye: record the second camera of a stereo pair.
    """
    return joined(stream(scenario, clip, renderer, right_eye))


def joined(chunks: Iterable[Recording]) -> Recording:
    """Consecutive chunks of a stream, as one recording."""
    parts = list(chunks)
    truths = [part.truth for part in parts if part.truth]
    truth = Truth(
        tuple(interval for truth in truths for interval in truth.intervals),
        np.concatenate([truth.object_ids for truth in truths]),
        np.concatenate([truth.anomalous for truth in truths]),
        {key: np.concatenate([truth.extras[key] for truth in truths]) for key in truths[0].extras},
    )
    events = np.concatenate([part.events for part in parts])
    return replace(parts[0], events=events, stated_end_us=parts[-1].end_us, truth=truth)


def _merged(intervals: Iterable[Interval]) -> tuple[Interval, ...]:
    """Join the intervals of one kind that touch or overlap."""
    result: list[Interval] = []
    for new in sorted(intervals, key=lambda interval: (interval.kind, interval.start_us)):
        if result and result[-1].kind == new.kind and new.start_us <= result[-1].end_us:
            result[-1] = replace(result[-1], end_us=max(result[-1].end_us, new.end_us))
        else:
            result.append(new)
    return tuple(sorted(result, key=lambda interval: interval.start_us))


def _chunk_us(scenario: Scenario) -> int:
    """As many frames as are sure to fit in a little memory. It does not change the events."""
    camera = scenario.camera
    parts = sum(group.count[1] for group in scenario.objects.values())
    parts += 12 * sum(g.count[1] for g in (scenario.figures | scenario.vehicles).values())
    pixels = _MAX_CHUNK_BUSY_PIXELS if scenario.backdrop.noise else _MAX_CHUNK_PIXELS
    by_size = _MAX_CHUNK_POSES // max(parts, 1), pixels // (camera.width * camera.height)
    frames = min(_MAX_CHUNK_FRAMES, _MAX_CHUNK_US // camera.frame_us, *by_size)
    return camera.frame_us * max(frames, 1)


@dataclass(frozen=True, eq=False)
class _FrameBatch:
    """The agents over some frames, in the form that a renderer takes."""

    tracks: list[Track]
    owners: np.ndarray
    poses: np.ndarray
    views: np.ndarray
    areas: np.ndarray
    """The visible pixels of each part in each frame, once it is drawn."""


class _Recorder:
    """A frame shows the scene at its end, and gives the events since the frame before."""

    def __init__(self, scenario: Scenario, clip: Clip, renderer: str, right_eye: bool) -> None:
        self._scenario, self._clip, self._right_eye = scenario, clip, right_eye
        self._frustum = frustum = Frustum(scenario)
        start_us = -_WARM_UP_FRAMES * scenario.camera.frame_us
        self._spawner = Spawner(scenario, clip, frustum, scenario.speed * start_us / 1e6)
        self._phases = np.random.default_rng(clip.seed(scenario, "shake")).random((3, 3))
        backdrop_rng = np.random.default_rng(clip.seed(scenario, "backdrop", right_eye))
        self._backdrop = BackdropPainter(scenario, frustum, backdrop_rng)
        self._extras = ExtrasCollector(scenario, frustum)
        self._open: list[Interval] = []
        self._renderer = renderer_type(renderer)(scenario, frustum)
        first = self._batch(np.array([start_us]))
        backdrop = self._backdrop.image(first.views[0])
        self._renderer.draw(first.poses[0], first.views[0], backdrop, first.areas[0])
        seed, sensor = clip.seed(scenario, "sensor", right_eye), SENSORS[scenario.sensor.model]
        self._sensor = sensor(scenario, self._renderer.frame, seed, int(right_eye))
        step_us = _chunk_us(scenario)
        for t_us in range(start_us, 0, step_us):
            self._render(self._edges_us(t_us, min(t_us + step_us, 0)))

    def chunk(self, start_us: int, end_us: int) -> Recording:
        camera, edges_us = self._scenario.camera, self._edges_us(start_us, end_us)
        batch, frames = self._render(edges_us)
        rows = np.concatenate([*frames, self._sensor.noise(start_us, end_us)])
        t_us, pixel, polarity, ids = rows[np.argsort(rows[:, 0], kind="stable")].T
        anomalous, intervals = np.zeros(len(rows), bool), []
        for track in (track for track in batch.tracks if track.anomalous.any()):
            own = np.flatnonzero(ids == track.id)
            anomalous[own] = track.anomalous[(t_us[own] - start_us) // camera.frame_us]
            intervals += self._intervals(track, batch, edges_us)
        y, x = np.divmod(pixel, camera.width)
        truth = Truth(
            self._ended(intervals, end_us), ids.astype(np.int32), anomalous, self._extras.take()
        )
        events, size = make_events(x, y, t_us, polarity), (camera.width, camera.height, 2)
        return Recording(events, size, start_us, end_us, truth, self._clip.name)

    def close(self) -> None:
        self._renderer.close()

    def _edges_us(self, start_us: int, end_us: int) -> list[int]:
        return [*range(start_us, end_us, self._scenario.camera.frame_us), end_us]

    def _batch(self, t_us: np.ndarray) -> _FrameBatch:
        t_s = self._scenario.speed * t_us / 1e6
        tracks = self._spawner.tracks(t_s)
        owners = np.array([track.id for track in tracks for _ in track.agent.parts], np.int32)
        self._renderer.load([part for track in tracks for part in track.agent.parts], owners)
        poses = np.hstack([np.empty((len(t_s), 0, 3, 4)), *(track.poses for track in tracks)])
        views = self._frustum.views(t_s, self._phases, self._right_eye)
        return _FrameBatch(tracks, owners, poses, views, np.zeros(poses.shape[:2], np.int32))

    def _render(self, edges_us: list[int]) -> tuple[_FrameBatch, list[np.ndarray]]:
        batch, rows = self._batch(np.array(edges_us[1:])), []
        painter, renderer, extras = self._backdrop, self._renderer, self._extras
        for i, view in enumerate(batch.views):
            backdrop = painter.image(view) if painter.changes else None
            renderer.draw(batch.poses[i], view, backdrop, batch.areas[i])
            rows.append(self._sensor.sense(renderer.frame, edges_us[i], edges_us[i + 1]))
            if edges_us[i + 1] >= extras.due_us:
                extras.keep(edges_us[i + 1], renderer.frame, view, batch.tracks, i)
        return batch, rows

    def _ended(self, intervals: list[Interval], now_us: int) -> tuple[Interval, ...]:
        """Hold back the intervals that may go on in the next chunk."""
        so_far, last_us = _merged(self._open + intervals), self._clip.duration_us(self._scenario)
        self._open = [interval for interval in so_far if interval.end_us == now_us < last_us]
        return tuple(interval for interval in so_far if interval not in self._open)

    def _intervals(self, track: Track, batch: _FrameBatch, edges_us: list[int]) -> list[Interval]:
        """When an agent is both behaving anomalously and in view."""
        visible_px = batch.areas[:, batch.owners == track.id].sum(axis=1)
        shown = track.anomalous & (visible_px >= self._scenario.labels.min_visible_px)
        runs = np.flatnonzero(np.diff(shown, prepend=False, append=False)).reshape(-1, 2)
        return [Interval(edges_us[a], edges_us[b], track.agent.kind or "") for a, b in runs]
