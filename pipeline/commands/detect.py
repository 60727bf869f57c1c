"""Scoring a recording as a stream."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from oddspike.data.streaming.feed import Feed
from oddspike.errors import OddspikeError
from oddspike.files import atomic, refuse_existing
from oddspike.pipeline.detectors.assessment import score_feed
from oddspike.pipeline.detectors.loading import engine_name, load
from oddspike.progress import progress
from oddspike.recording import WINDOW_US
from oddspike.scores import Alarm, AlarmTracker, Scores

SCORES_HEADER = "t_start_us,t_end_us,score,alarm\n"


def detect(
    model: Path | str,
    file: Path | str,
    scores: Path | str | None = None,
    engine: str | None = None,
    *,
    sensor_size: Sequence[int] | None = None,
    resize: bool = False,
    time_unit: str | None = None,
    camera: int | None = None,
    force: bool = False,
    on_alarm: Callable[[dict[str, Any]], None] | None = None,
) -> dict[str, Any]:
    """Find the alarms in a recording of any length, in constant memory.

    ``on_alarm`` is called with each as soon as it ends. ``scores`` names a CSV file that gets a
    row for each 50 ms. Times in µs are on the file's clock, and places are in its pixels.
    """
    if scores is not None:
        _require_room(Path(scores), force)
    detector = load(model, engine)
    feed = Feed(
        file, detector.sensor_size, sensor_size, time_unit=time_unit, camera=camera, resize=resize
    )
    started_s = time.perf_counter()
    tally = _Tally(feed, on_alarm)
    with (
        _table(scores, force) as write,
        closing(score_feed(detector, feed)) as parts,
        progress(None, "scoring", unit="window") as bar,
    ):
        for part in parts:
            write(part)
            tally.add(part)
            bar.update(len(part))
        if not tally.n_windows:
            raise OddspikeError(f"{file} holds no events. Record it again.")
        tally.finish()
    return {
        "file": str(file),
        "model": detector.name,
        "engine": engine_name(detector),
        "events": feed.n_events,
        "windows": tally.n_windows,
        "duration_s": tally.n_windows * WINDOW_US / 1e6,
        "threshold": detector.calibration.threshold,
        "peak_score": tally.peak_score,
        "time_in_alarm": tally.n_in_alarm / tally.n_windows,
        "alarms": tally.alarms,
        "wall_s": time.perf_counter() - started_s,
        "scores": None if scores is None else str(scores),
    }


class _Tally:
    """All that is kept of the windows that have gone by."""

    def __init__(self, feed: Feed, on_alarm: Callable[[dict[str, Any]], None] | None) -> None:
        self._feed, self._on_alarm, self._tracker = feed, on_alarm, AlarmTracker()
        self._start_us = self.n_windows = self.n_in_alarm = 0
        self.peak_score = float("-inf")
        self.alarms: list[dict[str, Any]] = []

    def add(self, part: Scores) -> None:
        if not len(part):
            return
        if not self.n_windows:
            self._start_us = int(part.t_start_us[0])
        self.n_windows += len(part)
        self.n_in_alarm += int(part.alarm.sum())
        self.peak_score = max(self.peak_score, float(part.score.max()))
        self._tell(self._tracker.push(part))

    def finish(self) -> None:
        self._tell(self._tracker.finish())

    def _tell(self, alarms: list[Alarm]) -> None:
        size, model_size = self._feed.size, self._feed.wanted_size
        for alarm in alarms:
            told = asdict(alarm) | {
                "x_px": int((alarm.x_px + 0.5) * size[0] / model_size[0]),
                "y_px": int((alarm.y_px + 0.5) * size[1] / model_size[1]),
                "start_s": (alarm.start_us - self._start_us) / 1e6,
                "end_s": (alarm.end_us - self._start_us) / 1e6,
            }
            self.alarms.append(told)
            if self._on_alarm is not None:
                self._on_alarm(told)


def _require_room(path: Path, force: bool) -> None:
    """Recordings and labels are CSV files too, and a slip of the hand must not cost one."""
    if path.is_dir():
        raise OddspikeError(f"{path} is a folder. Give --scores the name of a CSV file.")
    if path.exists() and not path.is_file():
        raise OddspikeError(f"{path} is not a plain file. Give --scores the name of a CSV file.")
    refuse_existing(path, force)
    if path.exists():
        with path.open("rb") as old:
            first = old.read(len(SCORES_HEADER) - 1)
        if first not in (b"", SCORES_HEADER[:-1].encode()):
            raise OddspikeError(
                f"{path} is not a table of scores, so it stays. Choose another name."
            )


@contextmanager
def _table(path: Path | str | None, force: bool) -> Iterator[Callable[[Scores], None]]:
    if path is None:
        yield lambda _: None
        return
    with atomic(Path(path), force) as draft, draft.open("w", encoding="utf-8") as table:
        table.write(SCORES_HEADER)
        yield lambda part: table.writelines(_rows(part))


def _rows(part: Scores) -> Iterator[str]:
    columns = part.t_start_us.tolist(), part.score.tolist(), part.alarm.tolist()
    for start_us, score, alarm in zip(*columns, strict=True):
        yield f"{start_us},{start_us + WINDOW_US},{score!r},{alarm:d}\n"
