"""A dataset folder: train/, val/ and test/, and labels.csv. An ANTShapes export is one too."""

import difflib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from oddspike.data.datasets.antshapes import ANOMALIES_FILE, export_intervals, export_splits
from oddspike.data.datasets.labels import Label, read_labels
from oddspike.data.reading import EventFile, as_sensor_size, note_inferred_size
from oddspike.errors import OddspikeError, unknown_choice
from oddspike.files import read_stamped
from oddspike.lazy import LazySequence
from oddspike.recording import SPLITS, Interval, Recording, SensorSize, Truth

MANIFEST_FILE, LABELS_FILE = "dataset.json", "labels.csv"
_NOT_A_RECORDING = re.compile(
    r"(\.|~\$|__macosx$|@eadir$|readme\b|licen[cs]e\b|notes?\.txt$|labels\.csv$|icon\r$).*"
    r"|.*(~|:zone\.identifier|\.(db|ini|lnk|bias|tmp_index|json|xml|ya?ml|toml|md|log|pdf"
    r"|xlsx?|ods|docx?|png|jpe?g|gif|mp4|avi|mov))",
    re.IGNORECASE | re.DOTALL,
)
_LIKE_LABELS = re.compile(r"labels?.*\.(csv|tsv|txt|xlsx?|ods|numbers)", re.IGNORECASE)


class DatasetFolder:
    """Simulated or recorded data. Recordings are read when they are asked for.

    ``sensor_size`` is used for files that state none. With ``resize_to``, every recording is
    rescaled to that size.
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
        sensor_size = sensor_size or expected_size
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
        return self._resize_to or _first_stated_size(first_split) or self._size_for_unsized

    def files(self, split: str) -> list[Path]:
        """A split's recordings, in order of name. A split that is missing has none."""
        if split not in SPLITS:
            raise unknown_choice("split", split, SPLITS)
        return list(self._files[split])

    def open(self, path: Path, sensor_size: Sequence[int] | None = None) -> EventFile:
        """Open one of the folder's files with the folder's time unit and camera."""
        return EventFile(path, sensor_size, time_unit=self.time_unit, camera=self.camera)

    def recordings(self, split: str) -> LazySequence[Recording]:
        """Those of val/ and test/ have the intervals of labels.csv as their truth."""
        files = self.files(split)
        for path in files[:1]:
            self._labels_of(split, path)  # a faulty labels.csv is refused before any work is done
        return LazySequence(len(files), lambda i: self.read(split, files[i]))

    def intervals(self, split: str, path: Path) -> tuple[Interval, ...]:
        """The anomalous stretches of one of ``files(split)``, not yet clipped to its length."""
        labels = self._labels_of(split, path)
        if labels is None:
            return () if split == "train" else (EventFile(path).truth or Truth()).intervals
        return tuple(label.interval for label in labels if label.interval is not None)

    def _labels_of(self, split: str, path: Path) -> list[Label] | None:
        """None where the folder does not say, so that the file's own truth stands."""
        if split != "train" and self._is_export:
            first = next(EventFile(path).columns(), {"t": [0]})
            marked = export_intervals(path, int(first["t"][0]))
            return [Label(path.name, interval, None) for interval in marked]
        return None if split == "train" or self._labels is None else self._labels.get(path, [])

    def _find(self, split: str) -> list[Path]:
        folder = self._entries.get(split)
        return recordings_in(folder) if folder and folder.is_dir() else []

    @cached_property
    def _size_for_unsized(self) -> SensorSize:
        camera = ((self.manifest or {}).get("scenario") or {}).get("camera", {})
        if "width" in camera and "height" in camera:
            return as_sensor_size((camera["width"], camera["height"]), self.path)
        paths = [path for files in self._files.values() for path in files]
        if size := self._given or _first_stated_size(paths):
            return size
        widths, heights, _ = zip(*(EventFile(path).sensor_size for path in paths), strict=True)
        note_inferred_size(self.path, size := (max(widths), max(heights), 2))
        return size

    def read(self, split: str, path: Path) -> Recording:
        """One of ``files(split)``."""
        file = self.open(path)
        recording = (file if file.stated_size else self.open(path, self._size_for_unsized)).read()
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
        for label in read_labels(self._entries[LABELS_FILE]):
            matches = exact.get(label.file) or _loosely(label.file, loose)
            if len(matches) == 1:
                labels[matches[0]].append(label)
            elif matches or label.interval is not None:
                raise self._unmatched(label, matches, list(exact))
        return labels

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
    return path.is_dir() and not _entries(path).keys().isdisjoint(SPLITS)


def intervals_of(
    path: Path | str, *, time_unit: str | None = None, camera: int | None = None
) -> tuple[Interval, ...]:
    """A recording's anomalous stretches: by the dataset folder that it lies in, else its own."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (resolve() would follow links)
    if path.with_name(ANOMALIES_FILE).exists():
        return DatasetFolder(path.parents[1]).intervals("test", path)
    for folder in path.parents:
        if folder.name.lower() in ("val", "test") and LABELS_FILE in _entries(folder.parent):
            return DatasetFolder(folder.parent, time_unit=time_unit, camera=camera).intervals(
                folder.name.lower(), path
            )
    return (EventFile(path).truth or Truth()).intervals


def recordings_in(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """Follows links, as people link their recordings in, but not around a loop."""
    if folder.resolve() in above:
        return []
    found = []
    for item in sorted(folder.iterdir()):
        if not _NOT_A_RECORDING.fullmatch(item.name):
            found += recordings_in(item, (*above, folder.resolve())) if item.is_dir() else [item]
    return found


def _entries(folder: Path) -> dict[str, Path]:
    return {item.name.lower(): item for item in sorted(folder.iterdir())}


def _first_stated_size(paths: list[Path]) -> SensorSize | None:
    return next(filter(None, (EventFile(path).stated_size for path in paths)), None)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")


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
                "Count seconds from the recording's start."
            )
    return tuple(intervals)
