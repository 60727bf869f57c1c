"""The table of event formats. To add one, write a module and name it here.

A module that reads has ``recognise(path, head) -> bool`` and ``open_cameras(path)``, which gives an
``EventSource`` for each camera in the file. One that writes has ``write(path, pieces, header)``,
where the pieces are consecutive recordings.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from oddspike.errors import OddspikeError

READERS = (
    "containers.numpy_files",
    "cameras.aedat4",
    "cameras.aedat2",
    "cameras.aedat3",
    "cameras.prophesee",
    "cameras.event_stream",
    "containers.hdf5",
    "containers.text",
    "cameras.bare",
)
"""Tried in this order: formats with a signature first, then those known only by plausibility."""

WRITERS = {
    ".npz": "containers.npz_writer",
    ".aedat4": "cameras.aedat4_writer",
    ".h5": "containers.hdf5",
    ".hdf5": "containers.hdf5",
    ".csv": "containers.text",
}

TIME_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
"""The units that a table's times may have, each in µs."""

_HEAD_BYTES = 1 << 14
_OTHER_FORMATS = {
    b"#ROSBAG": "a ROS 1 bag",
    b"SQLite format 3": "an SQLite database, such as a ROS 2 bag",
    b"\x89MCAP": "an MCAP file, such as a ROS 2 bag",
    b"MATLAB 5.0": "a MATLAB file older than version 7.3",
    b"PAR1": "a Parquet file",
    b"#!AER-DAT1": "AEDAT 1.0",
    b"#!AER-DAT3.0": "AEDAT 3.0",
    b"\x1f\x8b\x08": "compressed with gzip",
    b"\x89PNG\r\n": "a picture",
    b"%PDF-": "a document",
    b"version https://git-lfs": "a Git LFS pointer",
}
"""The signatures of files that are often mistaken for readable recordings."""


def _module(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")


def reader_for(path: Path) -> ModuleType:
    """The module that reads a file, chosen by its content and not by its extension."""
    from oddspike.data.formats.source import NoEventsError  # loads numpy

    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise OddspikeError(f"{path} is empty. Copy or record it again.")
    other = next((name for mark, name in _OTHER_FORMATS.items() if head.startswith(mark)), None)
    for module in map(_module, () if other else READERS):
        if module.recognise(path, head):
            return module
    raise NoEventsError(
        f"it is {f'{other}, and ' if other else ''}not an event recording in a known format. "
        "Use AEDAT 2.0, 3.1 or 4, EVT 2 or 3, DAT, Event Stream, HDF5, N-MNIST, ANTShapes, text, "
        "CSV, npy or npz"
    )


def writer_for(path: Path) -> ModuleType:
    """The module that writes a file, chosen by its extension."""
    if path.suffix.lower() not in WRITERS:
        raise OddspikeError(f"cannot write {path}. End its name with one of {', '.join(WRITERS)}.")
    return _module(WRITERS[path.suffix.lower()])
