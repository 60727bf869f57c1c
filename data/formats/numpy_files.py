"""npy and npz, streamed. npz is also oddspike's own form, which keeps all of a clip's truth."""

import math
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from oddspike.data.formats.arrays import event_blocks
from oddspike.data.formats.source import (
    BLOCK_EVENTS,
    PER_EVENT_TRUTH,
    Columns,
    CutShortError,
    FormatError,
    Header,
    Source,
)
from oddspike.recording import EVENT_DTYPE, Interval, Truth

_EXTRAS = "extras/"
_SPOOL_BYTES = 1 << 25
_MAX_DEFLATE_RATIO = 1032
_MAX_ITEM_BYTES = 256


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


def open_source(path: Path) -> Source:
    with _arrays(path) as arrays:
        small = {n: a for n, a in arrays.items() if math.prod(a.shape) <= 3}
        found = {n: small[n].whole().item() for n in Header.__annotations__ if n in small}
        if "sensor_size" in small:
            found = (
                dict(zip(("width", "height"), small["sensor_size"].whole(), strict=False)) | found
            )

    def blocks() -> Iterator[Columns]:
        with _arrays(path) as arrays:
            usable = {n: a for n, a in arrays.items() if a.dtype.itemsize <= _MAX_ITEM_BYTES}
            yield from event_blocks({n: a for n, a in usable.items() if not n.startswith(_EXTRAS)})
            if any(array.cut for array in arrays.values()):
                raise CutShortError

    name = "npy" if _is_npy(path) else "npz"
    return Source(name, blocks, Header.pick(found), from_camera=False, truth=partial(_truth, path))


def _truth(path: Path) -> Truth | None:
    with _arrays(path) as arrays:
        if "intervals_us" not in arrays:
            return None
        spans, kinds = (arrays[name].whole().tolist() for name in ("intervals_us", "kinds"))
        intervals = tuple(Interval(a, b, kind) for (a, b), kind in zip(spans, kinds, strict=True))
        extras = {n[len(_EXTRAS) :]: a.whole() for n, a in arrays.items() if n.startswith(_EXTRAS)}
        empty = {n: a.whole() for n, a in arrays.items() if n in PER_EVENT_TRUTH and not a.shape[0]}
        return Truth(intervals, extras=extras, **empty)


def write(path: Path, chunks: Iterable[np.ndarray], header: Header, truth: Truth | None) -> None:
    """Events are stored as they are, for speed; only the extras, such as masks, are compressed."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        _write_columns(archive, chunks, path.parent)
        for name, array in _other_arrays(header, truth).items():
            with _member(archive, name, compress=name.startswith(_EXTRAS)) as member:
                npy.write_array(member, np.asarray(array), allow_pickle=False)


def _member(archive: zipfile.ZipFile, name: str, compress: bool = False) -> IO[bytes]:
    """Members carry no date, so that equal recordings give equal bytes."""
    entry = f"{name}.npy"
    return archive.open(entry if compress else zipfile.ZipInfo(entry), "w", force_zip64=True)


def _write_columns(archive: zipfile.ZipFile, chunks: Iterable[np.ndarray], scratch: Path) -> None:
    """A zip takes one member at a time, so the columns wait in temporary files."""
    with ExitStack() as stack:
        spools = {
            name: stack.enter_context(SpooledTemporaryFile(_SPOOL_BYTES, dir=scratch))
            for name in "txyp"
        }
        n_events, reach_us = 0, 0
        for chunk in chunks:
            n_events += len(chunk)
            reach_us = max(reach_us, -int(chunk["t"][0]), int(chunk["t"][-1]))
            for name, spool in spools.items():
                spool.write(np.ascontiguousarray(chunk[name]).data)
        for name, spool in spools.items():
            dtype = np.dtype(np.int32) if name == "t" and reach_us < 2**30 else EVENT_DTYPE[name]
            spool.seek(0)
            with _member(archive, name) as member:
                layout = {"descr": dtype.str, "fortran_order": False, "shape": (n_events,)}
                npy.write_array_header_1_0(member, layout)
                while block := spool.read(8 * BLOCK_EVENTS):
                    member.write(np.frombuffer(block, EVENT_DTYPE[name]).astype(dtype).data)


def _other_arrays(header: Header, truth: Truth | None) -> dict[str, Any]:
    arrays: dict[str, Any] = {name: np.int64(value) for name, value in header.stated().items()}
    if truth is not None:
        spans = [(interval.start_us, interval.end_us) for interval in truth.intervals]
        arrays["intervals_us"] = np.array(spans, np.int64).reshape(-1, 2)
        arrays["kinds"] = np.array([interval.kind for interval in truth.intervals], str)
        arrays |= {name: getattr(truth, name) for name in PER_EVENT_TRUTH}
        arrays |= {_EXTRAS + name: truth.extras[name] for name in sorted(truth.extras)}
    return {name: array for name, array in arrays.items() if array is not None}
