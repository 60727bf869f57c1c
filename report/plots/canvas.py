"""What all plots share: their look, their size and their files."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, GREY, FAINT, ESTIMATE = "#17202c", "#5d6877", "#e3e7ed", "#7a4bc2"
_SERIES = ("#1666c5", "#0f9d8a", "#c99700", "#c4452d", "#6b7686", "#53b4e8", "#77932a", "#8a5a3c")
_DASHES = ("-", "--", ":")
_WIDTH_IN = 4.4
"""Narrow enough to be read on a phone and in one column of a paper."""
_STYLE: dict[str, Any] = {
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": GREY,
    "axes.edgecolor": "#aab2be",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "grid.color": FAINT,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "oddspike",
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Plot:
    """A drawn figure. Jupyter displays it as a picture."""

    name: str
    """The stem of its files."""
    title: str
    figure: Figure = field(repr=False)
    note: str = ""
    estimated: bool = False

    def render(self, file_format: str) -> bytes:
        """The bytes of an ``svg`` or ``pdf`` file, which are the same every time."""
        out = io.BytesIO()
        undated = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}
        with _styled():
            self.figure.savefig(out, format=file_format, dpi=200, metadata=undated[file_format])
        self.figure.set_layout_engine("none")  # laying it out again would take as long as drawing
        return out.getvalue()

    def _repr_svg_(self) -> str:
        return self.render("svg").decode()


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # An SVG holds text, so the reader's fonts supply what ours lack.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


@contextmanager
def canvas(height_in: float = 3.1) -> Iterator[Figure]:
    """An empty figure, to be drawn within the block."""
    with _styled():
        yield Figure((_WIDTH_IN, height_in), layout="constrained")


def series_styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour for each name, and a dash once the colours run out."""
    looks = cycle({"color": c, "linestyle": dash} for dash in _DASHES for c in _SERIES)
    return dict(zip(names, looks, strict=False))


def label(text: str, limit: int = 26) -> str:
    """A user's name for something, short and printable enough for a plot."""
    text = "".join(char if char.isprintable() else " " for char in text)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Label rows 0, 1, … from the top down."""
    axes.set_yticks(range(len(names)), [label(name) for name in names], color=INK)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    """A key under the plot, for which the figure grows."""
    names = [label(name) for name in names]
    n_columns = max(1, min(4, 60 // (max(map(len, names)) + 6)))
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(names) // n_columns))
    figure.legend(
        handles,
        names,
        loc="outside lower center",
        ncols=n_columns,
        columnspacing=1.2,
        handlelength=1.4,
    )
