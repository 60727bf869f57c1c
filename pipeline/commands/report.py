"""``oddspike report``: the page of a run or a sweep, from its stored results alone."""

from pathlib import Path

from oddspike.pipeline.storage import reports
from oddspike.pipeline.storage.workspace import locked
from oddspike.report.pages.writing import EXTRAS_FOLDER, PAGE_FILE
from oddspike.store import read_results


def report(folder: Path | str) -> dict[str, str]:
    """Write ``report.html`` in a run's or a sweep's ``folder``, and each table and plot as files.

    Files that the user has added or changed stay. It gives the paths of the page and of the files.
    """
    folder = Path(folder)
    read_results(folder)  # so that no lock file is left in a folder of another kind
    with locked(folder, wait=True):
        reports.write_report(folder)
    return {"report": str(folder / PAGE_FILE), "tables_and_plots": str(folder / EXTRAS_FOLDER)}
