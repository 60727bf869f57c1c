"""A deployment: whether Lava agrees, and whether the network fits."""

from oddspike.metrics import share
from oddspike.report.pages.figures import chip_name, counted, picked
from oddspike.report.pages.page import Block, Facts, Section
from oddspike.report.pages.tables import Column, Table, percent, si, whole
from oddspike.report.plots import charts
from oddspike.report.plots.canvas import Plot
from oddspike.results import Deployment, MappedLayer


def verdict(deploy: Deployment) -> str:
    """Whether the network fits, and whether Lava agrees, in plain sentences."""
    cores, target = counted(deploy["cores"], "core"), chip_name(deploy["target"])
    fit = (
        f"By the published limits, it fits one {target} chip, on {cores}."
        if deploy["fits"]
        else f"By the published limits, it does not fit one {target} chip: it needs {cores}."
    )
    return f"{fit} {_agreement(deploy)}"


def fit(deploy: Deployment) -> Section:
    resources = deploy["fit"]["resources"]
    used = {_words(r["name"]): share(r["used"], r["available"]) for r in resources}
    cores = {layer["name"]: layer["cores"] for layer in deploy["layers"]}
    facts = {
        "Check in Lava": _agreement(deploy),
        "To make it fit": " ".join(deploy["fit"]["advice"]),
        "Assumptions": " ".join(deploy["fit"]["assumptions"]),
        "Source of the limits": deploy["fit"]["source"],
    }
    blocks: list[Block] = [
        Plot(
            "chip-use",
            f"Use of one {chip_name(deploy['target'])} chip",
            charts.bars(used, percent, True, full=1),
            estimated=True,
        ),
        Plot("cores", "Cores by layer", charts.bars(cores, whole, True), estimated=True),
        Table(
            "resources",
            "Used against available",
            [
                Column("Resource"),
                Column("Used", whole, estimated=True),
                Column("Available", whole, estimated=True),
            ],
            [[_words(r["name"]), r["used"], r["available"]] for r in resources],
        ),
        _mapping_table(deploy["layers"]),
        Facts("Method", {name: text for name, text in facts.items() if text}),
    ]
    intro = (
        "The integer network, counted against the chip's published limits. No compiler checked it."
    )
    return Section("chip", "Chip", intro, blocks)


def _words(key: str) -> str:
    return key.replace("_bytes", " (bytes)").replace("_", " ")


def _agreement(deploy: Deployment) -> str:
    check = deploy["verification"]
    steps = counted(check["steps"], "step")
    if first := check["first_difference"]:
        spikes = counted(deploy["spike_mismatches"] or 0, "spike")
        return (
            f"The engines disagree on {spikes} in {steps}, "
            f"first {first['engine']} in layer {first['layer']} at step {first['step']}."
        )
    if check["install"]:
        return f"It was not checked in Lava, which is not installed: {check['install']}"
    if not deploy["spikes_compared"]:
        return f"It gave no spike in the {steps} run in Lava, so that check shows nothing."
    spikes = counted(deploy["spikes_compared"], "spike")
    return f"Lava's simulation of the chip gave exactly the same {spikes} over {steps}."


def _mapping_table(layers: list[MappedLayer]) -> Table:
    columns = {
        "neurons": Column("Neurons", whole),
        "cores": Column("Cores", whole, estimated=True),
        "limited_by": Column("Limited by"),
        "sparsity": Column("Silent share", percent),
        "spikes_per_50ms": Column("Spikes", si),
        "synaptic_ops_per_50ms": Column("Synaptic operations", si),
        "neuron_updates_per_50ms": Column("Neuron updates", si),
    }
    rows = [
        [layer["name"], "×".join(map(str, layer["shape"])), *picked(layer, columns)]
        for layer in layers
    ]
    note = "A shape is channels, height and width. Activity is for each 50 ms."
    return Table(
        "mapping",
        "Layers on the chip",
        [Column("Layer"), Column("Shape"), *columns.values()],
        rows,
        note,
    )
