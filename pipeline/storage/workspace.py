"""Output folders that one command works in at a time, and that a later one can resume."""

import hashlib
import json
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from oddspike import __version__
from oddspike.data.datasets.antshapes import ANOMALIES_FILE
from oddspike.data.datasets.folder import LABELS_FILE, DatasetFolder
from oddspike.errors import OddspikeError
from oddspike.progress import progress
from oddspike.recording import SPLITS

LOCK_FILE = ".lock"
_DRAFT_PREFIX = ".draft-"


@contextmanager
def locked(folder: Path, output: Path | None = None, wait: bool = False) -> Iterator[None]:
    """Hold a folder against other processes. The lock ends with the process, however that ends.

    ``output`` is the name by which the user knows the folder.
    """
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_FILE, timeout=-1 if wait else 0)
    try:
        lock.acquire(poll_interval=0.25)
    except Timeout:
        raise OddspikeError(
            f"another oddspike command is writing {output or folder}. "
            "Wait for it, or choose another name."
        ) from None
    try:
        yield
    finally:
        lock.release()


def announce(stage: str) -> None:
    """Name a stage on stderr, unless progress is turned off."""
    with progress(None, stage) as bar:
        wanted = not bar.disable
    if wanted:
        print(f"{stage}...", file=sys.stderr)


def discard(path: Path) -> None:
    """Delete a file or folder so that a kill leaves either all of it or none under its name."""
    if path.is_symlink() or path.is_file():
        path.unlink()
    elif path.exists():
        trash = Path(tempfile.mkdtemp(prefix=_DRAFT_PREFIX, dir=path.parent))
        path.rename(trash / path.name)
        shutil.rmtree(trash)


def discard_drafts(folder: Path) -> None:
    """Delete what a killed command was writing in a folder that we have locked."""
    for draft in folder.glob(f"{_DRAFT_PREFIX}*"):
        shutil.rmtree(draft, ignore_errors=True)


def key_of(**inputs: Any) -> str:
    """A short name that changes when any input, or the package's version, does."""
    text = json.dumps([__version__, inputs], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def fingerprint(data: DatasetFolder, splits: Iterable[str] = SPLITS) -> str:
    """A digest of a dataset's contents, which neither copying nor moving the folder changes."""
    files = [path for split in splits for path in data.files(split)]
    files += [marks for path in files if (marks := path.with_name(ANOMALIES_FILE)).exists()]
    files += [path for path in data.path.iterdir() if path.name.lower() == LABELS_FILE]
    digest = hashlib.sha256()
    for path in files:
        digest.update(ascii((path.relative_to(data.path).as_posix(), path.stat().st_size)).encode())
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()
