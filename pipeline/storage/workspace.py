"""Output folders that one command works in at a time, and that a later one can resume."""

import hashlib
import json
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from oddspike import __version__
from oddspike.errors import OddspikeError
from oddspike.files import DRAFT_PREFIX, blocks_of, draft_beside
from oddspike.progress import progress
from oddspike.recording import SPLITS

if TYPE_CHECKING:
    from oddspike.data.datasets.folder import DatasetFolder

LOCK_FILE = ".lock"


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
        with draft_beside(path) as trash:
            path.rename(trash)


def discard_drafts(folder: Path) -> None:
    """Delete what a killed command was writing in a folder that we have locked."""
    for draft in folder.glob(f"{DRAFT_PREFIX}*"):
        shutil.rmtree(draft, ignore_errors=True)


def key_of(**inputs: Any) -> str:
    """A short name that changes when any input, or the package's version, does."""
    text = json.dumps([__version__, inputs], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def fingerprint(data: "DatasetFolder", splits: Iterable[str] = SPLITS) -> str:
    """A digest of a dataset's contents, which neither copying nor moving the folder changes."""
    digest = hashlib.sha256()
    for path in data.contents(splits):
        digest.update(ascii((path.relative_to(data.path).as_posix(), path.stat().st_size)).encode())
        for block in blocks_of(path):
            digest.update(block)
    return digest.hexdigest()
