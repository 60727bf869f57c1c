"""A report's files in a folder that may also hold the user's."""

import base64
import binascii
import hashlib
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from oddspike.errors import notify
from oddspike.ledger import UNKNOWN, Ledger

PAGE_FILE, EXTRAS_FOLDER = "report.html", "report"
_FOOTER = b"Made by oddspike "
_EMBEDDED = re.compile(rb'<a download="([\w.-]+)".*?;base64,([^"]*)"', re.DOTALL)


def report_ledger(folder: Path, expected: Iterable[str] = ()) -> Ledger:
    """The ledger of the report in ``folder``.

    For a report of release 0.1.0, the page gives the checksums, as it embeds each table and SVG
    plot. If the page is gone, the files with the ``expected`` names are taken for the report's.
    """

    def earlier() -> dict[str, str]:
        if not (folder / PAGE_FILE).is_file():
            return dict.fromkeys(expected, UNKNOWN)
        page = (folder / PAGE_FILE).read_bytes()
        found = {PAGE_FILE: UNKNOWN} if _FOOTER in page else {}
        for file, content in _EMBEDDED.findall(page) if found else ():
            name = f"{EXTRAS_FOLDER}/{file.decode()}"
            with suppress(binascii.Error):
                found[name] = hashlib.sha256(base64.b64decode(content)).hexdigest()
            if name.endswith(".svg"):
                found[name.removesuffix("svg") + "pdf"] = UNKNOWN
        return found

    return Ledger(folder / "report.sha256", earlier)


def write_files(folder: Path, page: bytes, extras: Mapping[str, bytes]) -> None:
    """Replace the report in ``folder`` by ``page`` and the tables and plots in ``extras``.

    A table or plot that the user has changed stays as it is. A changed page is refused.
    """
    files = {f"{EXTRAS_FOLDER}/{name}": content for name, content in extras.items()}
    files[PAGE_FILE] = page
    ledger = report_ledger(folder, files)
    ledger.require_replaceable([PAGE_FILE])
    ledger.remove(name for name in ledger.outputs() if name not in files)
    for name, content in files.items():
        if obstacle := ledger.obstacle(name):
            notify(f"{obstacle}, so it was not updated. Move it away to have it written again.")
            continue
        with ledger.writing(name) as draft:
            draft.write_bytes(content)
    ledger.save()
