"""Refill the generated parts of the results page from a sweep's folder.

    python benchmarks/results_page.py SWEEP [PAGE ...]

A part lies between ``<!-- NAME -->`` and ``<!-- end -->``. NAME is ``answer``, the name of one of
the report's plots or tables, or a pattern for several tables, such as ``kinds-*``.
"""

import argparse
import os
import re
from fnmatch import fnmatch
from pathlib import Path

from oddspike.errors import OddspikeError
from oddspike.files import atomic
from oddspike.report import read_page
from oddspike.report.pages.page import Page
from oddspike.report.pages.tables import Table
from oddspike.report.plots.canvas import Plot

DOCS = Path(__file__).resolve().parents[1] / "docs"
PART = re.compile(r"<!-- ([\w*-]+) -->\n.*?<!-- end -->", re.DOTALL)


def part(report: Page, name: str, page: Path, images: Path) -> str:
    """The Markdown that belongs under a marker."""
    if name == "answer":
        return " ".join([*report.answer, *report.cautions]) + "\n"
    found = [b for b in report.blocks if isinstance(b, Table | Plot) and fnmatch(b.name, name)]
    if not found:
        raise OddspikeError(f"{page} asks for {name!r}, which this sweep's report does not have.")
    texts = []
    for block in found:
        if isinstance(block, Table):
            texts.append((f"### {block.title}\n\n" if "*" in name else "") + block.markdown())
            continue
        image = images / f"{block.name}.svg"
        with atomic(image) as draft:
            draft.write_bytes(block.render("svg"))
        link = Path(os.path.relpath(image, page.parent)).as_posix()
        texts.append(f"![{block.title}]({link})\n")
    return "\n".join(texts)


def refill(report: Page, page: Path, images: Path) -> None:
    text = PART.sub(
        lambda found: (
            f"<!-- {found[1]} -->\n\n{part(report, found[1], page, images)}\n<!-- end -->"
        ),
        page.read_text("utf-8"),
    )
    with atomic(page) as draft:
        draft.write_text(text, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sweep", type=Path, help="the folder that `oddspike sweep` made")
    parser.add_argument(
        "pages", type=Path, nargs="*", default=[DOCS / "results.md", DOCS.parent / "README.md"]
    )
    parser.add_argument("--images", type=Path, default=DOCS / "images", help="where plots go")
    given = parser.parse_args()
    try:
        report = read_page(given.sweep)
        for page in given.pages:
            refill(report, page, given.images)
    except OddspikeError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
