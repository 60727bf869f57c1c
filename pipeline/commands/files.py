"""Describing and converting recordings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from oddspike.data.formats import writer_for
from oddspike.data.reading import EventFile, note_inferred_size
from oddspike.data.writing import write
from oddspike.errors import OddspikeError, notify
from oddspike.files import refuse_existing
from oddspike.recording import Recording, Truth, make_events


def info(
    file: Path | str,
    sensor_size: Sequence[int] | None = None,
    *,
    time_unit: str | None = None,
    camera: int | None = None,
) -> dict[str, Any]:
    """Describe a recording of any length, in one pass. Times are on the file's own clock."""
    events = EventFile(file, sensor_size, time_unit=time_unit, camera=camera)
    counts = events.retrying_unordered(_count)
    width, height, _ = events.sensor_size
    first_us, last_us = counts["first_t_us"], counts["last_t_us"]
    start_us = (first_us or 0) if events.stated_start_us is None else events.stated_start_us
    end_us = max(events.stated_end_us or start_us, start_us if last_us is None else last_us + 1)
    return {
        "format": events.format,
        "width": width,
        "height": height,
        "size_inferred": events.size_inferred,
        "time_unit": events.time_unit,
        "time_unit_inferred": events.time_unit_inferred,
        "cameras": events.n_cameras,
        "camera": events.camera,
        **counts,
        "duration_s": (end_us - start_us) / 1e6,
    }


def _count(blocks: Iterator[dict[str, np.ndarray]]) -> dict[str, Any]:
    counts: dict[str, Any] = {"events": 0, "on_events": 0, "first_t_us": None, "last_t_us": None}
    for block in blocks:
        if not counts["events"]:
            counts["first_t_us"] = int(block["t"][0])
        counts["last_t_us"] = int(block["t"][-1])
        counts["events"] += len(block["t"])
        counts["on_events"] += int(np.count_nonzero(block["p"]))
    return counts


def convert(
    source: Path | str,
    out: Path | str,
    sensor_size: Sequence[int] | None = None,
    force: bool = False,
    *,
    time_unit: str | None = None,
    camera: int | None = None,
) -> dict[str, Any]:
    """Rewrite a recording's events in the format that the extension of ``out`` names."""
    out = Path(out)
    writer_for(out)
    refuse_existing(out, force)
    file = EventFile(source, sensor_size, time_unit=time_unit, camera=camera)
    if out.exists() and out.samefile(file.path):
        raise OddspikeError(f"{out} is the recording to convert. Choose another name.")
    size = file.sensor_size
    if file.size_inferred:
        note_inferred_size(source, size)
    if file.truth is not None and out.suffix.lower() != ".npz":
        notify(f"{out} gets the events of {source}, but not its truth, which only npz holds.")

    def save(blocks: Iterator[dict[str, np.ndarray]]) -> int:
        span = {"start_us": file.stated_start_us, "end_us": file.stated_end_us}
        return write(out, _pieces(file, blocks), size, **span, force=force)

    n_events = file.retrying_unordered(save)
    return {"out": str(out), "width": size[0], "height": size[1], "events": n_events}


def _pieces(file: EventFile, blocks: Iterator[dict[str, np.ndarray]]) -> Iterator[Recording]:
    """First the intervals and extras, then the events with their own truth."""
    from oddspike.progress import progress

    opening = Recording(make_events([], [], [], []), file.sensor_size, truth=file.truth)
    yield opening
    with progress(None, "converting", unit="event") as bar:
        for block in blocks:
            events = make_events(*(block[name] for name in "xytp"))
            per_event: dict[str, Any] = {n: block[n] for n in block.keys() - set("xytp")}
            yield replace(opening, events=events, truth=Truth(**per_event) if per_event else None)
            bar.update(len(events))
