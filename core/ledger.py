"""Which files in an output folder a command wrote, so that it removes or replaces no others."""

import itertools
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from oddspike.errors import OddspikeError, notify
from oddspike.files import atomic, draft_beside, sha256_of, write_json

UNKNOWN = "unknown"
"""Stands for the checksum of a file that a command wrote without recording one."""
SUPERSEDED_FOLDER = "superseded"
_LINE = re.compile(rf"^([0-9a-f]{{64}}|{UNKNOWN})  (.+)\n", re.MULTILINE)


class Ledger:
    """The file ``path``, which lists outputs and their checksums in the format of ``sha256sum``.

    Outputs are named relative to that file's folder, with forward slashes. A checksum is recorded
    before its file is moved into place, so that a kill never leaves an output unlisted. One process
    at a time may use a ledger.

    Release 0.1.0 kept none. So if ``path`` does not exist, ``earlier`` is asked for the names and
    checksums of the outputs. One whose checksum is ``UNKNOWN`` may have been edited, so it goes to
    ``superseded/`` where another would be deleted.
    """

    def __init__(self, path: Path, earlier: Callable[[], Mapping[str, str]] = dict) -> None:
        self.path, self.folder = path, path.parent
        self._checksums: dict[str, list[str]] = {}
        """For each output, those of its versions since the last ``save``."""
        if path.exists():
            for checksum, name in _LINE.findall(path.read_text("utf-8", "replace")):
                self._checksums.setdefault(name, []).append(checksum)
        else:
            self._checksums = {name: [checksum] for name, checksum in earlier().items()}

    def outputs(self) -> list[str]:
        """The listed names that exist, changed or not."""
        return sorted(name for name in self._checksums if (self.folder / name).exists())

    def is_unchanged(self, name: str) -> bool:
        """Whether this file is known to be as it was written."""
        path, known = self.folder / name, self._checksums.get(name)
        return known is not None and path.is_file() and sha256_of(path) in known

    def obstacle(self, name: str) -> str | None:
        """Why nothing may be removed or written under this name, if that is so."""
        path = self.folder / name
        if Path(name).is_absolute() or path.resolve() != self.folder.resolve() / name:
            return f"{path} leads through a link, or out of {self.folder}"
        if not path.exists() or self._is_unknown(name) or self.is_unchanged(name):
            return None
        if name in self._checksums:
            return f"{path} has been changed since it was written"
        return f"{path} was not written by this command"

    def require_replaceable(self, names: Iterable[str]) -> None:
        """Refuse, before anything is changed, if any of these names has an ``obstacle``."""
        if found := [reason for name in dict.fromkeys(names) if (reason := self.obstacle(name))]:
            others = f" The same holds for {len(found) - 1:,} more file(s)." * (len(found) > 1)
            raise OddspikeError(
                f"{found[0]}, so not even --force replaces it. Move it away, or choose another "
                f"folder.{others}"
            )

    def publish(self, draft: Path, name: str) -> None:
        """Move a finished file or folder to ``name``. Other files in a folder of that name stay."""
        target = self.folder / name
        files = sorted(filter(Path.is_file, [draft, *draft.rglob("*")]))
        drafts = {(name / file.relative_to(draft)).as_posix(): file for file in files}
        self.require_replaceable(drafts)
        checksums = {each: sha256_of(file) for each, file in drafts.items()}
        for each in filter(self._is_unknown, drafts):
            if sha256_of(self.folder / each) != checksums[each]:
                self.keep_copy(each)
        self._record(checksums)
        for each, source in drafts.items() if target.is_dir() else [(name, draft)]:
            (self.folder / each).parent.mkdir(parents=True, exist_ok=True)
            source.replace(self.folder / each)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a path at which to make a file, and then ``publish`` it as ``name``."""
        with draft_beside(self.folder / name) as draft:
            yield draft
            self.publish(draft, name)

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        """Write ``content`` as the JSON file ``name``."""
        with self.writing(name) as draft:
            write_json(draft, content)

    def remove(self, names: Iterable[str]) -> None:
        """Remove those of these outputs that have no ``obstacle``, and the folders left empty."""
        for name in names:
            if (self.folder / name).exists() and not self.obstacle(name):
                if self._is_unknown(name):
                    (self.folder / name).rename(self._superseded(name))
                else:
                    (self.folder / name).unlink()
                with suppress(OSError):  # the folder holds other files
                    for parent in list(Path(name).parents)[:-1]:
                        (self.folder / parent).rmdir()

    def keep_copy(self, name: str) -> None:
        """Copy a file that is about to be replaced to ``superseded/``."""
        with atomic(self._superseded(name)) as draft:
            shutil.copy2(self.folder / name, draft)

    def save(self) -> None:
        """Write the list in order, without outputs that are gone or versions that were replaced."""
        self._checksums = {name: self._checksums[name] for name in self.outputs()}
        for name, known in self._checksums.items():
            if len(known) > 1 and self.is_unchanged(name):
                known[:] = [sha256_of(self.folder / name)]
        with atomic(self.path) as draft:
            draft.write_bytes(_lines((n, c) for n, known in self._checksums.items() for c in known))

    def _record(self, checksums: Mapping[str, str]) -> None:
        if not self.path.exists():
            self.save()
        with self.path.open("ab") as file:
            file.write(b"\n" + _lines(checksums.items()))  # a full disk may have cut the last line
        for name, checksum in checksums.items():
            self._checksums.setdefault(name, []).append(checksum)

    def _is_unknown(self, name: str) -> bool:
        known = self._checksums.get(name, [])
        return UNKNOWN in known and (self.folder / name).is_file() and not self.is_unchanged(name)

    def _superseded(self, name: str) -> Path:
        root = self.folder / SUPERSEDED_FOLDER
        path = next(p for n in itertools.count(1) if not (p := root / str(n) / name).exists())
        path.parent.mkdir(parents=True, exist_ok=True)
        notify(f"earlier files were kept in {root}. Delete that folder if you do not need them.")
        return path


def _lines(checksums: Iterable[tuple[str, str]]) -> bytes:
    return "".join(f"{checksum}  {name}\n" for name, checksum in checksums).encode()
