"""HDF5 in the layouts of DSEC, Prophesee, v2e and MVSEC, and any other with t, x, y and p."""

import io
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from oddspike.data.formats.containers.arrays import METADATA, table_cameras
from oddspike.data.formats.source import EventSource, FormatError, Header
from oddspike.recording import EVENT_DTYPE, Recording

_MAGIC = b"\x89HDF\r\n\x1a\n"
_ECF_FILTER = 0x8ECF
_CACHE_BYTES = 1 << 25
_CHUNK_EVENTS = 1 << 14
_SIGNS_OF_MICROSECONDS = re.compile(r"CD/events|(.*/)?(t_offset|ms_to_idx|ms_map_idx)")
"""Datasets in the layouts of Prophesee, DSEC and M3ED, which all prescribe µs."""


def recognise(path: Path, head: bytes) -> bool:
    return _MAGIC in (head[:8], head[512:520])  # MATLAB puts 512 bytes of its own first


@contextmanager
def _contents(path: Path) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The datasets that are stored within the file, and its ``METADATA`` attributes."""
    import h5py
    import hdf5plugin  # noqa: F401 (registers Blosc, Zstandard and other filters)

    with h5py.File(path, "r", rdcc_nbytes=_CACHE_BYTES, locking=False) as file:
        datasets, attributes = {}, {}

        def visit(name: str, item: Any) -> None:
            is_array = isinstance(item, h5py.Dataset) and item.shape is not None
            if is_array and not (item.external or item.is_virtual):
                datasets[name] = item
            for key in filter(METADATA.fullmatch, map(str, item.attrs)):
                attributes[f"{name}/{key}".lstrip("/")] = np.asarray(item.attrs[key])

        visit("", file)
        file.visititems(visit)
        yield datasets, attributes


class _Stored:
    """A dataset that is checked when it is first read, since most of a file's are never read."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._checked = dataset, False
        self.shape, self.dtype = dataset.shape, dataset.dtype

    def __getitem__(self, key: Any) -> np.ndarray:
        if not self._checked:
            self._check()
        return self._dataset[key]

    def _check(self) -> None:
        from h5py import h5z

        dataset, self._checked = self._dataset, True
        plan = dataset.id.get_create_plist()
        filters = [plan.get_filter(i)[0] for i in range(plan.get_nfilters())]
        if _ECF_FILTER in filters and not h5z.filter_avail(_ECF_FILTER):
            raise FormatError(
                "it is compressed with Prophesee's ECF codec. Set HDF5_PLUGIN_PATH to the folder "
                "of that plug-in, which comes with Metavision, or use the .raw file"
            )
        if dataset.chunks:
            n_stored = dataset.id.get_num_chunks() * math.prod(dataset.chunks)
        else:
            n_stored = dataset.id.get_storage_size() // self.dtype.itemsize
        if n_stored < math.prod(self.shape):
            raise ValueError(f"{dataset.name} claims {self.shape[0]:,} rows that it does not hold")


def open_cameras(path: Path) -> list[EventSource]:
    with _contents(path) as (datasets, metadata):
        small = (name for name, item in datasets.items() if math.prod(item.shape) <= 3)
        metadata |= {
            name: np.asarray(datasets[name][()]) for name in filter(METADATA.fullmatch, small)
        }
        ours = "width" in metadata and getattr(datasets.get("events/t"), "chunks", None) == (
            _CHUNK_EVENTS,
        )
        in_us = ours or any(map(_SIGNS_OF_MICROSECONDS.fullmatch, datasets))

    @contextmanager
    def arrays() -> Iterator[dict[str, _Stored]]:
        with _contents(path) as (datasets, _):
            yield {name: _Stored(item) for name, item in datasets.items()}

    return table_cameras("hdf5", arrays, metadata, in_us)


class _Output(io.FileIO):
    """A file that keeps its write errors for later, as HDF5 crashes when it closes after one."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0


def write(path: Path, pieces: Iterable[Recording], header: Header) -> None:
    """DSEC's layout, uncompressed so that any HDF5 reader opens it."""
    import h5py

    with _Output(path, "w+") as output, h5py.File(output, "w") as file:
        file.attrs.update(header.stated())
        columns = {
            name: file.create_dataset(
                f"events/{name}", (0,), EVENT_DTYPE[name], maxshape=(None,), chunks=(_CHUNK_EVENTS,)
            )
            for name in "txyp"
        }
        for piece in pieces:
            for name, column in columns.items():
                if output.error:
                    raise output.error
                start = len(column)
                column.resize((start + len(piece.events),))
                column[start:] = np.ascontiguousarray(piece.events[name])
    if output.error:
        raise output.error
