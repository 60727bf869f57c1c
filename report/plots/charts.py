"""Curves, dots, bars and scatter plots of plain numbers."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from matplotlib.transforms import Bbox

from oddspike.report.pages.tables import Ranged, si
from oddspike.report.plots.canvas import (
    ESTIMATE,
    FAINT,
    GREY,
    INK,
    canvas,
    label,
    legend,
    name_rows,
    series_styles,
)

Value = float | Ranged | None
_LABEL_SPOTS = [(x, y) for y in (0, 13, -13, 22, -22, 31, -31, 40, -40) for x in (7, -7)]


def curves(
    by_name: Mapping[str, Sequence[float]], x_label: str, y_label: str, chance: bool
) -> Figure:
    """Curves given at even steps from 0 to 1, with the diagonal if ``chance``."""
    with canvas(3.3) as figure:
        axes, lines = figure.subplots(), []
        if chance:
            axes.plot([0, 1], [0, 1], color="#aab2be", linewidth=0.8, linestyle=":")
        for name, style in series_styles(by_name).items():
            lines += axes.plot(np.linspace(0, 1, len(by_name[name])), by_name[name], **style)
        axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel=x_label, ylabel=y_label)
        axes.grid()
        legend(figure, lines, list(by_name))
    return figure


def dots(
    rows: Sequence[str],
    series: Mapping[str, Sequence[Value]],
    x_label: str,
    log_unit: str | None = None,
) -> Figure:
    """A dot, with any interval, for each row and series; on a log axis if that is given a unit."""
    series = {name: values for name, values in series.items() if any(v is not None for v in values)}
    with canvas(0.65 + len(rows) * (0.2 + 0.06 * len(series))) as figure:
        axes, handles = figure.subplots(), []
        for i, (name, marker) in enumerate(zip(series, cycle("osD^v"))):
            value, low, high = _columns(series[name], positive=log_unit is not None)
            y = np.arange(len(rows)) + 0.6 * ((i + 0.5) / len(series) - 0.5)
            colour = series_styles(series)[name]["color"]
            axes.hlines(y, low, high, colour, linewidth=1.2)
            handles += axes.plot(value, y, marker, color=colour, markersize=4.5)
        name_rows(axes, rows)
        axes.hlines(
            np.arange(1, len(rows)) - 0.5,
            0,
            1,
            "#eef1f5",
            lw=0.8,
            transform=axes.get_yaxis_transform(),
        )
        axes.set_xlabel(x_label)
        if log_unit is not None:
            _log_x(axes, log_unit)
        if len(series) > 1:
            legend(figure, handles, list(series))
    return figure


def bars(
    by_name: Mapping[str, Value],
    form: Callable[[float], str],
    estimated: bool = False,
    full: float = 0,
) -> Figure:
    """A labelled bar for each name, in a track of length ``full``. Estimates are hatched."""
    with canvas(0.2 + 0.32 * len(by_name)) as figure:
        axes, y = figure.subplots(), np.arange(len(by_name))
        value, low, high = _columns(list(by_name.values()))
        look: dict[str, Any] = {"color": "#1666c5"}
        if estimated:
            look = {"color": "#f3eefb", "edgecolor": ESTIMATE, "hatch": "////", "linewidth": 0.8}
        axes.barh(y, full, 0.6, color=FAINT)
        axes.barh(y, value, 0.6, **look)
        axes.hlines(y, low, high, INK, linewidth=1.2)
        for row in np.flatnonzero(np.isfinite(value)):
            text = ("≈ " if estimated else "") + form(value[row])
            axes.annotate(
                text, (max(high[row], full), row), (5, 0), textcoords="offset points", va="center"
            )
        name_rows(axes, list(by_name))
        axes.set(xlim=(0, 1.25 * np.nanmax(high, initial=full) or 1), xticks=[])
        axes.spines["bottom"].set_visible(False)
    return figure


def accuracy_against_cost(
    points: Sequence[tuple[str, bool, float, Value]], height_in: float = 3.4
) -> Figure:
    """AUROC against operations, from each model's name, whether it spikes, its cost and AUROC."""
    names, spiking, ops, auroc = zip(*points, strict=True)
    (value, low, high), cost = _columns(auroc), _columns(ops, positive=True)[0]
    with canvas(height_in) as figure:
        axes, handles = figure.subplots(), {}
        for name, marker, colour, chosen in (
            ("spiking", "o", "#1666c5", np.array(spiking)),
            ("not spiking", "s", GREY, ~np.array(spiking)),
        ):
            if chosen.any():
                axes.vlines(
                    cost[chosen], low[chosen], high[chosen], colour, linewidth=0.9, alpha=0.6
                )
                handles[name] = axes.plot(
                    cost[chosen], value[chosen], marker, color=colour, ms=5.5
                )[0]
        axes.axhline(0.5, color="#aab2be", linewidth=0.8, linestyle=":")
        axes.set(xlabel="Operations for each 50 ms", ylabel="AUROC", xmargin=0.1)
        _log_x(axes, "")
        axes.set_ylim(np.nanmin(low, initial=0.5) - 0.04, 1.02)
        axes.grid()
        if len(handles) > 1:
            legend(figure, list(handles.values()), list(handles))
        _name_points(figure, axes, names, np.column_stack([cost, value]))
    return figure


def _columns(values: Sequence[Value], positive: bool = False) -> np.ndarray:
    """Values, lows and highs, with NaN for what cannot be drawn."""
    table = np.array([v if isinstance(v, Ranged) else (v, v, v) for v in values], float).T
    return np.where(table > 0, table, np.nan) if positive else table


def _log_x(axes: Axes, unit: str) -> None:
    axes.set_xscale("log")
    low, high = np.log10(axes.get_xlim())
    axes.set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))
    axes.xaxis.set_major_formatter(lambda value, _: si(value, unit))
    axes.xaxis.set_minor_locator(NullLocator())


def _name_points(figure: Figure, axes: Axes, names: Sequence[str], points: np.ndarray) -> None:
    """Put each name at the nearest spot that is inside the axes and covers nothing else."""
    figure.draw_without_rendering()
    shown = np.flatnonzero(np.isfinite(points).all(1))
    taken = [Bbox([xy - 4, xy + 4]) for xy in axes.transData.transform(points[shown])]
    for i, dot in zip(shown.tolist(), taken.copy(), strict=True):
        crowded = dot.count_overlaps(taken[: len(shown)]) > 1  # only a line can say whose name
        text = axes.annotate(
            label(names[i]), points[i], (0, 0), textcoords="offset points", va="center", size=8
        )
        text.set_in_layout(False)
        for x, y in (spot for spot in _LABEL_SPOTS if spot[1] or not crowded):
            text.set(position=(x, y), horizontalalignment="left" if x > 0 else "right")
            box = text.get_window_extent()
            if all(axes.bbox.contains(*c) for c in box.corners()) and not box.count_overlaps(taken):
                break
        taken.append(box.padded(1))
        if y:
            line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 3}
            axes.annotate("", points[i], (x, y), textcoords="offset points", arrowprops=line)
