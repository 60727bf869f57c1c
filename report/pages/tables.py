"""Tables, and their forms for a page, a spreadsheet, a paper and the manual."""

import csv
import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

MISSING = "–"
_PREFIXES = dict(zip(range(-5, 6), [*"fpnµm", "", *"kMGTP"], strict=True))
_LATEX = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {char: "{" + char + "}" for char in "[]*"}  # after \\ they would be read as its options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "µ": r"$\mu$",
        "×": r"$\times$",
        "≈": r"$\approx$",
        "±": r"$\pm$",
        "–": "--",
        "\N{NO-BREAK SPACE}": "~",
        "\n": " ",
        "\r": " ",
    }
)


def si(value: float, unit: str = "") -> str:
    """Three significant digits and a metric prefix, as in 12.3 mJ."""
    rounded = float(f"{value:.3g}")
    power = math.floor(math.log10(abs(rounded)) / 3) if rounded else 0
    power = min(max(power, -5 if unit else 0), 0 if unit == "s" else 5)
    return f"{rough(rounded / 1000**power)}\N{NO-BREAK SPACE}{_PREFIXES[power]}{unit}".strip()


def percent(fraction: float) -> str:
    """A share, with as many decimals as keep it from looking like none or all."""
    nearest_end = min(abs(fraction), abs(1 - fraction))
    decimals = 0
    if 0 < nearest_end < 0.1:
        decimals = max(1, -math.floor(math.log10(nearest_end) + 1e-6) - 2)
    return f"{fraction:.{decimals}%}"


def rough(value: float) -> str:
    """Three significant digits or a whole number, never with an exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{Decimal(f'{value:.3g}'):f}"


fixed = "{:.3f}".format
whole = "{:,.0f}".format


class Ranged(NamedTuple):
    """A figure with its interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Column:
    title: str
    form: Callable[[float], str] | None = None
    """How a number is shown. With a ``unit`` it gets a metric prefix; with neither, it is text."""
    unit: str = ""
    estimated: bool = False

    @property
    def numeric(self) -> bool:
        return self.form is not None or bool(self.unit)

    def parts(self, cell: Any) -> tuple[str, str]:
        """A cell's figure and its interval, for reading."""
        if cell is None:
            return MISSING, ""
        if isinstance(cell, str) or not self.numeric:
            return str(cell), ""
        form = self.form or (lambda value: si(value, self.unit))
        mark = "≈\N{NO-BREAK SPACE}" if self.estimated else ""
        if isinstance(cell, Ranged):
            value, low, high = map(form, cell)
            return mark + value, "" if low == high else f"{low}–{high}"
        return mark + form(cell), ""

    def text(self, cell: Any) -> str:
        figure, interval = self.parts(cell)
        return f"{figure} ({interval})" if interval else figure

    @property
    def heading(self) -> str:
        return f"{self.title} (estimated)" if self.estimated else self.title


@dataclass(frozen=True)
class Table:
    """Rows of text, numbers, ``Ranged`` figures and None. Jupyter displays it as a table."""

    name: str
    """The stem of its files."""
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    folded: bool = False
    """Whether a page shows only its title at first."""

    def without_empty_columns(self) -> "Table":
        kept = [i for i in range(len(self.columns)) if any(row[i] is not None for row in self.rows)]
        rows = [[row[i] for i in kept] for row in self.rows]
        return replace(self, columns=[self.columns[i] for i in kept], rows=rows)

    def csv(self) -> str:
        """Unrounded numbers in base units, with each interval in two further columns."""
        columns: list[list[Any]] = []
        for index, column in enumerate(self.columns):
            cells = [row[index] for row in self.rows]
            heading = column.heading + (f" [{column.unit}]" if column.unit else "")
            columns.append([heading, *(c.value if isinstance(c, Ranged) else c for c in cells)])
            if any(isinstance(cell, Ranged) for cell in cells):
                for end in ("low", "high"):
                    columns.append([f"{heading} {end}", *(getattr(c, end, None) for c in cells)])
        out = io.StringIO()
        csv.writer(out).writerows(map(_inert, row) for row in zip(*columns, strict=True))
        return out.getvalue()

    def latex(self) -> str:
        """A ``table`` environment, which needs the booktabs package."""
        head, *body = (
            " & ".join(c.translate(_LATEX) for c in row) + r" \\" for row in self._text()
        )
        align = "".join("r" if column.numeric else "l" for column in self.columns)
        caption = f"{self.title}. {self.note}".strip().translate(_LATEX)
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
        lines += [rf"\begin{{tabular}}{{{align}}}", r"\toprule", head, r"\midrule", *body]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])

    def markdown(self) -> str:
        """A pipe table, followed by its note."""
        head, *body = (" | ".join(map(_plain_markdown, row)) for row in self._text())
        rule = " | ".join("--:" if column.numeric else "---" for column in self.columns)
        table = "".join(f"| {line} |\n" for line in [head, rule, *body])
        return table + (f"\n{_plain_markdown(self.note)}\n" if self.note else "")

    def __repr__(self) -> str:
        return f"{self.title}\n{self.markdown()}"

    def _repr_markdown_(self) -> str:
        return f"**{_plain_markdown(self.title)}**\n\n{self.markdown()}"

    def _text(self) -> list[list[str]]:
        body = [[c.text(v) for c, v in zip(self.columns, row, strict=True)] for row in self.rows]
        return [[column.heading for column in self.columns], *body]


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell


def _plain_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.split()))
