"""Checking a sensor's size, and telling it from the events of a file that states none."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oddspike.errors import OddspikeError, notify
from oddspike.recording import MAX_SIDE_PX, SensorSize

_KNOWN = (
    *((128, 128), (240, 180), (304, 240), (320, 240), (320, 320), (346, 260), (480, 360)),
    *((640, 480), (640, 512), (960, 720), (1280, 720), (1280, 800), (1280, 960)),
)
_NEAR = 0.97
_MIN_EVENTS, _MIN_EDGE_SHARE = 200, 0.2


def as_sensor_size(size: Sequence[int], source: object) -> SensorSize:
    """Check a width and height in pixels, and add the two polarities. Errors name ``source``."""
    if len(size) not in (2, 3) or not all(0 < side <= MAX_SIDE_PX for side in size[:2]):
        raise OddspikeError(
            f"{source}: a sensor of {'×'.join(map(str, size[:2]))} is not possible. "
            f"The width and height must each be from 1 to {MAX_SIDE_PX}."
        )
    return int(size[0]), int(size[1]), 2


def size_shown(x: np.ndarray, y: np.ndarray, expected: SensorSize, cropped: bool) -> SensorSize:
    """The expected size, unless the events fill another sensor to its edges.

    Args:
        x: The columns of a file's first events.
        y: Their rows.
        expected: The size of the model, or of the dataset's other files.
        cropped: Whether files of this format are often cropped, so that only the size of a known
            camera counts.
    """
    valid = (x >= 0) & (x < MAX_SIDE_PX) & (y >= 0) & (y < MAX_SIDE_PX)
    if valid.sum() < _MIN_EVENTS:
        return expected
    counts = [np.bincount(axis[valid].astype(np.intp)) for axis in (x, y)]
    width, height = map(len, counts)
    for size in (expected, *_KNOWN):
        if _NEAR * size[0] <= width <= size[0] and _NEAR * size[1] <= height <= size[1]:
            return size[0], size[1], 2
    edges_are_sharp = all(min(n[0], n[-1]) > max(_MIN_EDGE_SHARE * n.mean(), 1) for n in counts)
    return (
        (width, height, 2)
        if edges_are_sharp and not cropped and min(width, height) >= 16
        else expected
    )


def note_inferred_size(source: Path | str, size: SensorSize) -> None:
    """Tell the user that the size of a file or a dataset comes from its events."""
    notify(
        f"{source} states no sensor size; {size[0]}×{size[1]} was inferred from its events. "
        "If that is wrong, give --sensor-size."
    )
