"""How well the models of a run rank anomalies, overall and by kind."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oddspike.report.pages.figures import (
    CAUGHT,
    DELAY,
    FALSE_ALARMS,
    IN_ALARM,
    INTERVAL_NOTE,
    LOCALISATION,
    RANKING_COLUMNS,
    RANKING_KEYS,
    picked,
    scaled,
    with_interval,
)
from oddspike.report.pages.page import Block, Section
from oddspike.report.pages.tables import Column, Table, fixed, percent, rough, whole
from oddspike.report.plots import charts
from oddspike.report.plots.canvas import Plot
from oddspike.results import Metrics
from oddspike.store import RunFolder

_MAX_PLOTTED_KINDS = 24


def detection(run: RunFolder) -> Section:
    blocks: list[Block] = []
    if ranked := _ranked(run):
        means = {name: mean_curves(metrics) for name, metrics in ranked.items()}
        blocks += [_ranking_table(ranked), *curve_plots("", "by model", means)]
    if run.metrics:
        blocks.append(_alarm_table(run))
    intro = (
        "Every model gives each 50 ms a score, from past events alone. AUROC is the chance that "
        "an anomalous window outscores a normal one: 0.5 is guessing, and 1 is perfect. Each "
        "figure and curve is the mean over the kinds of anomaly."
    )
    return Section("detection", "Detection", intro, blocks)


def by_kind(run: RunFolder) -> Section:
    blocks: list[Block] = []
    if ranked := _ranked(run):
        own = ranked[run.headline]["by_kind"]
        weakest = sorted((k for k in own if own[k]["curves"]), key=lambda k: own[k]["auroc"] or 0)
        kinds = sorted(weakest[:_MAX_PLOTTED_KINDS])
        series = {
            name: [with_interval(metrics["by_kind"][kind], "auroc") for kind in kinds]
            for name, metrics in ranked.items()
        }
        note = INTERVAL_NOTE + (" Only the weakest kinds are drawn." * (len(kinds) < len(weakest)))
        caught = {kind: own[kind]["share_caught"] for kind in kinds}
        curves = {kind: own[kind]["curves"] for kind in kinds}
        blocks = [
            Plot("auroc-by-kind", "AUROC by kind", charts.dots(kinds, series, "AUROC"), note),
            Plot(
                "caught-by-kind",
                f"Anomalies caught by {run.headline}",
                charts.bars(caught, percent, full=1),
                "The share during which an alarm sounded, at the calibrated threshold.",
            ),
            *curve_plots("-by-kind", f"of {run.headline}, by kind", curves),
            *(_kind_table(name, metrics, name != run.headline) for name, metrics in ranked.items()),
        ]
    intro = (
        "A kind's clips are pooled with the normal clips, without normalising any clip. A window "
        "is anomalous when the anomaly lasts for at least half of it."
    )
    return Section("kinds", "By kind", intro, blocks)


def mean_curves(*evaluations: Metrics) -> dict[str, np.ndarray]:
    """Both curves, averaged over the kinds of each evaluation and then over the evaluations."""
    curves: list[list[Any]] = [
        [row["curves"] for row in e["by_kind"].values() if row["curves"]] for e in evaluations
    ]
    return {
        key: np.mean([np.mean([kind[key] for kind in kinds], 0) for kinds in curves], 0)
        for key in curves[0][0]
    }


def curve_plots(suffix: str, of: str, by_name: Mapping[str, Any]) -> list[Plot]:
    """Both plots of some named ``Curves``. ``suffix`` ends their names, and ``of`` their titles."""
    roc, precision = (
        {name: curves[key] for name, curves in by_name.items()}
        for key in ("tpr_by_fpr", "precision_by_recall")
    )
    return [
        Plot(
            f"roc{suffix}",
            f"ROC {of}",
            charts.curves(roc, "False-positive rate", "True-positive rate", True),
        ),
        Plot(
            f"precision-recall{suffix}",
            f"Precision and recall {of}",
            charts.curves(precision, "Recall", "Precision", False),
        ),
    ]


def _ranked(run: RunFolder) -> dict[str, Metrics]:
    return {name: m for name, m in run.metrics.items() if m["auroc"] is not None}


def _ranking_table(ranked: dict[str, Metrics]) -> Table:
    columns = [Column("Model"), *RANKING_COLUMNS, Column("Best accuracy", fixed), LOCALISATION]
    rows = [
        [
            name,
            *(with_interval(m, key) for key in (*RANKING_KEYS, "accuracy")),
            m["localisation_auroc"],
        ]
        for name, m in ranked.items()
    ]
    note = (
        f"{INTERVAL_NOTE} AP is average precision, and EER the equal error rate, for which lower "
        "is better. Best F1 and best accuracy are the highest that any threshold gives. "
        "Localisation ranks the pixels that have events by the anomaly map."
    )
    return Table("ranking", "Ranking, whatever the threshold", columns, rows, note)


def _alarm_table(run: RunFolder) -> Table:
    columns = [
        Column("Model"),
        CAUGHT,
        DELAY,
        FALSE_ALARMS,
        Column("Rate asked for", rough),
        IN_ALARM,
    ]
    columns += [Column(title, fixed) for title in ("Precision", "Recall", "F1")]
    rows = []
    for name, metrics in run.metrics.items():
        alarms, asked = metrics["alarms"], run.models[name]["calibration"]["false_alarms_per_min"]
        delay_s = scaled(alarms["median_delay_ms"], 1e-3)
        rest = picked(alarms, ("normal_time_in_alarm", "precision", "recall", "f1"))
        rows.append(
            [name, alarms["share_caught"], delay_s, alarms["false_alarms_per_min"], asked, *rest]
        )
    normal_s = run.metrics[run.headline]["alarms"]["normal_s"]
    note = (
        "Each threshold was set on normal data that was held out of training, never on these "
        "clips. The delay runs from an anomaly's onset to the end of its first window in alarm. "
        f"A false alarm is one that begins while nothing is wrong, which is {rough(normal_s)} s "
        "of these clips."
    )
    return Table("alarms", "Alarms, at the calibrated threshold", columns, rows, note)


def _kind_table(model: str, metrics: Metrics, folded: bool) -> Table:
    columns = [
        Column("Kind"),
        Column("Clips", whole),
        *RANKING_COLUMNS,
        LOCALISATION,
        CAUGHT,
        DELAY,
    ]
    rows = [
        [
            kind,
            row["clips"],
            *(with_interval(row, key) for key in RANKING_KEYS),
            row["localisation_auroc"],
            row["share_caught"],
            scaled(row["median_delay_ms"], 0.001),
        ]
        for kind, row in metrics["by_kind"].items()
    ]
    return Table(f"kinds-{model}", f"{model}, by kind", columns, rows, INTERVAL_NOTE, folded)
