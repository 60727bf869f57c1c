"""The report of one run: a plain answer, and then the evidence."""

from oddspike.report.pages.figures import (
    AUROC,
    CAUGHT,
    DELAY,
    FALSE_ALARMS,
    INTERVAL_NOTE,
    OPS,
    chip_name,
    counted,
    picked,
    scaled,
    with_interval,
)
from oddspike.report.pages.page import Card, Page
from oddspike.report.pages.tables import Column, Table, fixed, percent, rough, si, whole
from oddspike.report.plots.timelines import WINDOW_S
from oddspike.report.sections import chip, clips, cost, detection
from oddspike.report.sections.energy import energy
from oddspike.report.sections.repeat import repeat
from oddspike.store import RunFolder


def run_page(run: RunFolder) -> Page:
    """The page of a stored run."""
    results, source = run.results, run.results["source"]
    width, height = source["sensor_size"][:2]
    subtitle = [
        "Simulated scene" if source["kind"] == "scenario" else "Dataset folder",
        f"{width}×{height} pixels",
        f"{rough(source['train_s'])} s of normal activity to learn from",
        counted(len(results["clips"]), "test clip"),
    ]
    answer = [_detection_answer(run), _cost_answer(run), run.deploy and chip.verdict(run.deploy)]
    sections = [
        detection.detection(run),
        detection.by_kind(run),
        clips.score_timelines(run),
        clips.animations(run),
        clips.mistakes(run),
        cost.operations(run),
        cost.spikes(run),
        cost.latency(run),
        energy(run),
        *([chip.fit(run.deploy)] if run.deploy else []),
        repeat(results, [_training_table(run)]),
    ]
    return Page(
        source["name"],
        " · ".join(subtitle),
        [sentence for sentence in answer if sentence],
        _cards(run),
        [_overview(run).without_empty_columns()],
        _cautions(run),
        sections,
    )


def _detection_answer(run: RunFolder) -> str:
    name = run.headline
    if name not in run.metrics and (scored := run.clips.get(name)):
        n_alarms = sum(int(clip.false_alarms().sum()) for clip in scored)
        seconds = sum(len(clip.score) for clip in scored) * WINDOW_S
        return (
            f"{name} raised {counted(n_alarms, 'alarm')} in {rough(seconds)} s of test recordings. "
            "Whether it was right is unknown, since no anomaly is labelled."
        )
    if name not in run.metrics:
        return (
            f"{name} is trained and calibrated. How well it detects is unknown: that needs "
            "recordings in test/, and labels.csv."
        )
    alarms = run.metrics[name]["alarms"]
    n_false, normal_s = counted(alarms["false_alarms"], "false alarm"), rough(alarms["normal_s"])
    false = f"raised {n_false} in {normal_s} s of normal activity"
    if not alarms["anomalies"]:
        return f"{name} {false}. The test clips hold no anomaly to catch."
    caught = f"{name} caught {alarms['caught']:,} of {alarms['anomalies']:,} anomalies"
    if (delay_ms := alarms["median_delay_ms"]) is not None:
        caught += f", typically {si(delay_ms / 1e3, 's')} after they began"
    if not alarms["normal_s"]:
        return f"{caught}. The test clips hold no normal activity on which to count false alarms."
    return f"{caught}, and {false}."


def _cost_answer(run: RunFolder) -> str:
    """The headline model's accuracy and cost, beside those of its best baseline."""
    auroc = {name: m["auroc"] for name, m in run.metrics.items() if m["auroc"] is not None}
    if run.headline not in auroc:
        return ""
    ops = {name: run.models[name]["ops"]["ops_per_50ms"] for name in auroc}
    own_auroc, own_ops = auroc.pop(run.headline), ops[run.headline]
    text = (
        f"It reaches an AUROC of {fixed(own_auroc)} with {si(own_ops)} operations for each 50 ms."
    )
    if not auroc:
        return text
    other = max(auroc, key=auroc.__getitem__)
    standing = "does better:" if auroc[other] > own_auroc else "reaches"
    figures = f"{fixed(auroc[other])} with {si(ops[other])}"
    if (effort := run.models[other]["training"]["effort"]) < 1:
        figures += f", after {100 * effort:g}% of its usual training"
    return f"{text} The best other model, {other}, {standing} {figures}."


