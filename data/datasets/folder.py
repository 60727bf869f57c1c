"""A dataset folder: train/, val/ and test/, and labels.csv. An ANTShapes export is one too."""

import difflib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from oddspike.data.datasets.antshapes import ANOMALIES_FILE, export_intervals, export_splits
from oddspike.data.datasets.label_clock import from_start
from oddspike.data.datasets.labels import Label, read_labels
from oddspike.data.datasets.listing import recordings_in
from oddspike.data.reading import EventFile
from oddspike.data.sensor_sizes import as_sensor_size, note_inferred_size
from oddspike.errors import OddspikeError, unknown_choice
from oddspike.files import read_stamped
from oddspike.lazy import LazySequence
from oddspike.recording import SPLITS, Interval, Recording, SensorSize, Truth, make_events

MANIFEST_FILE, LABELS_FILE = "dataset.json", "labels.csv"
_SIZE_SAMPLE_FILES = 8
_LIKE_LABELS = re.compile(r"labels?.*\.(csv|tsv|txt|xlsx?|ods|numbers)", re.IGNORECASE)


class DatasetFolder:
    """Simulated or recorded data. Recordings are read when they are asked for.

    Args:
        path: The folder that holds train/, val/ or test/.
        sensor_size: The width and height in pixels, for files that state none.
        resize_to: A width and height to which every recording is rescaled.
        time_unit: "s", "ms", "us" or "ns", for tables that state none.
        camera: Which camera to read from each file, counted from 0. By default the first.
        expected_size: A model's size. Files whose size is neither stated nor given take it, unless
            their events fill another sensor.
    """

    def __init__(
        self,
        path: Path | str,
        sensor_size: Sequence[int] | None = None,
        resize_to: Sequence[int] | None = None,
        *,
        time_unit: str | None = None,
        camera: int | None = None,
        expected_size: Sequence[int] | None = None,
    ) -> None:
        self.path = Path(path)
        if not self.path.is_dir():
            cause = "is not a folder" if self.path.exists() else "does not exist"
            raise OddspikeError(f"{path} {cause}. Give a dataset folder, which holds train/.")
        self.time_unit, self.camera = time_unit, camera
        self._expected = None if expected_size is None else as_sensor_size(expected_size, path)
        self._spans_us: dict[Path, tuple[int, int]] = {}
        self._given = None if sensor_size is None else as_sensor_size(sensor_size, path)
        self._resize_to = None if resize_to is None else as_sensor_size(resize_to, path)
        self._entries = _entries(self.path)
        self._files = {split: self._find(split) for split in SPLITS}
        self._is_export = not any(self._files.values())
        if self._is_export:
            self._files = export_splits(self.path)
        if (self.manifest or {}).get("complete") is False:
            raise OddspikeError(
                f"{path} is unfinished: its simulation was interrupted. "
                "Run the same simulate command again."
            )
        if not any(self._files.values()):
            raise OddspikeError(
                f"{path} has no recordings in train/ or test/. Put recordings of normal activity "
                f"in {self.path / 'train'}."
            )

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        counts = ", ".join(f"{len(files)} {split}" for split, files in self._files.items())
        return f"DatasetFolder({str(self.path)!r}, {counts})"

    @cached_property
    def manifest(self) -> dict[str, Any] | None:
        """How the simulator made the dataset. A folder that was made by hand has none."""
        path = self.path / MANIFEST_FILE
        return read_stamped(path, "dataset") if path.exists() else None

    @cached_property
    def sensor_size(self) -> SensorSize:
        """As the first split's files state it, else as given, else one inferred for all files."""
        first_split = next(files for files in self._files.values() if files)
        size = self._resize_to or self._first_stated_size(first_split)
        return size or self._open_sized(first_split[0]).sensor_size

    def files(self, split: str) -> list[Path]:
        """A split's recordings, in order of name. A split that is missing has none."""
        if split not in SPLITS:
            raise unknown_choice("split", split, SPLITS)
        return list(self._files[split])

    def contents(self, splits: Iterable[str] = SPLITS) -> list[Path]:
        """The recordings of these splits, and then every file that their labels are read from."""
        files = [path for split in splits for path in self.files(split)]
        files += [marks for path in files if (marks := path.with_name(ANOMALIES_FILE)).exists()]
        return files + [path for name, path in self._entries.items() if name == LABELS_FILE]

    def open(
        self,
        path: Path,
        sensor_size: Sequence[int] | None = None,
        expected_size: Sequence[int] | None = None,
    ) -> EventFile:
        """One of the folder's files as an ``EventFile``, with the folder's time unit and camera."""
        options: dict[str, Any] = {"time_unit": self.time_unit, "camera": self.camera}
        return EventFile(path, sensor_size, expected_size=expected_size, **options)

    def recordings(self, split: str) -> LazySequence[Recording]:
        """A split's recordings. Those of val/ and test/ have labels.csv's intervals as truth."""
        files = self.files(split)
        if files and split != "train" and not self._is_export:
            _ = self._labels  # a faulty labels.csv is refused before any work is done
        return LazySequence(len(files), lambda i: self.read(split, files[i]))

    def intervals(self, split: str, path: Path) -> tuple[Interval, ...]:
        """The anomalous stretches of one of ``files(split)``, not yet clipped to its length."""
        labels = self._labels_of(split, path)
        if labels is None:
            return () if split == "train" else (self.open(path).truth or Truth()).intervals
        return tuple(label.interval for label in labels if label.interval is not None)

    def _labels_of(self, split: str, path: Path) -> list[Label] | None:
        """A file's labels, counted from its start, or None if the folder has no labels for it."""
        if split != "train" and self._is_export:
            first = next(self.open(path).columns(), {"t": [0]})
            marked = export_intervals(path, int(first["t"][0]))
            return [Label(path.name, interval, None) for interval in marked]
        if split == "train" or self._labels is None:
            return None
        return from_start(path, self._labels, self._span_us)

    def _span_us(self, path: Path) -> tuple[int, int]:
        """A recording's start and end on its own clock. They take one pass, unless stated."""
        if path not in self._spans_us:
            file = self._open_sized(path)
            stated = file.stated_start_us, file.stated_end_us
            ends_us = (
                []
                if None not in stated
                else file.retrying_unordered(
                    lambda blocks: [int(t_us) for block in blocks for t_us in block["t"][[0, -1]]]
                )
            )
            events = make_events(0, 0, ends_us, 0)
            outline = Recording(events, (1, 1, 2), *stated)
            self._spans_us[path] = outline.start_us, outline.end_us
        return self._spans_us[path]

    def _find(self, split: str) -> list[Path]:
        folder = self._entries.get(split)
        return recordings_in(folder) if folder and folder.is_dir() else []

    @cached_property
    def _size_for_unsized(self) -> tuple[SensorSize | None, SensorSize | None]:
        """The size of files that state none: one that is certain, or else one to expect."""
        camera = ((self.manifest or {}).get("scenario") or {}).get("camera", {})
        if "width" in camera and "height" in camera:
            return as_sensor_size((camera["width"], camera["height"]), self.path), None
        if self._given:
            return self._given, None
        paths = [path for files in self._files.values() for path in files]
        if expected := self._expected or self._first_stated_size(paths):
            unsized = (path for path in paths if self.open(path).stated_size is None)
            sample = islice(unsized, _SIZE_SAMPLE_FILES)
            shown = {self.open(path, None, expected).sensor_size for path in sample} - {expected}
            return None, shown.pop() if len(shown) == 1 else expected
        widths, heights, _ = zip(*(self.open(path).sensor_size for path in paths), strict=True)
        note_inferred_size(self.path, size := (max(widths), max(heights), 2))
        return size, None

    def _first_stated_size(self, paths: list[Path]) -> SensorSize | None:
        return next(filter(None, (self.open(path).stated_size for path in paths)), None)

    def _open_sized(self, path: Path) -> EventFile:
        file = self.open(path)
        return file if file.stated_size else self.open(path, *self._size_for_unsized)

    def read(self, split: str, path: Path) -> Recording:
        """One of ``files(split)``, whole, with its labels as its truth."""
        recording = self._open_sized(path).read()
        self._spans_us[path] = recording.start_us, recording.end_us
        truth = recording.truth
        if split != "train":
            truth = truth or Truth()
            if (labels := self._labels_of(split, path)) is not None:
                truth = replace(truth, intervals=_clipped(labels, recording))
        recording = replace(recording, truth=truth, name=self._name(split, path))
        if self._resize_to:
            from oddspike.data.encoding.filters import resized  # loads numba

            return resized(recording, self._resize_to)
        if recording.sensor_size != self.sensor_size:
            found, usual = (f"{w}×{h}" for w, h, _ in (recording.sensor_size, self.sensor_size))
            raise OddspikeError(
                f"{path} is {found}, but other recordings of the dataset are {usual}. "
                "Keep to one sensor, or add --resize."
            )
        return recording

    def _name(self, split: str, path: Path) -> str:
        return path.relative_to(self.path if self._is_export else self._entries[split]).as_posix()

    @cached_property
    def _labels(self) -> dict[Path, list[Label]] | None:
        if LABELS_FILE not in self._entries:
            self._refuse_stray_labels()
            return None
        # A row may give the split or not, and the extension or not. Exact names come first.
        exact, loose = defaultdict(list), defaultdict(list)
        for split in ("test", "val"):
            for path in self._files[split]:
                name = self._name(split, path)
                for key in (name, f"{split}/{name}"):
                    exact[key].append(path)
                keys = {name, f"{split}/{name}", path.name}
                for key in keys | {key.removesuffix(path.suffix) for key in keys}:
                    loose[_folded(key)].append(path)
        labels = defaultdict(list)
        from_classes = {"source", "normal"} <= set(self.manifest or {})  # by one_class_folder
        for label in read_labels(self._entries[LABELS_FILE], from_classes):
            if label.interval is None:
                continue
            matches = exact.get(label.file) or _loosely(label.file, loose)
            if len(matches) != 1:
                raise self._unmatched(label, matches, list(exact))
            labels[matches[0]].append(label)
        return dict(labels)

    def _refuse_stray_labels(self) -> None:
        """Labels under another name would go unread, and every anomaly count as normal."""
        places = [self.path, *(self._entries[s] for s in ("test", "val") if self._files[s])]
        recordings = {*self._files["test"], *self._files["val"]}
        for path in (path for place in places for path in sorted(place.iterdir())):
            if _LIKE_LABELS.fullmatch(path.name) and path not in recordings:
                raise OddspikeError(
                    f"{path} would not be read. Save the labels as CSV, in "
                    f"{self.path / LABELS_FILE}."
                )

    def _unmatched(self, label: Label, matches: list[Path], names: list[str]) -> OddspikeError:
        if matches:
            options = " or ".join(path.relative_to(self.path).as_posix() for path in matches[:2])
            return OddspikeError(f"{label.where}: {label.file!r} is ambiguous. Write {options}.")
        nearest = difflib.get_close_matches(label.file, names, n=1)
        fix = f"Did you mean {nearest[0]!r}?" if nearest else "Correct or remove the row."
        return OddspikeError(f"{label.where}: there is no {label.file!r} in test/ or val/. {fix}")


