"""``oddspike view``: a recording as an animation."""

import math
from pathlib import Path
from typing import Any

from oddspike.data import EventFile, intervals_of
from oddspike.data.streaming.feed import Feed
from oddspike.errors import OddspikeError
from oddspike.files import refuse_existing
from oddspike.pipeline.detectors.assessment import score_feed
from oddspike.pipeline.detectors.loading import load
from oddspike.progress import progress
from oddspike.recording import WINDOW_US, make_events
from oddspike.report.animations.animation import render_gif
from oddspike.report.animations.frame_buffer import FrameBuffer

_MIN_FRAMES = 20


def view(
    file: Path | str,
    out: Path | str,
    model: Path | str | None = None,
    engine: str | None = None,
    start_s: float = 0.0,
    duration_s: float | None = None,
    frame_ms: float | None = None,
    sensor_size: tuple[int, int] | None = None,
    resize: bool = False,
    force: bool = False,
    *,
    time_unit: str | None = None,
    camera: int | None = None,
) -> dict[str, Any]:
    """Write a GIF of a recording, with its truth, and with a model's map, score and alarms.

    A frame holds ``frame_ms`` of events: by default 50, or less if the stretch is under a second.
    """
    out = Path(out)
    if out.suffix.lower() != ".gif":
        raise OddspikeError(f"{out} must be named like a GIF, such as {out.stem or 'clip'}.gif.")
    refuse_existing(out, force)
    detector = None if model is None else load(model, engine=engine)
    reading: dict[str, Any] = {"time_unit": time_unit, "camera": camera}
    source = EventFile(
        file, sensor_size, expected_size=detector.sensor_size if detector else None, **reading
    )
    origin_us, end_us = _extent_us(source)
    span_us = _span_us(source.path, end_us - origin_us, start_s, duration_s)
    if frame_ms is None:
        frame_us = min(WINDOW_US, -(-(span_us[1] - span_us[0]) // _MIN_FRAMES))
    elif 0.001 <= frame_ms <= 60_000:
        frame_us = round(frame_ms * 1e3)
    else:
        raise OddspikeError(f"--frame-ms must be from 0.001 to 60000, not {frame_ms:g}.")
    intervals = intervals_of(file, **reading)
    frames = FrameBuffer(source.sensor_size, origin_us, span_us, intervals, frame_us)
    if detector is not None:
        feed = Feed(file, detector.sensor_size, sensor_size, resize=resize, **reading)
        for scores in progress(score_feed(detector, feed), "scoring", unit="chunk"):
            frames.add_scores(scores, detector.sensor_size)
            if len(scores) and scores.t_end_us[-1] >= origin_us + span_us[1]:
                break
    for block in progress(source.columns(), "drawing", unit="chunk"):
        frames.add_events(make_events(*(block[name] for name in "xytp")), block.get("anomalous"))
        if block["t"][-1] >= origin_us + span_us[1]:
            break
    render_gif(frames, detector.calibration.threshold if detector else None).save(out, force)
    return {
        "out": str(out),
        "frames": len(frames),
        "frame_ms": frame_us / 1e3,
        "start_s": span_us[0] / 1e6,
        "end_s": span_us[1] / 1e6,
    }


def _extent_us(source: EventFile) -> tuple[int, int]:
    """The recording's start and end on its own clock, which may take a pass over the file."""
    start_us, end_us = source.stated_start_us, source.stated_end_us
    if start_us is None or end_us is None:
        for block in source.columns():
            start_us = int(block["t"][0]) if start_us is None else start_us
            end_us = max(end_us or start_us, int(block["t"][-1]) + 1)
    if start_us is None or end_us is None or end_us <= start_us:
        raise OddspikeError(f"{source.path} holds no events, so there is nothing to show.")
    return start_us, end_us


def _span_us(
    path: Path, length_us: int, start_s: float, duration_s: float | None
) -> tuple[int, int]:
    if not 0 <= start_s * 1e6 <= length_us - 1:
        raise OddspikeError(
            f"{path} lasts {length_us / 1e6:g} s, so the animation cannot start at {start_s:g} s."
        )
    duration_s = math.inf if duration_s is None else duration_s
    if not duration_s >= 1e-6:
        raise OddspikeError(f"the duration must be at least 1 µs, not {duration_s:g} s.")
    start_us = round(start_s * 1e6)
    return start_us, round(min(start_us + duration_s * 1e6, length_us))
