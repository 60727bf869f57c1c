"""Any tonic dataset as a dataset folder, with some of its labels taken as normal."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oddspike.data.datasets.folder import LABELS_FILE, MANIFEST_FILE, DatasetFolder
from oddspike.data.datasets.labels import write_labels
from oddspike.data.writing import write
from oddspike.errors import OddspikeError, notify
from oddspike.files import atomic, refuse_existing, stamp, write_json
from oddspike.progress import progress
from oddspike.recording import Interval, Recording, as_events

_TEST_ONE_IN = 5


def one_class_folder(
    out: Path | str,
    train: Any,
    test: Any = None,
    *,
    normal: Collection[Any] | None = None,
    sensor_size: Sequence[int] | None = None,
    force: bool = False,
) -> DatasetFolder:
    """Write a dataset folder, which every command takes, from datasets of ``(events, label)``.

    Args:
        out: The folder to write.
        train: Its normal items go to train/.
        test: Its items go to test/, each anomalous throughout unless its label is normal. By
            default, the anomalous items of ``train`` and every fifth normal one.
        normal: The labels that are normal, by value or class name. By default all.
        sensor_size: The width and height in pixels. By default ``train.sensor_size``.
        force: Whether to replace a folder that oddspike made.
    """
    out = Path(out)
    refuse_existing(out, force)
    if out.is_dir() and any(out.iterdir()) and not (out / MANIFEST_FILE).is_file():
        raise OddspikeError(f"{out} holds files that oddspike did not make. Choose another folder.")
    size = sensor_size or getattr(train, "sensor_size", None)
    if size is None:
        raise OddspikeError(f"{train!r} states no sensor size. Give sensor_size=(width, height).")
    wanted = None if normal is None else {str(label) for label in normal}
    labels, n_outside = [], 0
    with atomic(out, force) as draft:
        for split, index, item, kind in _assigned(train, test, wanted):
            events = as_events(_events_of(item))
            x, y = events["x"], events["y"]
            kept = events[(x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1])]
            n_outside += len(events) - len(kept)
            recording = Recording(kept[np.argsort(kept["t"], kind="stable")], (*size[:2], 2))  # type: ignore[arg-type]
            write(draft / (name := f"{split}/{index:06}.npz"), recording)
            if kind is not None and recording.duration_us:
                labels.append((name, Interval(0, recording.duration_us, kind)))
        write_labels(draft / LABELS_FILE, labels)
        made_from = {"source": type(train).__name__, "normal": wanted and sorted(wanted)}
        write_json(draft / MANIFEST_FILE, stamp("dataset") | made_from)
    if n_outside:
        notify(f"{train!r}: dropped {n_outside:,} event(s) that lie outside the sensor.")
    return DatasetFolder(out)


def _events_of(item: Any) -> Any:
    """Datasets that also have frames or IMU samples give a dictionary, or events first of all."""
    if isinstance(item, dict):
        return _events_of(item.get("events", item.get("events_left")))
    return _events_of(item[0]) if isinstance(item, tuple | list) else item


def _assigned(
    train: Any, test: Any, wanted: set[str] | None
) -> Iterator[tuple[str, int, Any, str | None]]:
    """Each item's split, number and data, and its kind if it is anomalous."""
    n_normal, seen = 0, set[str]()
    for index, item, kind in _items(train, wanted, seen):
        n_normal += kind is None
        if kind is None and (test is not None or wanted is None or n_normal % _TEST_ONE_IN):
            yield "train", index, item, None
        elif test is None:
            yield "test", index, item, kind
    if missing := sorted((wanted or set()) - seen):
        raise OddspikeError(f"no item of {train!r} has the label {missing[0]!r}. Correct normal=.")
    if test is not None:
        yield from (("test", *entry) for entry in _items(test, wanted, seen))


def _items(
    dataset: Any, wanted: set[str] | None, seen: set[str]
) -> Iterator[tuple[int, Any, str | None]]:
    """A label is normal by its value, or by its name among the dataset's classes."""
    classes = list(getattr(dataset, "classes", None) or ())
    for index in progress(range(len(dataset)), "copying", unit="item"):
        item, label = dataset[index]
        label = label.item() if hasattr(label, "item") and np.size(label) == 1 else label
        name = str(
            classes[label] if isinstance(label, int) and 0 <= label < len(classes) else label
        )
        seen.update((name, str(label)))
        yield index, item, None if wanted is None or {name, str(label)} & wanted else name
