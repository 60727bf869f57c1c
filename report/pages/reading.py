"""Choosing the report that a folder of results calls for."""

import json
import zipfile
from pathlib import Path

from oddspike.errors import OddspikeError
from oddspike.files import read_stamped
from oddspike.report.pages.page import Page
from oddspike.report.pages.run_page import run_page
from oddspike.report.pages.sweep_page import sweep_page

RESULTS_FILE = "results.json"


def read_page(folder: Path | str) -> Page:
    """The report of a run or a sweep, with every table and plot drawn but nothing written."""
    path = Path(folder) / RESULTS_FILE
    try:
        if path.is_file() and json.loads(path.read_bytes())["kind"] == "sweep":
            return sweep_page(read_stamped(path, "sweep"))
        return run_page(path.parent, read_stamped(path, "run"))
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        EOFError,
        RecursionError,
        zipfile.BadZipFile,
    ) as error:
        raise OddspikeError(
            f"the results in {folder} are damaged ({error!r}). Restore them or make them again."
        ) from error
