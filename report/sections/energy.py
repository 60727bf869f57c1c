"""Estimated energy: of the deployed network on a chip, and of every model's arithmetic."""

from collections.abc import Mapping
from typing import Any

from oddspike.report.pages.figures import chip_name, counted, scaled
from oddspike.report.pages.page import Block, Facts, Section
from oddspike.report.pages.tables import Column, Table, si
from oddspike.report.plots import charts
from oddspike.report.plots.canvas import Plot
from oddspike.results import ChipEstimate, Range
from oddspike.store import RunFolder

PRECISIONS = ("fp32", "int8")
_ARITHMETIC_TITLE = "Energy of the arithmetic alone, for each 50 ms"
_ARITHMETIC_NOTE = (
    "Counted operations times Horowitz's 45 nm figures, which leave memory out. They compare "
    "networks with each other, and never with a figure for a chip."
)


def energy(run: RunFolder) -> Section:
    arithmetic = {name: entry["arithmetic_uj_per_50ms"] for name, entry in run.models.items()}
    intro = "Estimates: measured counts, multiplied by published constants."
    plots: list[Block] = []
    details: list[Block] = []
    if run.deploy:
        estimate = run.deploy["estimate"]
        intro += f" {chip_name(estimate['note'] or '')}"
        arithmetic["dense twin"] = estimate["arithmetic_uj_per_50ms"]["dense_twin"]
        parts = {part["name"]: part["uj_per_50ms"] for part in estimate["energy_parts"]}
        title = f"Energy of {run.headline} on {chip_name(estimate['chip'])}, for each 50 ms"
        plots.append(_plot("energy", title, parts, "Lines span each part's range."))
        sources = {f"[{i}]": text for i, text in enumerate(estimate["sources"], 1)}
        details = [energy_table(estimate), Facts("Sources", sources)]
    int8 = {name: uj["int8"] for name, uj in arithmetic.items()}
    plots.append(_plot("arithmetic-energy", "Arithmetic alone, in int8", int8, _ARITHMETIC_NOTE))
    return Section("energy", "Energy", intro, [*plots, arithmetic_table(arithmetic), *details])


def arithmetic_table(uj_by_model: Mapping[str, Mapping[str, Any]]) -> Table:
    columns = [Column(f"In {form}", unit="J", estimated=True) for form in PRECISIONS]
    rows = [
        [name, *(scaled(uj[form], 1e-6) for form in PRECISIONS)] for name, uj in uj_by_model.items()
    ]
    return Table(
        "arithmetic-energy", _ARITHMETIC_TITLE, [Column("Model"), *columns], rows, _ARITHMETIC_NOTE
    )


def energy_table(estimate: ChipEstimate) -> Table:
    """Each part of what ``oddspike.deploy.estimate`` gives, with its range and its source."""
    parts = [
        (part["name"], part["uj_per_50ms"], part["source"]) for part in estimate["energy_parts"]
    ]
    parts.append(("total", estimate["energy_uj_per_50ms"], ""))
    rows = [[name, scaled(uj, 1e-6), scaled(uj, 1e-6 / 0.05), source] for name, uj, source in parts]
    figures = [
        Column("Energy", unit="J", estimated=True),
        Column("Power", unit="W", estimated=True),
    ]
    note = f"On {counted(estimate['cores'], 'core')} of {counted(estimate['chips'], 'chip')}."
    title = f"Energy on {chip_name(estimate['chip'])} for each 50 ms, by part"
    return Table("energy", title, [Column("Part"), *figures, Column("Source")], rows, note)


def _plot(name: str, title: str, uj_by_name: Mapping[str, float | Range], note: str) -> Plot:
    joules = {key: scaled(uj, 1e-6) for key, uj in uj_by_name.items()}
    figure = charts.bars(joules, lambda value: si(value, "J"), estimated=True)
    return Plot(name, title, figure, note, estimated=True)
