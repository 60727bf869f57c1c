"""``oddspike report``: the page of a run or a sweep, from its stored results alone."""

from pathlib import Path

from oddspike.report.pages.page import EXTRAS_FOLDER
from oddspike.report.pages.reading import read_page


def report(folder: Path | str) -> dict[str, str]:
    """Write ``report.html``, and its tables and plots as files of their own."""
    page = read_page(folder).write(Path(folder))
    return {"report": str(page), "tables_and_plots": str(page.with_name(EXTRAS_FOLDER))}
