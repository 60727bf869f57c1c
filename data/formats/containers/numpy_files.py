"""npy and npz, streamed. An npz file of our own also holds its truth."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from oddspike.data.formats.containers.arrays import METADATA, table_cameras
from oddspike.data.formats.source import (
    PER_EVENT_TRUTH,
    EventSource,
    FormatError,
    NoEventsError,
)
from oddspike.recording import EVENT_DTYPE, Interval, Truth

EXTRAS = "extras/"
_MAX_DEFLATE_RATIO = 1032


class _Npy:
    """A stored array that is read a slice at a time. Nothing is unpickled."""

    def __init__(self, reopen: Callable[[], IO[bytes]], n_bytes: int) -> None:
        self._reopen, self._cursors = reopen, {0: reopen()}
        file = self._cursors[0]
        old = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        self.shape, self._fortran, self.dtype = read_header(file)
        self._start = file.tell()
        self._n_stored = (n_bytes - self._start) // max(self.dtype.itemsize, 1)
        self.cut = self._n_stored < math.prod(self.shape)
        if min(self.shape, default=0) < 0 or (self.cut and (self._fortran or not self.shape)):
            raise ValueError(f"an array of shape {self.shape} does not fit in it")
        if self.cut:
            self.shape = (self._n_stored // math.prod(self.shape[1:]), *self.shape[1:])

    def whole(self) -> np.ndarray:
        flat = self._read(0, 0, math.prod(self.shape))
        return flat.reshape(self.shape, order="F" if self._fortran else "C").copy()

    def __getitem__(self, key: Any) -> np.ndarray:
        """``[span]``, or ``[:, span]`` of a matrix."""
        axis, span = (1, key[1]) if isinstance(key, tuple) else (0, key)
        start, stop, _ = span.indices(self.shape[axis])
        across = math.prod(self.shape) // self.shape[axis]
        if across == 1 or axis == self._fortran:
            block = self._read(0, start * across, (stop - start) * across).reshape(-1, across)
        else:
            starts = [line * self.shape[axis] + start for line in range(across)]
            block = np.stack([self._read(i, at, stop - start) for i, at in enumerate(starts)]).T
        return block.T if axis else block

    def _read(self, cursor: int, first: int, count: int) -> np.ndarray:
        """Each line of a matrix has its own cursor, as a compressed file cannot seek back."""
        if self.dtype.hasobject:
            raise FormatError("it holds pickled objects, which are unsafe to load. Save numbers")
        if cursor not in self._cursors:
            self._cursors[cursor] = self._reopen()
        file, offset = self._cursors[cursor], self._start + first * self.dtype.itemsize
        if file.tell() != offset:
            file.seek(offset)
        return np.frombuffer(file.read(count * self.dtype.itemsize), self.dtype, count)


def recognise(path: Path, head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", npy.MAGIC_PREFIX))


@contextmanager
def _arrays(path: Path) -> Iterator[dict[str, _Npy]]:
    with ExitStack() as stack:

        def array(opener: Callable[[], Any], n_bytes: int) -> _Npy:
            return _Npy(lambda: stack.enter_context(opener()), n_bytes)

        size = path.stat().st_size
        if _is_npy(path):
            yield {"events": array(partial(path.open, "rb"), size)}
            return
        archive = stack.enter_context(zipfile.ZipFile(path))
        members = [item for item in archive.infolist() if item.filename.endswith(".npy")]
        if sum(item.file_size for item in members) > size * _MAX_DEFLATE_RATIO:
            raise ValueError("it claims more data than it can hold")
        yield {m.filename[:-4]: array(partial(archive.open, m), m.file_size) for m in members}


def _is_npy(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX


def open_cameras(path: Path) -> list[EventSource]:
    with _arrays(path) as arrays:
        if not arrays:
            raise NoEventsError("it is a zip archive with no numpy arrays. Unpack it")
        metadata = {
            name: array.whole()
            for name, array in arrays.items()
            if METADATA.fullmatch(name)
            and math.prod(array.shape) <= 3
            and not array.dtype.hasobject
        }
        # oddspike's writer is known by its sorted members and its types.
        types = {name: array.dtype for name, array in arrays.items()}
        ours = [*types] == sorted(types) and "width" in types
        ours = ours and all(types.get(name) == EVENT_DTYPE[name] for name in "xytp")

    @contextmanager
    def without_extras() -> Iterator[dict[str, _Npy]]:
        with _arrays(path) as arrays:
            yield {name: array for name, array in arrays.items() if not name.startswith(EXTRAS)}

    sources = table_cameras("npy" if _is_npy(path) else "npz", without_extras, metadata, ours)
    return [replace(source, truth=partial(_truth, path)) for source in sources]


def _truth(path: Path) -> Truth | None:
    with _arrays(path) as arrays:
        if "intervals_us" not in arrays:
            return None
        spans, kinds = (arrays[name].whole().tolist() for name in ("intervals_us", "kinds"))
        intervals = tuple(Interval(a, b, kind) for (a, b), kind in zip(spans, kinds, strict=True))
        extras = {n[len(EXTRAS) :]: a.whole() for n, a in arrays.items() if n.startswith(EXTRAS)}
        empty = {n: a.whole() for n, a in arrays.items() if n in PER_EVENT_TRUTH and not a.shape[0]}
        return Truth(intervals, extras=extras, **empty)
