"""A report's parts, and writing them as one HTML file with its tables and plots beside it."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import jinja2

from oddspike import __version__
from oddspike.errors import unknown_choice
from oddspike.progress import progress
from oddspike.report.pages.player import Players
from oddspike.report.pages.tables import Table
from oddspike.report.pages.writing import PAGE_FILE, write_files
from oddspike.report.plots.canvas import Plot


@dataclass(frozen=True)
class Card:
    """One headline figure."""

    title: str
    figure: str
    detail: str
    estimated: bool = False
    bad: bool = False


@dataclass(frozen=True)
class Facts:
    """Named pieces of text."""

    title: str
    entries: Mapping[str, str]


@dataclass(frozen=True)
class Listing:
    """Text to be copied."""

    title: str
    text: str
    folded: bool = False


Block = Table | Plot | Players | Facts | Listing
Named = TypeVar("Named", Table, Plot)


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    intro: str
    blocks: Sequence[Block]


@dataclass(frozen=True, repr=False)
class Page:
    title: str
    subtitle: str
    answer: Sequence[str]
    """A few plain sentences, the most important first."""
    cards: Sequence[Card]
    overview: Sequence[Block]
    cautions: Sequence[str]
    sections: Sequence[Section]

    @property
    def blocks(self) -> list[Block]:
        return [*self.overview, *(block for section in self.sections for block in section.blocks)]

    def table(self, name: str) -> Table:
        """The table whose files have this stem."""
        return self._find(Table, name)

    def plot(self, name: str) -> Plot:
        """The plot whose files have this stem."""
        return self._find(Plot, name)

    def _find(self, kind: type[Named], name: str) -> Named:
        found = {block.name: block for block in self.blocks if isinstance(block, kind)}
        if name not in found:
            raise unknown_choice(kind.__name__.lower(), name, found)
        return found[name]

    def write(self, folder: Path) -> Path:
        """Write the page, which needs no other file, and each table and plot, in ``folder``."""
        sections = [section for section in self.sections if section.blocks]
        files: dict[str, bytes] = {}
        for block in progress(self.blocks, "drawing the report"):
            if isinstance(block, Table):
                files[f"{block.name}.csv"] = block.csv().encode()
                files[f"{block.name}.tex"] = block.latex().encode()
            elif isinstance(block, Plot):
                files |= {f"{block.name}.{form}": block.render(form) for form in ("svg", "pdf")}
        html = _template().render(page=self, sections=sections, files=files, version=__version__)
        write_files(folder, html.encode(errors="replace"), files)
        return folder / PAGE_FILE


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1] / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("page.html.j2")
