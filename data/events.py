"""Accepting event arrays from tonic and other libraries."""

from collections.abc import Sequence

import numpy as np

from oddspike.errors import OddspikeError
from oddspike.stream import _as_events as as_events

__all__ = ["as_events", "require_inside"]


def require_inside(event: np.void, sensor_size: Sequence[int]) -> None:
    x, y, _, p = event.tolist()
    if not (0 <= x < sensor_size[0] and 0 <= y < sensor_size[1] and 0 <= p <= 1):
        raise OddspikeError(
            f"an event has x={x}, y={y}, p={p}, but the sensor is "
            f"{sensor_size[0]}×{sensor_size[1]}, with polarity 0 or 1."
        )
