"""The verbs' results, as text for people."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

Result = Mapping[str, Any]
_METRICS = {"AUROC": "auroc", "AP": "ap", "EER": "eer", "F1": "f1"}


def fields(result: Result) -> str:
    """One line for each value."""
    width = max(map(len, result))
    return "\n".join(f"{key:<{width}}  {_plain(key, value)}" for key, value in result.items())


def model(result: Result) -> str:
    width, height, _ = result["sensor_size"]
    levels, training = result["calibration"], result.get("training")
    lines = [f"Saved {result['model']} for {width}×{height} in {result['folder']}"]
    if training:
        lines.append(f"Trained on {training['train_s']:g} s of data in {training['wall_s']:.1f} s.")
    lines.append(
        f"Threshold {levels['threshold']:.4g}, set on {levels['normal_s']:g} s of normal data for "
        f"{levels['false_alarms_per_min']:g} false alarm(s) a minute. "
        f"{result['hot_pixels']} hot pixel(s) masked."
    )
    return "\n".join([*lines, _catches(result)])


def _catches(result: Result) -> str:
    found, before = result["synthetic_anomalies"], result.get("synthetic_anomalies_before")
    if not found["anomalies"]:
        return "The normal data are too short to try synthetic anomalies on."
    count = "{caught} of {anomalies}".format_map
    kinds = ", ".join(f"{kind} {count(row)}" for kind, row in found["by_kind"].items())
    was = f" Before: {count(before)}." if before else ""
    return f"Catches {count(found)} synthetic anomalies: {kinds}.{was}"


def alarm(found: Result) -> str:
    return (
        f"alarm  {found['start_s']:8.2f} s to {found['end_s']:8.2f} s  "
        f"peak {found['peak_score']:.4g} at x={found['x_px']} y={found['y_px']}"
    )


def detection(result: Result) -> str:
    return (
        f"{len(result['alarms'])} alarm(s) in {result['duration_s']:g} s, covering "
        f"{result['time_in_alarm']:.1%} of it. Peak {result['peak_score']:.4g}, threshold "
        f"{result['threshold']:.4g}. Scored in {result['wall_s']:.1f} s ({result['engine']})."
    )


def evaluation(result: Result) -> str:
    kinds = [*result["by_kind"].items(), ("mean", result | result["alarms"] | _metrics(result))]
    rows = [
        [
            kind,
            *(_number(value) for value in _metrics(row).values()),
            f"{row['caught']}/{row['anomalies']}",
            _number(row["median_delay_ms"], ".0f"),
        ]
        for kind, row in kinds
    ]
    lines = [_table(["kind", *_METRICS, "caught", "delay ms"], rows), ""]
    if result["ci95"]:
        lines.append(
            "95% interval of the mean AUROC: {:.3f} to {:.3f}.".format(*result["ci95"]["auroc"])
        )
    if "auroc" in result["undefined"]:
        lines.append(result["undefined"]["auroc"])
    alarms = result["alarms"]
    in_alarm = alarms["normal_time_in_alarm"]
    lines += [
        f"{alarms['false_alarms']} false alarm(s) in {alarms['normal_s']:g} s of normal activity"
        + ("." if in_alarm is None else f", of which {in_alarm:.1%} is in alarm."),
        f"{result['ops_per_50ms']:,.0f} operations for each 50 ms, "
        f"{result['host_ops_per_50ms']:,.0f} of them in encoding and scoring.",
    ]
    return "\n".join(lines)


def deployment(result: Result) -> str:
    layers = [
        [
            layer["name"],
            *(f"{layer[key]:,.0f}" for key in ("neurons", "cores", "spikes_per_50ms")),
            f"{layer['synaptic_ops_per_50ms']:,.0f}",
            f"{layer['sparsity']:.2%}",
        ]
        for layer in result["layers"]
    ]
    resources = [
        [row["name"], f"{row['used']:,}", f"{row['available']:,}"]
        for row in result["fit"]["resources"]
    ]
    latency, estimate = result["latency"], result["estimate"]
    lines = [
        _table(["layer", "neurons", "cores", "spikes/50 ms", "synops/50 ms", "sparsity"], layers),
        "",
        _table([result["target"], "used", "available"], resources),
        "",
        *_verdict(result),
        *result["fit"]["advice"],
        f"Measured: {result['ops_per_50ms']:,.0f} operations for each 50 ms; a step takes "
        f"{latency['step_median_ms']:.3g} ms on this host ({latency['step_p99_ms']:.3g} at the "
        "99th percentile).",
        f"Estimated for {estimate['chip']}: {_span(estimate['power_mw'])} mW in all, and "
        f"{_span(estimate['dynamic_energy_uj_per_50ms'])} µJ of dynamic energy for each 50 ms.",
    ]
    return "\n".join(lines)


def run(out: str, result: Result) -> str:
    rows = [
        [
            name,
            *(_number(value) for value in _metrics(entry["metrics"] or {}).values()),
            f"{entry['ops']['ops_per_50ms']:,.0f}",
            f"{entry['training']['cpu_s']:.0f}",
        ]
        for name, entry in result["models"].items()
    ]
    lines = [
        _table(["model", *_METRICS, "ops/50 ms", "training CPU-s"], rows),
        "",
        *(f"{name} failed: {why}" for name, why in result["failed"].items()),
        *(_verdict(result["deploy"]) if result["deploy"] else []),
        *filter(None, [result["shortened"]]),
        f"Report: {Path(out) / 'report.html'}",
    ]
    return "\n".join(lines)


def sweep(out: str, result: Result) -> str:
    scenarios = list(dict.fromkeys(trial["scenario"] for trial in result["cells"]))
    rows = [
        [
            row["variant"] + ("" if row["complete"] else " *"),
            *(_number(row["by_scenario"].get(name, {}).get("auroc")) for name in scenarios),
            _number(row["auroc"]),
            f"{row['ops_per_50ms']:,.0f}",
            f"{row['train_cpu_s']:.0f}",
        ]
        for row in result["table"]
    ]
    lines = [_table(["AUROC", *scenarios, "mean", "ops/50 ms", "training CPU-s"], rows), ""]
    if not all(row["complete"] for row in result["table"]):
        lines.append("* Some of its trials are not finished.")
    lines += [
        f"{trial['variant']} on {trial['scenario']}, seed {trial['seed']}, failed: {trial['error']}"
        for trial in result["cells"]
        if trial["status"] == "failed"
    ]
    lines.append(
        "Trials: {made} made, {reused} reused, {failed} failed.".format(**result["this_time"])
    )
    return "\n".join([*lines, f"Report: {Path(out) / 'report.html'}"])


def _verdict(deployed: Result) -> list[str]:
    """Whether Lava agrees, and whether the network fits."""
    check, chips = deployed["verification"], deployed["fit"]["chips"]
    if check["install"]:
        agreement = f"Not verified, as Lava is not installed: {check['install']}"
    else:
        agreement = (
            f"Lava: {deployed['spike_mismatches']:,} of {deployed['spikes_compared']:,} spikes "
            f"differ in {check['steps']:,} steps."
        )
    if check["first_difference"]:
        agreement += " First: {engine}, layer {layer}, step {step}.".format(
            **check["first_difference"]
        )
    fit = "Fits one" if deployed["fits"] else "Does not fit one"
    return [
        agreement,
        f"{fit} {deployed['target']} chip: {deployed['cores']} cores on {chips} chip(s).",
    ]


def _metrics(row: Result) -> dict[str, float | None]:
    return {key: row.get(key) for key in _METRICS.values()}


def _number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def _span(estimate: Result) -> str:
    return "{value:,.1f} ({low:,.1f} to {high:,.1f})".format(**estimate)


def _plain(key: str, value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_plain(name, item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(_plain(key, item) for item in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.6g}" if abs(value) < 1e5 else f"{value:,.0f}"
    if isinstance(value, int) and key.endswith(("events", "bytes")):
        return f"{value:,}"
    return "-" if value is None else str(value)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Names at the left, and figures aligned at the right."""
    lines = [header, *rows]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, figures, widths)]) for name, *figures in lines
    )
