"""Recordings of normal activity, ready for a model: decoded, cleared of accidents, and split."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oddspike.data.datasets.folder import DatasetFolder
from oddspike.data.streaming.activity import busy_windows, find_accidents, usable_windows
from oddspike.data.streaming.event_cache import EventCache
from oddspike.data.streaming.feed import Feed
from oddspike.data.streaming.splitting import Piece, cut, duration_s, runs, set_aside
from oddspike.errors import OddspikeError, notify
from oddspike.progress import progress
from oddspike.recording import WINDOW_US, Recording, SensorSize

MIN_TRAINING_S = 0.25
_MAX_NAMED = 5


@dataclass(frozen=True)
class NormalData:
    """Pieces of cached recordings, each wholly in a busy spell or wholly outside one."""

    cache: EventCache
    pieces: list[Piece]
    accidents: list[dict[str, Any]]
    """The ``kind``, ``file``, ``start_s`` and ``end_s`` of each stretch that was left out."""

    @property
    def recordings(self) -> Sequence[Recording]:
        """One for each piece, read when it is asked for."""
        return self.cache.recordings(self.pieces)

    @property
    def busy_recordings(self) -> Sequence[Recording]:
        return self.cache.recordings([piece for piece in self.pieces if piece.busy])

    @property
    def busy(self) -> list[bool]:
        return [piece.busy for piece in self.pieces]

    @property
    def duration_s(self) -> float:
        return duration_s(self.pieces)


@contextmanager
def normal_data(
    feeds: Iterable[Feed], sensor_size: SensorSize, scratch: Path, where: object, least_s: float
) -> Iterator[NormalData]:
    """Decode recordings into a cache that lasts for the block, and leave out their accidents.

    Args:
        feeds: The recordings, at ``sensor_size``.
        sensor_size: The width, height and polarities.
        scratch: The folder for the cache, which takes 13 bytes for each event.
        where: What messages call the recordings.
        least_s: Fewer seconds than this are refused.
    """
    with EventCache(sensor_size, scratch) as cache:
        for feed in feeds:
            cache.add(feed)
        if not any(offsets[-1] > offsets[0] for offsets in cache.offsets):
            raise OddspikeError(f"the recordings in {where} hold no events. Record again.")
        found = find_accidents(cache.activity, sensor_size)
        usable = usable_windows(cache.activity, [run for _, run in found])
        if (usable_s := sum(part.sum() for part in usable) * WINDOW_US / 1e6) < least_s:
            raise OddspikeError(
                f"the recordings in {where} give only {usable_s:g} s in all. "
                "Record at least ten seconds of normal activity."
            )
        spans = [
            replace(run, busy=wanted)
            for i, busy in enumerate(busy_windows(cache.activity, usable))
            for wanted in (True, False)
            for run in runs(i, usable[i] & (busy == wanted))
        ]
        pieces = [
            piece for span in sorted(spans) for piece in cut(span, cache.offsets[span.recording])
        ]
        accidents = [
            {
                "kind": kind,
                "file": cache.names[run.recording],
                "start_s": run.first * WINDOW_US / 1e6,
                "end_s": run.stop * WINDOW_US / 1e6,
            }
            for kind, run in found
        ]
        _note(accidents)
        yield NormalData(cache, pieces, accidents)


@contextmanager
def training_data(
    folder: DatasetFolder, scratch: Path, sensor_size: Sequence[int] | None, resize: bool
) -> Iterator[tuple[NormalData, NormalData]]:
    """A dataset's train/, as a part to train on and a fifth for the threshold.

    ``scratch`` is as for ``normal_data``, and ``sensor_size`` and ``resize`` are as for ``Feed``.
    Every model and seed gets the same two parts.
    """
    where = folder.path / "train"
    feeds = (
        Feed(
            path,
            folder.sensor_size,
            sensor_size,
            time_unit=folder.time_unit,
            camera=folder.camera,
            resize=resize,
        )
        for path in progress(folder.files("train"), "reading", unit="file")
    )
    with normal_data(feeds, folder.sensor_size, scratch, where, MIN_TRAINING_S) as whole:
        training, held_out = set_aside(whole.pieces)
        if not whole.cache.count(training) or not whole.cache.count(held_out):
            raise OddspikeError(
                f"the events in {where} fall in too short a stretch to both train and set a "
                "threshold on. Record more normal activity."
            )
        yield replace(whole, pieces=training), replace(whole, pieces=held_out)


def _note(accidents: Sequence[dict[str, Any]]) -> None:
    named = ["a {kind} in {file} from {start_s:g} to {end_s:g} s".format(**a) for a in accidents]
    if len(named) > _MAX_NAMED:
        named[_MAX_NAMED:] = [f"and {len(named) - _MAX_NAMED} more, which --json lists"]
    if named:
        notify(f"left out of the normal data: {'; '.join(named)}.")
