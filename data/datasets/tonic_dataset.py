"""A dataset folder as a tonic dataset."""

import hashlib
from bisect import bisect_left
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import tonic

from oddspike import __version__
from oddspike.data.datasets.folder import DatasetFolder
from oddspike.errors import OddspikeError
from oddspike.recording import EVENT_DTYPE, Recording


class EventDataset(tonic.Dataset):
    """Items are events and a target: 1 if an anomaly overlaps the item, and else 0.

    An item is a recording, or with ``slice_us`` a stretch of that length, each with its own target.
    Times count from the item's start, because tonic's transforms lose precision on Unix times.

    Args:
        folder: A dataset folder.
        split: "train", "val" or "test".
        transform: Applied to an item's events, an array of ``EVENT_DTYPE``.
        target_transform: Applied to its target.
        transforms: Applied to both together, afterwards.
        sensor_size: The width and height in pixels, for files that state none.
        slice_us: The length of an item. By default an item is a whole recording.
        time_unit: "s", "ms", "us" or "ns", for tables that state none.
        camera: Which camera to read from each file, counted from 0.
    """

    dtype = EVENT_DTYPE
    ordering = EVENT_DTYPE.names
    classes = ("normal", "anomalous")

    def __init__(
        self,
        folder: Path | str | DatasetFolder,
        split: str = "train",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        transforms: Callable | None = None,
        sensor_size: Sequence[int] | None = None,
        slice_us: int | None = None,
        *,
        time_unit: str | None = None,
        camera: int | None = None,
    ) -> None:
        if slice_us is not None and slice_us < 1:
            raise OddspikeError(f"slice_us must be at least 1, not {slice_us}.")
        self.folder = (
            folder
            if isinstance(folder, DatasetFolder)
            else DatasetFolder(folder, sensor_size, time_unit=time_unit, camera=camera)
        )
        super().__init__(str(self.folder.path), transform, target_transform, transforms)
        self.location_on_system = str(self.folder.path)
        self.split, self.slice_us = split, slice_us
        self.sensor_size, self.data = self.folder.sensor_size, self.folder.files(split)
        if not self.data:
            raise OddspikeError(f"{self.folder.path} has no recordings in {split}/.")
        self._last: tuple[int, Recording] | None = None
        self._items = [(i, 0) for i in range(len(self.data))]
        if slice_us is not None:
            spans_us = [recording.duration_us for recording in self.folder.recordings(split)]
            self._items = [
                (i, t) for i, end in enumerate(spans_us) for t in range(0, end, slice_us)
            ]
        intervals = [self.folder.intervals(split, path) for path in self.data]
        length_us = slice_us or np.inf
        self.targets = [
            int(any(a.start_us < t_us + length_us and a.end_us > t_us for a in intervals[i]))
            for i, t_us in self._items
        ]

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        recording, target = self.recording(index), self.targets[index]
        events, start_us = recording.events, recording.start_us + self._items[index][1]
        if self.slice_us is not None:
            first, stop = (bisect_left(events["t"], start_us + t_us) for t_us in (0, self.slice_us))
            events = events[first:stop]
        item = events.copy()  # tonic's transforms may change it in place
        item["t"] -= start_us
        if self.transform is not None:
            item = self.transform(item)
        if self.target_transform is not None:
            target = self.target_transform(target)
        return (item, target) if self.transforms is None else self.transforms(item, target)

    def recording(self, index: int) -> Recording:
        """The whole recording that an item comes from, with its truth and on its own clock."""
        number = self._items[index][0]
        if self._last is None or self._last[0] != number:
            self._last = number, self.folder.read(self.split, self.data[number])
        return self._last[1]

    def cached(self, folder: Path | str, **options: Any) -> tonic.DiskCachedDataset:
        """tonic's disk cache, in a sub-folder named after the files, the labels and the settings.

        A change to any of them therefore starts a new cache, and never serves an old one.
        """
        files = [(p.resolve(), p.stat().st_size, p.stat().st_mtime_ns) for p in self.data]
        settings = self.sensor_size, self.slice_us, self.folder.time_unit, self.folder.camera
        plain = repr((__version__, files, self._items, self.targets, settings))
        steps = cloudpickle.dumps((self.transform, self.target_transform, self.transforms))
        name = hashlib.sha256(plain.encode() + steps).hexdigest()[:24]
        return tonic.DiskCachedDataset(self, str(Path(folder) / name), **options)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}

    def __repr__(self) -> str:
        return f"EventDataset({self.location_on_system!r}, {self.split!r}, {len(self)} items)"