def _cards(run: RunFolder) -> list[Card]:
    cards, entry = [], run.models[run.headline]
    if metrics := entry["metrics"]:
        alarms = metrics["alarms"]
        if metrics["auroc"] is not None:
            figure, interval = AUROC.parts(with_interval(metrics, "auroc"))
            cards.append(
                Card(
                    "AUROC",
                    figure,
                    f"{interval}, the 95% interval" if interval else "0.5 is guessing",
                )
            )
        if (caught := alarms["share_caught"]) is not None:
            detail = f"{alarms['caught']:,} of {alarms['anomalies']:,}"
            cards.append(Card(CAUGHT.title, percent(caught), detail))
        rate, in_alarm = alarms["false_alarms_per_min"], alarms["normal_time_in_alarm"]
        if rate is not None and in_alarm is not None:
            detail = f"a minute; in alarm for {percent(in_alarm)} of normal time"
            cards.append(Card("False alarms", rough(rate), detail))
    detail = "for each 50 ms"
    if run.deploy:
        detail += f"; {rough(run.deploy['dense_twin']['ops_ratio'])}× as many if dense"
    cards.append(Card("Operations", si(entry["ops"]["ops_per_50ms"]), detail))
    if deploy := run.deploy:
        fits, estimate = deploy["fits"], deploy["estimate"]
        cards.append(
            Card(
                f"One {chip_name(deploy['target'])} chip",
                "Fits" if fits else "Too big",
                f"{counted(deploy['cores'], 'core')}, by published limits",
                estimated=True,
                bad=not fits,
            )
        )
        power = Column("", unit="W", estimated=True).parts(scaled(estimate["power_mw"], 1e-3))
        chips = counted(estimate["chips"], f"{chip_name(estimate['chip'])} chip")
        detail = f"{power[1]} on {chips}, with the host"
        cards.append(Card("Estimated power", power[0], detail, estimated=True))
    return cards


def _overview(run: RunFolder) -> Table:
    columns = [
        Column("Model"),
        AUROC,
        CAUGHT,
        FALSE_ALARMS,
        DELAY,
        OPS,
        Column("Times real time", rough),
        Column("Runs on a chip"),
    ]
    rows = []
    for name, entry in run.models.items():
        alarms = entry["metrics"]["alarms"] if entry["metrics"] else None
        on_chip = "not checked" if entry["spiking"] else "not spiking"
        if name == run.headline and run.deploy:
            on_chip = "fits" if run.deploy["fits"] else "too big"
        rows.append(
            [
                name,
                with_interval(entry["metrics"], "auroc"),
                alarms and alarms["share_caught"],
                alarms and alarms["false_alarms_per_min"],
                scaled(alarms and alarms["median_delay_ms"], 1e-3),
                entry["ops"]["ops_per_50ms"],
                entry["timing"]["realtime_factor"],
                on_chip,
            ]
        )
    return Table(
        "summary", "Every model at a glance", columns, rows, INTERVAL_NOTE if run.metrics else ""
    )


def _cautions(run: RunFolder) -> list[str]:
    results = run.results
    texts = [results["shortened"], *results["notes"]]
    texts += [f"{name} failed: {message}" for name, message in results["failed"].items()]
    metrics = run.metrics.get(run.headline)
    for key, reason in metrics["undefined"].items() if metrics else ():
        if key.startswith("by_kind."):
            texts.append(f"The kind “{key.removeprefix('by_kind.')}” is not ranked. {reason}")
        elif key != "localisation_auroc":
            texts.append(reason)
    return [text for text in texts if text]


def _training_table(run: RunFolder) -> Table:
    columns = {
        "seed": Column("Seed", whole),
        "effort": Column("Effort", rough),
        "train_s": Column("Trained on", unit="s"),
        "held_out_s": Column("Held out", unit="s"),
        "cpu_s": Column("CPU time", unit="s"),
    }
    rows = [
        [name, *picked(entry["training"], columns), run.threshold(name)]
        for name, entry in run.models.items()
    ]
    note = "An effort of 1 is a model's full amount of training."
    return Table(
        "training",
        "Training",
        [Column("Model"), *columns.values(), Column("Threshold", rough)],
        rows,
        note,
    )
