"""Choosing the report that a folder of results calls for."""

from pathlib import Path

from oddspike.report.pages.page import Page
from oddspike.report.pages.run_page import run_page
from oddspike.report.pages.sweep_page import sweep_page
from oddspike.store import RunFolder, read_results


def read_page(folder: Path | str) -> Page:
    """The report of the run or sweep in ``folder``, with every table and plot, unwritten."""
    results = read_results(Path(folder))
    if results["kind"] == "sweep":
        return sweep_page(results)
    return run_page(RunFolder(Path(folder), results))
