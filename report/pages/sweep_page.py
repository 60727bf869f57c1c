"""The report of a sweep: every variant on every scenario."""

import re

from oddspike.report.pages.figures import (
    CAUGHT,
    DELAY,
    FALSE_ALARMS,
    IN_ALARM,
    INTERVAL_NOTE,
    LOCALISATION,
    OPS,
    RANKING_COLUMNS,
    RANKING_KEYS,
    counted,
    picked,
    scaled,
)
from oddspike.report.pages.page import Block, Card, Page, Section
from oddspike.report.pages.tables import Column, Ranged, Table, fixed, rough, si, whole
from oddspike.report.plots import charts
from oddspike.report.plots.canvas import Plot
from oddspike.report.sections.cost import COUNTING_RULE
from oddspike.report.sections.detection import curve_plots, mean_curves
from oddspike.report.sections.energy import PRECISIONS, arithmetic_table
from oddspike.report.sections.repeat import repeat
from oddspike.results import SweepResults
from oddspike.sweep_summary import SweepSummary

_MODEL = Column("Model")
_MAX_CURVES = 8


def sweep_page(results: SweepResults) -> Page:
    """The page of a sweep's results."""
    sweep = SweepSummary(results["cells"])
    means = "Each figure is the mean over kinds of anomaly, then over seeds, then over scenarios."
    sections = [
        Section("detection", "Detection", means, [_ranking(sweep), _alarms(sweep)]),
        Section("cost", "Cost", COUNTING_RULE, [_cost(sweep), _arithmetic(sweep)]),
        *(_scenario(sweep, number, name) for number, name in enumerate(sweep.scenarios, 1)),
    ] * bool(sweep.variants)
    cautions = []
    if sweep.unfinished:
        cautions.append(
            f"{len(sweep.unfinished):,} of {counted(len(results['cells']), 'trial')} did not "
            "finish. A model that lacks a scenario has no mean."
        )
        if absent := sorted({trial["variant"] for trial in sweep.unfinished} - {*sweep.variants}):
            cautions.append(f"There is no result for {', '.join(absent)}.")
        sections.append(
            Section(
                "unfinished",
                "Unfinished",
                "Run the sweep again to retry these.",
                [_unfinished(sweep)],
            )
        )
    n_done = len(results["cells"]) - len(sweep.unfinished)
    sizes = {
        "model": len(sweep.variants),
        "scenario": len(sweep.scenarios),
        "finished trial": n_done,
    }
    answer, cards = _answer(sweep)
    return Page(
        results["name"],
        " · ".join(["Sweep", *(counted(n, noun) for noun, n in sizes.items())]),
        answer,
        cards,
        [_headline(sweep).without_empty_columns(), *_plots(sweep)] if sweep.variants else [],
        cautions,
        [*sections, repeat(results, [])],
    )


def _ranged(
    sweep: SweepSummary, variant: str, key: str, scenario: str | None = None
) -> charts.Value:
    value = sweep.mean(variant, "metrics", key, scenario=scenario)
    ends = sweep.interval(variant, key, scenario)
    return Ranged(value, *ends) if ends and value is not None else value


def _points(sweep: SweepSummary) -> list[tuple[str, bool, float, charts.Value]]:
    """The variants that have a mean over all scenarios, the most accurate first."""
    found = [
        (v, sweep.mean(v, "ops", "ops_per_50ms"), _ranged(sweep, v, "auroc"))
        for v in sweep.variants
    ]
    return [
        (v, sweep.spiking[v], ops, auroc)
        for v, ops, auroc in found
        if ops is not None and auroc is not None
    ]


def _answer(sweep: SweepSummary) -> tuple[list[str], list[Card]]:
    sentences: list[str] = []
    cards, points = [], [point for point in _points(sweep) if point[0] not in sweep.supervised]
    for spiking in dict.fromkeys(point[1] for point in points):
        name, _, ops, auroc = next(point for point in points if point[1] == spiking)
        family = "spiking model" if spiking else "non-spiking model"
        figure, interval = RANKING_COLUMNS[0].parts(auroc)
        lead = (
            f"The best {family} is {name}"
            if sentences
            else f"{name} detects best" + " without labels" * bool(sweep.supervised)
        )
        sentences.append(
            f"{lead}, with a mean AUROC of {figure}, at {si(ops)} operations for each 50 ms."
        )
        cards.append(
            Card(f"Best {family}", name, f"AUROC {figure}" + f" ({interval})" * bool(interval))
        )
        cards.append(Card(f"Operations of {name}", si(ops), "for each 50 ms"))
    if len(points) > 1 and _overlap(points[0][3], points[1][3]):
        sentences.append(f"The 95% intervals of {points[0][0]} and {points[1][0]} overlap.")
    return sentences or ["No model has a result on every scenario yet."], cards


def _overlap(higher: charts.Value, lower: charts.Value) -> bool:
    return isinstance(higher, Ranged) and isinstance(lower, Ranged) and higher.low <= lower.high


