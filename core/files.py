"""Safe writes, and the version stamp that every stored dataset, model and run carries."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from oddspike import __version__
from oddspike.errors import OddspikeError

FORMAT_VERSIONS = {"dataset": 1, "model": 2, "run": 1, "sweep": 1}
DRAFT_PREFIX = ".draft-"


def refuse_existing(path: Path, force: bool) -> None:
    """Stop before any work is done if the result would replace another."""
    if path.exists() and not force and (not path.is_dir() or any(path.iterdir())):
        raise OddspikeError(f"{path} already exists. Choose another name, or add --force.")


@contextmanager
def draft_beside(path: Path) -> Iterator[Path]:
    """Yield a path of the same name in a temporary hidden folder beside ``path``."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=DRAFT_PREFIX, dir=path.parent))
    try:
        yield scratch / path.name
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def atomic(path: Path, force: bool = True) -> Iterator[Path]:
    """Yield a path at which to make a file or folder, which then becomes ``path`` in one move.

    If the block fails, ``path`` is untouched. Without ``force``, an existing one is refused.
    """
    refuse_existing(path, force)
    path = Path(os.path.abspath(path))  # noqa: PTH100 (resolve() would follow links)
    with draft_beside(path) as draft:
        yield draft
        refuse_existing(path, force)
        if path.exists() and path.is_dir() != draft.is_dir():
            kind = "folder" if path.is_dir() else "file"
            raise OddspikeError(f"{path} is a {kind}. Choose another name.")
        old = draft.with_name(f"{path.name}.old")
        try:
            if path.is_dir():
                path.rename(old)
            draft.replace(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)


def blocks_of(path: Path) -> Iterator[bytes]:
    """A file's bytes, a mebibyte at a time."""
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            yield block


def sha256_of(path: Path) -> str:
    """A file's checksum, in hexadecimal."""
    digest = hashlib.sha256()
    for block in blocks_of(path):
        digest.update(block)
    return digest.hexdigest()


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write strict JSON atomically."""
    with atomic(path) as draft:
        draft.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def stamp(kind: str) -> dict[str, Any]:
    """The keys with which the JSON file of a stored dataset, model or run begins."""
    return {"kind": kind, "format_version": FORMAT_VERSIONS[kind], "oddspike": __version__}


def damaged(path: Path, cause: object) -> OddspikeError:
    """The error for a stored file that cannot be read, for the given ``cause``."""
    return OddspikeError(f"{path} is damaged ({cause}). Restore it or make it again.")


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that holds one JSON object."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise damaged(path, error) from error
    if not isinstance(content, dict):
        raise damaged(path, "it holds no JSON object")
    return content


def read_stamped(path: Path, *kinds: str) -> dict[str, Any]:
    """Read a JSON file that begins with the ``stamp`` of one of these kinds."""
    wanted = " or ".join(kinds)
    if not path.is_file():
        raise OddspikeError(f"{path.parent} is not an oddspike {wanted}: it has no {path.name}.")
    content = read_json(path)
    kind, version = content.get("kind"), content.get("format_version")
    if not (isinstance(kind, str) and isinstance(version, int)):
        raise damaged(path, "it states no kind and format_version")
    if kind not in kinds:
        raise OddspikeError(f"{path} describes a {kind}, but a {wanted} is needed here.")
    if version > FORMAT_VERSIONS[kind]:
        raise OddspikeError(
            f"{path} has {kind} format {version}, but oddspike {__version__} reads up to "
            f"{FORMAT_VERSIONS[kind]}. Upgrade oddspike."
        )
    return content
