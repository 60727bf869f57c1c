import csv
import io

import pytest

from oddspike.report.pages.tables import Column, Ranged, Table, fixed, percent, rough, si


def names_table(*names):
    return Table("t", "T", [Column(names[0]), Column("x", fixed)], [[n, -1.5] for n in names])


def cells(table):
    return list(csv.reader(io.StringIO(table.csv(), newline="")))


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0, "J", "0 J"),
        (999.6, "", "1 k"),
        (1234567, "", "1.23 M"),
        (0.25, "", "0.25"),
        (12, "", "12"),
        (1e-3, "s", "1 ms"),
        (0.99996e-3, "s", "1 ms"),
        (4.56e-5, "J", "45.6 µJ"),
        (1800, "s", "1,800 s"),
    ],
)
def test_metric_prefixes(value, unit, text):
    assert si(value, unit).replace("\N{NO-BREAK SPACE}", " ") == text


def test_rounding_never_claims_all_or_none():
    shown = [percent(value) for value in (0, 0.0004, 0.5, 0.996, 0.99999, 0.9999999, 1)]
    assert shown == ["0%", "0.04%", "50%", "99.6%", "99.999%", "99.99999%", "100%"]
    assert [rough(v) for v in (0.00001234, 8.824, 12345.6)] == ["0.0000123", "8.82", "12,346"]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "\r1"])
def test_a_spreadsheet_runs_no_name(name):
    assert cells(names_table(name)) == [[f"'{name}", "x"], [f"'{name}", "-1.5"]]


def test_csv_keeps_other_names_and_every_digit():
    column = Column("Energy", unit="J", estimated=True)
    table = Table(
        "t", "T", [Column("n"), column], [['a,"b"\n', Ranged(1 / 3, 0, 1)], ["<b>", None]]
    )
    assert cells(table) == [
        ["n", *(f"Energy (estimated) [J]{end}" for end in ("", " low", " high"))],
        ['a,"b"\n', repr(1 / 3), "0", "1"],
        ["<b>", "", "", ""],
    ]


def test_latex_sets_names_as_text():
    latex = names_table("a_b&c", r"\input{x}", "<script>", "[1]%$#~^", "=1+1").latex()
    for escaped in (
        r"a\_b\&c",
        r"\textbackslash{}input\{x\}",
        r"\textless{}script\textgreater{}",
        r"{[}1{]}\%\$\#\textasciitilde{}\textasciicircum{}",
        "=1+1",
    ):
        assert f"\n{escaped} & -1.500 \\\\\n" in latex


def test_markdown_sets_names_as_text():
    assert r"| \<b\>a\|b \*c\* | -1.500 |" in names_table("<b>a|b\n*c*").markdown()


def test_an_estimate_is_marked_in_every_form():
    table = Table("t", "T", [Column("Power", unit="W", estimated=True)], [[0.5]])
    assert all("estimated" in text for text in (table.csv(), table.latex(), table.markdown()))
    assert r"$\approx$~500~mW" in table.latex()
