"""Writing the report of a run or a sweep."""

from pathlib import Path

import oddspike.report
from oddspike.pipeline.storage.workspace import announce


def write_report(folder: Path) -> None:
    """Write the report of the results in a folder that this process has locked."""
    announce("Writing the report")
    oddspike.report.read_page(folder).write(folder)
