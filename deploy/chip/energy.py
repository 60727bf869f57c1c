"""Energy and time on a chip, from measured counts and published constants."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddspike.deploy.chip.activity import NEURON_WORK, SYNAPSE_WORK, measure_activity
from oddspike.deploy.chip.arithmetic import arithmetic_energy_uj
from oddspike.deploy.chip.mapping import Fit, fit
from oddspike.deploy.chip.target import Costs, Target, load_target
from oddspike.deploy.rules import shapes
from oddspike.network import Network
from oddspike.ops import LayerOps
from oddspike.recording import WINDOW_US
from oddspike.registers import sends_values
from oddspike.spikes import Spikes

Range = dict[str, float]
"""An estimate's ``value``, between its ``low`` and its ``high``."""

_STAND_IN = "loihi1"
_PARTS = {
    "synapses": ("conv_synapse", "dense_synapse"),
    "neurons": ("idle_neuron", "active_neuron"),
    "spikes": ("spike", "message"),
}


def spread(values: Sequence[float]) -> Range:
    """The first is the estimate, and all of them span its range."""
    return {"low": float(min(values)), "value": float(values[0]), "high": float(max(values))}


def total(*ranges: Range, factor: float = 1.0) -> Range:
    return {key: factor * sum(part[key] for part in ranges) for key in ranges[0]}


def estimate(
    network: Network,
    inputs: Spikes,
    step_us: int,
    target: Target | str = _STAND_IN,
    host_ops: Sequence[LayerOps] = (),
    host_ms: float = 0.0,
) -> dict[str, Any]:
    """Energy, power and time for each 50 ms of this input, as JSON.

    Args:
        network: The integer network.
        inputs: Typical input, at least one step of it.
        step_us: The mean time from one step to the next.
        target: A chip, its name or its file. Without costs of its own, Loihi 1 stands in for it.
        host_ops: The host's counted work for 50 ms.
        host_ms: The host's measured CPU time for 50 ms.
    """
    asked = load_target(target)
    chip = asked if asked.costs else load_target(_STAND_IN)
    placed = fit(network, chip)
    steps = WINDOW_US / step_us
    work = measure_activity(network, placed, inputs, period=min(max(round(steps), 1), 16))
    counts = {kind: steps * by_core.sum(axis=1).mean() for kind, by_core in work.items()}
    dynamic = {
        part: spread([1e-6 * sum(counts[k] * getattr(c, k).pj for k in kinds) for c in chip.costs])
        for part, kinds in _PARTS.items()
    }
    parts = [_part(name, uj, chip.costs[0].source) for name, uj in dynamic.items()]
    parts.append(_static(placed))
    if host_ops or host_ms:
        parts.append(_host(host_ops, host_ms, asked.host_core_w))
    energy = total(*(part["uj_per_50ms"] for part in parts))
    step_time = spread([time_us for costs in chip.costs for time_us in _step_times_us(work, costs)])
    note = (
        f"No figures for each operation are known for {asked.name}, so energy and time are for "
        f"{chip.name}, on {placed.chips} chip(s). "
    )
    obstacles = placed.obstacles if chip is asked else ()
    if chip is not asked and any(sends_values(network, name) for name in shapes(network)):
        note += f"A graded spike is priced as a binary one, although {chip.name} has none."
    return {
        "chip": chip.name,
        "chips": placed.chips,
        "cores": placed.cores,
        "note": " ".join([note * (chip is not asked), *obstacles]).strip() or None,
        "sources": [costs.source for costs in chip.costs],
        "energy_parts": parts,
        "energy_uj_per_50ms": energy,
        "dynamic_energy_uj_per_50ms": total(*dynamic.values()),
        "power_mw": total(energy, factor=1e3 / WINDOW_US),
        "step_time_us": step_time,
        "real_time": step_time["high"] <= step_us,
    }


def _part(name: str, uj: Range, source: str) -> dict[str, Any]:
    return {"name": name, "uj_per_50ms": uj, "source": source}


def _static(placed: Fit) -> dict[str, Any]:
    powers_mw = [costs.static_mw for costs in placed.target.costs]
    shares = placed.chips, placed.cores / placed.target.cores
    uj = spread([mw * share * WINDOW_US / 1e3 for share in shares for mw in powers_mw])
    source = f"an assumed {powers_mw[0]:g} mW a chip; the low end counts only the cores in use"
    return _part("static", uj, source)


def _host(ops: Sequence[LayerOps], time_ms: float, core_w: float) -> dict[str, Any]:
    uj = spread([1e3 * time_ms * core_w, arithmetic_energy_uj(ops)["fp32"]])
    source = f"measured time at an assumed {core_w:g} W; the low end is its arithmetic alone"
    return _part("host", uj, source)


def _step_times_us(work: dict[str, np.ndarray], costs: Costs) -> list[float]:
    """A step lasts as long as its busiest core, whose neurons and synapses may work side by side.

    The first time is a mean step if they do; the second is the worst step if they take turns.
    """
    neurons, synapses = (
        sum(work[kind] * getattr(costs, kind).ns for kind in kinds)
        for kinds in (NEURON_WORK, SYNAPSE_WORK)
    )
    times_ns = np.maximum(neurons, synapses).max(axis=1).mean(), np.max(neurons + synapses)
    return [(time_ns + costs.barrier_ns) / 1e3 for time_ns in times_ns]
