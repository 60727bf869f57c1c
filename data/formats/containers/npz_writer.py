"""npz as oddspike writes it: the events, what the recording states, and all of its truth."""

import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np
from numpy.lib import format as npy

from oddspike.data.formats.containers.numpy_files import EXTRAS
from oddspike.data.formats.source import PER_EVENT_TRUTH, Header
from oddspike.errors import OddspikeError
from oddspike.recording import Recording

_BUFFER_BYTES = 1 << 24
_STEP_ITEMS = 1 << 17


class _Column:
    """A growing array, buffered because a zip is written member by member."""

    def __init__(self, buffer: IO[bytes], first: np.ndarray) -> None:
        self._buffer, self._shape = buffer, first.shape
        self._parts: list[tuple[np.dtype, int]] = []
        self._n_rows = 0

    def append(self, array: np.ndarray) -> None:
        if array.dtype.hasobject or array.shape[1:] != self._shape[1:]:
            raise OddspikeError("truth must be arrays of numbers or text, of one shape throughout.")
        if array.ndim == 0 and self._parts:
            return
        self._n_rows += len(array) if array.ndim else 0
        rows = np.atleast_1d(array)
        step = max(_STEP_ITEMS * len(rows) // max(rows.size, 1), 1)
        for start in range(0, max(len(rows), 1), step):
            part = rows[start : start + step]
            self._parts.append((part.dtype, self._buffer.write(part.tobytes())))

    def save(self, member: IO[bytes]) -> None:
        dtype = np.result_type(*{dtype for dtype, _ in self._parts})
        shape = (self._n_rows, *self._shape[1:]) if self._shape else ()
        layout = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        npy.write_array_header_1_0(member, layout)
        self._buffer.seek(0)
        for part_dtype, n_bytes in self._parts:
            part = self._buffer.read(n_bytes)
            same = part_dtype == dtype
            member.write(part if same else np.frombuffer(part, part_dtype).astype(dtype).tobytes())


def _arrays(piece: Recording) -> dict[str, np.ndarray]:
    arrays = {name: np.ascontiguousarray(piece.events[name]) for name in "txyp"}
    if (truth := piece.truth) is None:
        return arrays
    spans = [(interval.start_us, interval.end_us) for interval in truth.intervals]
    arrays["intervals_us"] = np.array(spans, np.int64).reshape(-1, 2)
    arrays["kinds"] = np.array([interval.kind for interval in truth.intervals], str)
    for name in PER_EVENT_TRUTH:
        if (column := getattr(truth, name)) is not None:
            small = column.dtype.kind == "i" and np.abs(column).max(initial=0) < 2**15
            arrays[name] = column.astype(np.int16) if small else column
    return arrays | {EXTRAS + name: np.asarray(array) for name, array in truth.extras.items()}


def write(path: Path, pieces: Iterable[Recording], header: Header) -> None:
    """Events are stored as they are, for speed; only the extras, such as masks, are compressed.

    Members carry no date, so that equal recordings give equal bytes.
    """
    with ExitStack() as stack:
        columns: dict[str, _Column] = {}

        def add(name: str, array: np.ndarray) -> None:
            if name not in columns:
                buffer = stack.enter_context(
                    SpooledTemporaryFile(_BUFFER_BYTES, dir=str(path.parent))
                )
                columns[name] = _Column(buffer, array)
            columns[name].append(array)

        stated = header.stated()
        for piece in pieces:
            for name, array in _arrays(piece).items():
                add(name, array)
            if header.end_us is None and piece.stated_end_us is not None:
                stated["end_us"] = piece.stated_end_us
        for name, value in stated.items():
            add(name, np.array(value, np.int64))
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name in sorted(columns):
                entry = f"{name}.npy" if name.startswith(EXTRAS) else zipfile.ZipInfo(f"{name}.npy")
                with archive.open(entry, "w", force_zip64=True) as member:
                    columns[name].save(member)
