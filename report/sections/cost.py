"""What the models of a run cost on this machine: operations, spikes and time."""

from collections.abc import Mapping, Sequence

from oddspike.metrics import share
from oddspike.report.pages.figures import (
    INTERVAL_NOTE,
    OPS,
    chip_name,
    picked,
    scaled,
    with_interval,
)
from oddspike.report.pages.page import Block, Section
from oddspike.report.pages.tables import Column, Table, percent, rough, si
from oddspike.report.plots import charts, timelines
from oddspike.report.plots.canvas import Plot
from oddspike.results import Deployment, LayerCounts
from oddspike.store import RunFolder

COUNTING_RULE = (
    "Operations are counted while running on the data, by one rule for all models: an accumulate "
    "is 1, a multiply-accumulate 2, and a neuron update 1, even when the neuron is idle. Encoding "
    "and scoring on the host count too."
)
_TWIN_NOTE = "The dense twin is the same network, computing every synapse at every step."


def operations(run: RunFolder) -> Section:
    ops = {name: entry["ops"] for name, entry in run.models.items()}
    points = [
        (name, run.models[name]["spiking"], ops[name]["ops_per_50ms"], with_interval(m, "auroc"))
        for name, m in run.metrics.items()
        if m["auroc"] is not None
    ]
    blocks: list[Block] = []
    if points:
        figure = charts.accuracy_against_cost(points)
        note = f"Up and to the left is better; the dotted line is guessing. {INTERVAL_NOTE}"
        blocks.append(Plot("accuracy-against-cost", "Accuracy against cost", figure, note))
    totals = {name: counts["ops_per_50ms"] for name, counts in ops.items()}
    if run.deploy:
        totals["dense twin"] = run.deploy["dense_twin"]["ops_per_50ms"]
    note = _TWIN_NOTE if run.deploy else ""
    blocks.append(Plot("operations", "Operations for each 50 ms", charts.bars(totals, si), note))
    blocks += _layer_plots(run.headline, ops[run.headline]["layers"])
    blocks += [_layer_table(name, own["layers"], name != run.headline) for name, own in ops.items()]
    return Section("operations", "Operations", COUNTING_RULE, blocks)


def spikes(run: RunFolder) -> Section:
    layers, step_us = run.spikes()
    blocks: list[Block] = []
    if layers:
        note = f"A row for each of up to {timelines.RASTER_ROWS} neurons, among those that fired."
        blocks.append(Plot("raster", "Spike raster", timelines.raster(layers, step_us), note))
    if run.deploy:
        rates = {layer["name"]: layer["spikes_per_50ms"] for layer in run.deploy["layers"]}
        blocks.append(Plot("spikes", "Spikes for each 50 ms", charts.bars(rates, si)))
    intro = f"The activity of {run.headline}'s integer network, layer by layer."
    return Section("spikes", "Spikes", intro, blocks)


def latency(run: RunFolder) -> Section:
    timed = {name: entry["timing"] for name, entry in run.models.items()}
    windows = {name: (t["latency_median_ms"], t["latency_p99_ms"]) for name, t in timed.items()}
    note = "A model keeps up with the camera if it needs under 50 ms."
    blocks: list[Block] = [_time_plot("latency", "Time to score 50 ms of events", windows, note)]
    if run.deploy:
        twin = run.deploy["dense_twin"]
        by_engine = {
            "fast engine": run.deploy["latency"],
            "dense twin, int8": twin["int8"],
            "dense twin, fp32": twin["fp32"],
        }
        steps = {name: (t["step_median_ms"], t["step_p99_ms"]) for name, t in by_engine.items()}
        note = f"{_TWIN_NOTE} It is timed in onnxruntime."
        blocks.append(_time_plot("step-time", f"Time for one step of {run.headline}", steps, note))
    blocks.append(_speed_table(run))
    if run.deploy:
        blocks.append(_alarm_latency_table(run.deploy))
    intro = f"Times were measured on {run.results['repeat']['cpu']}. Those on a chip are estimates."
    return Section("latency", "Latency", intro, blocks)


