"""Whether labels count from a recording's start, or are on the camera's own clock."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from oddspike.data.datasets.labels import Label
from oddspike.errors import OddspikeError, notify
from oddspike.recording import WINDOW_US, Interval

_OUTSIDE, _OVERHANGING, _INSIDE = range(3)
_MAX_ROUNDING_US = 1_000_000
_FIX = "Name the columns camera_start_s and camera_end_s, or relative_start_s and relative_end_s"

Spans = Callable[[Path], tuple[int, int]]


def from_start(path: Path, labels: Mapping[Path, list[Label]], span_us: Spans) -> list[Label]:
    """A recording's labels, counted from its start.

    Args:
        path: The recording.
        labels: The labels of the dataset's recordings, as written.
        span_us: Gives a recording's start and end on its own clock.
    """
    if path not in labels or not _on_camera_clock(path, labels, span_us):
        return labels.get(path, [])
    zero_us = span_us(path)[0]
    return [
        replace(label, interval=Interval(old.start_us - zero_us, old.end_us - zero_us, old.kind))
        for label in labels[path]
        if (old := label.interval)
    ]


def _on_camera_clock(path: Path, labels: Mapping[Path, list[Label]], span_us: Spans) -> bool:
    """The header decides, or else the only clock that the times fit, or else the other files."""
    label = labels[path][0]
    if label.origin:
        return label.origin == "camera"
    relative, absolute = _fits(labels[path], *span_us(path))
    if _OUTSIDE in (relative, absolute):
        return absolute != _OUTSIDE
    fits = (_fits(labels[other], *span_us(other)) for other in labels)
    votes = {rel == _OUTSIDE for rel, cam in fits if (rel == _OUTSIDE) != (cam == _OUTSIDE)}
    if len(votes) == 1:
        return votes.pop()
    clock = f"the camera's clock, on which it starts at {span_us(path)[0] / 1e6:g} s"
    if absolute > relative:
        raise OddspikeError(
            f"{label.where}: the times overhang the end of {label.file}, but fit {clock}. {_FIX}."
        )
    if absolute == relative:
        notify(
            f"{label.where}: times were counted from the start of {label.file}, but would also "
            f"fit {clock}. {_FIX}."
        )
    return False


def _fits(labels: list[Label], start_us: int, end_us: int) -> tuple[int, int]:
    """How labels fit when counted from the start, and on the camera's clock, if those differ."""
    if abs(start_us) <= WINDOW_US:
        return _OUTSIDE, _OUTSIDE
    intervals = [label.interval for label in labels if label.interval]
    return _fit(intervals, 0, end_us - start_us), _fit(intervals, start_us, end_us)


def _fit(intervals: list[Interval], start_us: int, end_us: int) -> int:
    if any(each.end_us <= start_us or each.start_us >= end_us for each in intervals):
        return _OUTSIDE
    overhang_us = max(max(start_us - each.start_us, each.end_us - end_us) for each in intervals)
    rounding_us = min((end_us - start_us) // 20, _MAX_ROUNDING_US)
    return _INSIDE if overhang_us <= rounding_us else _OVERHANGING