def has_splits(path: Path) -> bool:
    """Whether a folder holds train/, val/ or test/, in any case."""
    return path.is_dir() and not _entries(path).keys().isdisjoint(SPLITS)


def intervals_of(
    path: Path | str, *, time_unit: str | None = None, camera: int | None = None
) -> tuple[Interval, ...]:
    """A recording's anomalous stretches: by the dataset folder that it lies in, else its own.

    They count µs from its start. ``time_unit`` and ``camera`` are as in ``DatasetFolder``.
    """
    path = Path(os.path.abspath(path))  # noqa: PTH100 (resolve() would follow links)
    if path.with_name(ANOMALIES_FILE).exists():
        return DatasetFolder(path.parents[1]).intervals("test", path)
    for folder in path.parents:
        if folder.name.lower() in ("val", "test") and LABELS_FILE in _entries(folder.parent):
            return DatasetFolder(folder.parent, time_unit=time_unit, camera=camera).intervals(
                folder.name.lower(), path
            )
    return (EventFile(path).truth or Truth()).intervals


def _entries(folder: Path) -> dict[str, Path]:
    return {item.name.lower(): item for item in sorted(folder.iterdir())}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("\\", "/").removeprefix("./")


def _loosely(name: str, known: dict[str, list[Path]]) -> list[Path]:
    """Match in any case, and a longer path by its part from test/ or val/ on."""
    name = _folded(name)
    return known.get(name) or known.get(re.sub(r".*/(?=(test|val)/)", "", name), [])


def _clipped(labels: list[Label], recording: Recording) -> tuple[Interval, ...]:
    intervals = []
    for label in labels:
        if (interval := label.interval) is None:
            continue
        start_us, end_us = max(interval.start_us, 0), min(interval.end_us, recording.duration_us)
        if end_us > start_us:
            intervals.append(Interval(start_us, end_us, interval.kind))
        elif label.where is not None:
            raise OddspikeError(
                f"{label.where}: {interval.start_us / 1e6:g} to {interval.end_us / 1e6:g} s lies "
                f"outside {label.file}, which lasts {recording.duration_us / 1e6:g} s. "
                "Count seconds from the recording's start, or name another unit, as in start_ms."
            )
    return tuple(intervals)
