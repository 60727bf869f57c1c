"""Events, recordings and their truth."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from oddspike.errors import OddspikeError

EVENT_DTYPE = np.dtype([("x", np.int16), ("y", np.int16), ("t", np.int64), ("p", np.int8)])
"""tonic's layout: origin top-left, ``t`` in µs, ``p`` 1 for brighter and 0 for darker."""

WINDOW_US = 50_000
"""Every detector gives one score for each window of this length."""

NOISE_ID = -1
"""The object id of an event that the sensor made by itself."""

MAX_SIDE_PX = 4096
SPLITS = ("train", "val", "test")

SensorSize = tuple[int, int, int]
"""Width, height and 2 polarities, as in tonic."""


def make_events(x: ArrayLike, y: ArrayLike, t_us: ArrayLike, p: ArrayLike) -> np.ndarray:
    """Pack columns that are known to be valid into an event array."""
    events = np.empty(np.size(t_us), EVENT_DTYPE)
    events["x"], events["y"], events["t"], events["p"] = x, y, t_us, p
    return events


def as_events(events: np.ndarray) -> np.ndarray:
    """Accept the field types and order of any camera's driver."""
    if getattr(events, "dtype", None) == EVENT_DTYPE:
        return events
    if not set("xytp") <= set(getattr(getattr(events, "dtype", None), "names", None) or ()):
        raise OddspikeError("events must be a structured array with the fields x, y, t and p.")
    if events["t"].dtype.kind == "f" and (events["t"] % 1 != 0).any():
        raise OddspikeError("event times must be whole microseconds.")
    x, y = (np.clip(events[axis].astype(np.int64), -1, 2**15 - 1) for axis in "xy")
    return make_events(x, y, events["t"], np.clip(events["p"].astype(np.int64), 0, 2))


def too_many_outside(n_outside: int, n_events: int) -> bool:
    """Whether the events outside a sensor are too many for noise, and so show another sensor."""
    return n_outside > max(0.05 * n_events, 100)


def require_same_sensor(source: object, size: SensorSize, model_size: SensorSize) -> None:
    """Refuse ``source``, whose sensor has ``size``, for a model of another width or height."""
    if tuple(size[:2]) != tuple(model_size[:2]):
        raise OddspikeError(
            f"{source} is {size[0]}×{size[1]}, but the model's sensor is "
            f"{model_size[0]}×{model_size[1]}. Keep to one sensor, or add --resize."
        )


@dataclass(frozen=True)
class Interval:
    """An anomalous stretch, counted from the recording's start; the end is exclusive."""

    start_us: int
    end_us: int
    kind: str


@dataclass(frozen=True, eq=False)
class Truth:
    """What is known to have happened in a recording."""

    intervals: tuple[Interval, ...] = ()
    object_ids: np.ndarray | None = None
    """For each event, the id of the object that caused it, 0 for the backdrop, or NOISE_ID."""
    anomalous: np.ndarray | None = None
    """For each event, whether an agent caused it while behaving anomalously."""
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Masks, frames, boxes, tracks, depth and classes, where the simulator was asked for them."""

    def __repr__(self) -> str:
        held = [name for name in ("object_ids", "anomalous") if getattr(self, name) is not None]
        return f"Truth({', '.join([*map(repr, self.intervals), *held, *self.extras])})"


@dataclass(frozen=True, eq=False)
class Recording:
    """Events in time order, all inside the sensor, on their file's own clock."""

    events: np.ndarray
    sensor_size: SensorSize
    stated_start_us: int | None = None
    stated_end_us: int | None = None
    truth: Truth | None = None
    name: str = ""

    @property
    def start_us(self) -> int:
        """The stated start, or else the time of the first event."""
        if self.stated_start_us is not None:
            return self.stated_start_us
        return int(self.events["t"][0]) if len(self.events) else 0

    @property
    def end_us(self) -> int:
        """The stated end, or else just after the last event. It is exclusive."""
        if self.stated_end_us is not None:
            return self.stated_end_us
        return int(self.events["t"][-1]) + 1 if len(self.events) else self.start_us

    @property
    def duration_us(self) -> int:
        return self.end_us - self.start_us

    @property
    def n_windows(self) -> int:
        """The number of windows, of which the last may be partial."""
        return -(-self.duration_us // WINDOW_US)

    def __repr__(self) -> str:
        width, height, _ = self.sensor_size
        return (
            f"Recording({self.name!r}, {width}×{height}, {len(self.events):,} events, "
            f"{self.duration_us / 1e6:.2f} s)"
        )