def _headline(sweep: SweepSummary) -> Table:
    columns = [_MODEL, *(Column(name, fixed) for name in sweep.scenarios), Column("Mean", fixed)]
    columns += [Column("Seeds", whole), Column("SD over seeds", fixed), OPS]
    seed_sd = {row["variant"]: row["auroc_seed_sd"] for row in sweep.table()}
    rows = [
        [
            v,
            *(sweep.mean(v, "metrics", "auroc", scenario=s) for s in sweep.scenarios),
            _ranged(sweep, v, "auroc"),
            sweep.n_seeds(v),
            seed_sd[v],
            sweep.mean(v, "ops", "ops_per_50ms"),
        ]
        for v in sweep.variants
    ]
    return Table("auroc", "AUROC by scenario", columns, rows, INTERVAL_NOTE)


def _plots(sweep: SweepSummary) -> list[Plot]:
    if not (points := _points(sweep)):
        return []
    names = [point[0] for point in points]
    means = charts.dots(names, {"mean": [point[3] for point in points]}, "AUROC")
    trade = charts.accuracy_against_cost(points, 3.2 + 0.06 * min(len(points), 30))
    note = "Up and to the left is better; the dotted line is guessing."
    return [
        Plot("accuracy-against-cost", "Accuracy against cost", trade, note),
        Plot("mean-auroc", "Mean AUROC", means, INTERVAL_NOTE),
    ]


def _ranking(sweep: SweepSummary) -> Table:
    rows = [
        [
            v,
            *(_ranged(sweep, v, key) for key in RANKING_KEYS),
            sweep.mean(v, "metrics", "localisation_auroc"),
        ]
        for v in sweep.variants
    ]
    return Table(
        "ranking",
        "Ranking, whatever the threshold",
        [_MODEL, *RANKING_COLUMNS, LOCALISATION],
        rows,
        INTERVAL_NOTE,
    )


def _alarms(sweep: SweepSummary) -> Table:
    keys = ("share_caught", "false_alarms_per_min", "normal_time_in_alarm", "median_delay_ms")
    means = {v: [sweep.mean(v, "metrics", "alarms", key) for key in keys] for v in sweep.variants}
    rows = [[v, *values, scaled(delay_ms, 1e-3)] for v, (*values, delay_ms) in means.items()]
    note = "Thresholds were set on held-out normal data. The delay is that of anomalies caught."
    return Table(
        "alarms",
        "Alarms, at the calibrated threshold",
        [_MODEL, CAUGHT, FALSE_ALARMS, IN_ALARM, DELAY],
        rows,
        note,
    )


def _cost(sweep: SweepSummary) -> Table:
    columns = {
        ("ops", "ops_per_50ms"): OPS,
        ("ops", "host_ops_per_50ms"): Column("Of which on the host", si),
        ("timing", "cpu_ms_per_50ms"): Column("CPU ms to score 50 ms", rough),
        ("training", "cpu_s"): Column("CPU s to train", rough),
        ("training", "effort"): Column("Training effort", rough),
    }
    rows = [[v, *(sweep.mean(v, *keys) for keys in columns)] for v in sweep.variants]
    note = "Means for one scenario. An effort of 1 is a model's full amount of training."
    return Table("cost", "Operations and time", [_MODEL, *columns.values()], rows, note)


def _arithmetic(sweep: SweepSummary) -> Table:
    return arithmetic_table(
        {
            v: {form: sweep.mean(v, "arithmetic_uj_per_50ms", form) for form in PRECISIONS}
            for v in sweep.variants
        }
    )


def _scenario(sweep: SweepSummary, number: int, scenario: str) -> Section:
    suffix = f"-{number}-" + re.sub(r"[^a-z0-9]+", "-", scenario.lower())[-40:].strip("-")
    kinds = sweep.kinds(scenario)
    auroc = {v: sweep.mean(v, "metrics", "auroc", scenario=scenario) for v in sweep.variants}
    ranked = sorted((v for v in auroc if auroc[v] is not None), key=lambda v: -(auroc[v] or 0))
    blocks: list[Block] = []
    if ranked:
        rows = [
            [
                v,
                *(
                    sweep.mean(v, "metrics", "by_kind", k, "auroc", scenario=scenario)
                    for k in kinds
                ),
                _ranged(sweep, v, "auroc", scenario),
            ]
            for v in ranked
        ]
        columns = [_MODEL, *(Column(name, fixed) for name in [*kinds, "Mean"])]
        curves = {
            v: mean_curves(*(m for trial in sweep.trials[v, scenario] if (m := trial["metrics"])))
            for v in ranked[:_MAX_CURVES]
        }
        blocks = [
            Table(f"kinds{suffix}", f"AUROC by kind on {scenario}", columns, rows),
            *curve_plots(suffix, f"on {scenario}", curves),
        ]
    intro = "Means over seeds." + f" The curves are those of the best {_MAX_CURVES} models." * (
        len(ranked) > _MAX_CURVES
    )
    return Section(f"scenario{suffix}", scenario, intro, blocks)


def _unfinished(sweep: SweepSummary) -> Table:
    keys = ("variant", "scenario", "seed", "status", "error")
    columns = [_MODEL, *(Column(key.capitalize()) for key in keys[1:])]
    rows = [picked(trial, keys) for trial in sweep.unfinished]
    return Table("unfinished", "Trials without a result", columns, rows).without_empty_columns()