def _sparsity(layer: LayerCounts) -> float | None:
    return share(layer["sites"] - layer["active_sites"], layer["sites"])


def _layer_name(layer: LayerCounts) -> str:
    return layer["name"] + " (host)" * layer["on_host"]


def _layer_plots(model: str, layers: list[LayerCounts]) -> list[Plot]:
    series: dict[str, list[charts.Value]] = {
        "counted": [layer["ops"] for layer in layers],
        "if dense": [2 * layer["dense_multiply_accumulates"] or None for layer in layers],
    }
    names = [_layer_name(layer) for layer in layers]
    figure = charts.dots(names, series, "Operations for each 50 ms", log_unit="")
    plots = [Plot("operations-by-layer", f"Operations of {model}, by layer", figure)]
    if quiet := {_layer_name(layer): _sparsity(layer) for layer in layers if layer["sites"]}:
        note = "The share of a layer's positions that have no output."
        plots.append(
            Plot(
                "sparsity",
                f"Sparsity of {model}, by layer",
                charts.bars(quiet, percent, full=1),
                note,
            )
        )
    return plots


def _layer_table(model: str, layers: list[LayerCounts], folded: bool) -> Table:
    counts = {
        "spikes": Column("Spikes", si),
        "accumulates": Column("Accumulates", si),
        "multiply_accumulates": Column("Multiply-accumulates", si),
        "neuron_updates": Column("Neuron updates", si),
        "ops": OPS,
        "dense_multiply_accumulates": Column("Multiply-accumulates if dense", si),
    }
    totals = map(sum, zip(*(picked(layer, counts) for layer in layers), strict=True))
    used = {key: total for key, total in zip(counts, totals, strict=False) if total}
    rows = [[_layer_name(layer), _sparsity(layer), *picked(layer, used)] for layer in layers]
    rows.append(["total", None, *used.values()])
    columns = [Column("Layer"), Column("Sparsity", percent), *(counts[key] for key in used)]
    return Table(
        f"layers-{model}", f"{model}, by layer, for each 50 ms", columns, rows, folded=folded
    ).without_empty_columns()


def _time_plot(
    name: str, title: str, times_ms: Mapping[str, Sequence[float | None]], note: str
) -> Plot:
    series = {
        label: [scaled(pair[i], 1e-3) for pair in times_ms.values()]
        for i, label in enumerate(("median", "99th percentile"))
    }
    return Plot(name, title, charts.dots(list(times_ms), series, "", log_unit="s"), note)


def _speed_table(run: RunFolder) -> Table:
    times = {
        "latency_median_ms": "Median",
        "latency_p99_ms": "99th percentile",
        "cpu_ms_per_50ms": "CPU time, in bulk",
    }
    columns = [Column("Model"), Column("Engine"), *(Column(t, unit="s") for t in times.values())]
    rows = [
        [
            name,
            entry["engine"],
            *(scaled(ms, 1e-3) for ms in picked(entry["timing"], times)),
            entry["timing"]["realtime_factor"],
        ]
        for name, entry in run.models.items()
    ]
    return Table(
        "speed",
        "Scoring 50 ms of events on this machine",
        [*columns, Column("Times real time", rough)],
        rows,
    )


def _alarm_latency_table(deploy: Deployment) -> Table:
    host, chip = deploy["latency"], deploy["estimate"]
    rows = [
        ["one step", scaled(host["step_median_ms"], 1e-3), scaled(chip["step_time_us"], 1e-6)],
        [
            "event to alarm",
            scaled(host["event_to_alarm_ms"], 1e-3),
            scaled(chip["event_to_alarm_ms"], 1e-3),
        ],
    ]
    columns = [
        Column("Time"),
        Column("This machine", unit="s"),
        Column(f"On {chip_name(chip['chip'])}", unit="s", estimated=True),
    ]
    note = (
        f"A step holds {si(deploy['step_us'] / 1e6, 's')} of events. An event waits for its window "
        "to close, and then for the work on it; the range runs from the best case to the worst."
    )
    return Table("event-to-alarm", "From event to alarm", columns, rows, note)
