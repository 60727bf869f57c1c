"""Verifying a spiking detector in Lava, and reporting what it would need and cost on a chip."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from oddspike.data.datasets.folder import DatasetFolder
from oddspike.deploy import FastEngine
from oddspike.deploy.chip import arithmetic, energy
from oddspike.deploy.chip.mapping import Fit, fit
from oddspike.deploy.chip.target import load_target
from oddspike.deploy.engines.verification import verify
from oddspike.deploy.lava.cost import lava_step_s
from oddspike.deploy.profiling import latency
from oddspike.deploy.profiling.dense_twin import twin_ops
from oddspike.deploy.timing import lags, output_lag
from oddspike.detector import Detector
from oddspike.errors import OddspikeError, notify
from oddspike.model import SpikingModel
from oddspike.network import Network
from oddspike.ops import LayerOps, OpCounts
from oddspike.pipeline.backends import backend
from oddspike.pipeline.detectors.assessment import assess, live_latency
from oddspike.pipeline.detectors.loading import load
from oddspike.pipeline.runs.samples import stretch
from oddspike.recording import WINDOW_US, Recording
from oddspike.spikes import Spikes
from oddspike.windowing import cleaned

DEFAULT_STEPS, FEWEST_STEPS, LAVA_BUDGET_S = 300, 20, 30.0
_PROFILED_STEPS = 2000
_WINDOW_MS = WINDOW_US / 1e3


def deploy(
    model: Detector | Path | str,
    data: Path | str,
    *,
    target: Path | str = "loihi2",
    steps: int | None = None,
    sensor_size: Sequence[int] | None = None,
    resize: bool = False,
    time_unit: str | None = None,
    camera: int | None = None,
) -> dict[str, Any]:
    """Verify a network in stock Lava, map it to cores, and count and time its work.

    Args:
        model: A spiking detector, or its folder.
        data: A dataset folder. Its test split is used, or else the first that has recordings.
        target: The name of a chip, or the path of its TOML file.
        steps: How many steps to verify, from the busiest part of the input. By default 300, or
            fewer where Lava would take more than about 30 s.
        sensor_size: Width and height, for recordings that do not state them.
        resize: Whether to scale recordings of another size to the detector's.
        time_unit: The unit of the recordings' times, where they do not state it.
        camera: Which camera to read, where a file holds several.
    """
    if steps is not None and steps < 1:
        raise OddspikeError(f"--steps must be at least 1, not {steps}.")
    chip = load_target(target)
    detector = replace(model, backend=backend()) if isinstance(model, Detector) else load(model)
    if not isinstance(spiking := detector.model, SpikingModel):
        raise OddspikeError(
            f"the model {detector.name!r} has no spiking network to put on a chip. Train 'snn', "
            "or export this one as ONNX."
        )
    network, size = spiking.network, detector.sensor_size
    options: dict[str, Any] = {"time_unit": time_unit, "camera": camera, "expected_size": size}
    folder = DatasetFolder(data, sensor_size, size if resize else None, **options)
    split, recordings = _recordings(detector, folder)
    asked, steps = steps, steps or _affordable_steps(network)
    inputs = _encoded(detector, spiking, recordings, max(steps, _PROFILED_STEPS))
    config = "Loihi1SimCfg" if chip.name == "loihi1" else "Loihi2SimCfg"
    checked = verify(network, _busiest(inputs, steps, spiking.step_us), config)
    if asked and inputs.n_steps < asked:
        notify(f"{data} holds only {inputs.n_steps:,} steps in {split}/, and all were verified.")
    if not (checked["spikes_compared"] or checked["verification"]["install"]):
        notify(
            "the network gave no spike in the verified steps. Give more --steps, or busier data."
        )
    inputs = inputs.steps(0, _PROFILED_STEPS)
    placed, measured = fit(network, chip, inputs), _latency(detector, spiking, recordings, inputs)
    tally: Counter[str] = Counter()
    counting = replace(detector.backend, engine=partial(_CountingEngine, tally))
    scored = assess(replace(detector, backend=counting), recordings)
    n_windows, twin = scored.ops.n_windows, _twin_ops(spiking, scored.ops)
    host_ms = scored.timing["cpu_ms_per_50ms"] - tally["cpu_ns"] / 1e6 / n_windows
    seconds = n_windows * WINDOW_US / 1e6
    return {
        "model": detector.name,
        "target": chip.name,
        "step_us": spiking.step_us,
        "fits": placed.fits,
        "cores": placed.cores,
        "ops_per_50ms": scored.ops.summary()["ops_per_50ms"],
        "messages_in_per_50ms": tally["in"] / n_windows,
        "messages_out_per_50ms": tally["out"] / n_windows,
        **checked,
        "fit": placed.summary(),
        "layers": _layers(network, placed, scored.ops, twin),
        "ops": scored.ops.summary(),
        "measured_on": {"split": split, "recordings": len(recordings), "seconds": seconds},
        "latency": measured,
        "estimate": _estimate(spiking, inputs, placed, scored.ops, host_ms, measured),
        "dense_twin": _dense_twin(network, scored.ops, twin),
    }


class _CountingEngine(FastEngine):
    """Adds up the spikes that would enter and leave the chip, and the time that it would spare."""

    def __init__(self, tally: Counter[str], network: Network) -> None:
        started_ns = time.process_time_ns()
        super().__init__(network)
        tally["cpu_ns"] += time.process_time_ns() - started_ns
        self._tally = tally

    def run(self, inputs: Spikes) -> dict[str, Spikes]:
        started_ns = time.process_time_ns()
        outputs = super().run(inputs)
        self._tally["cpu_ns"] += time.process_time_ns() - started_ns
        self._tally["in"] += len(inputs.index)
        self._tally["out"] += sum(len(spikes.index) for spikes in outputs.values())
        return outputs


def _recordings(detector: Detector, folder: DatasetFolder) -> tuple[str, Sequence[Recording]]:
    for split in ("test", "val", "train"):
        if recordings := folder.recordings(split):
            detector.require_sensor(folder.sensor_size, str(folder.path))
            return split, recordings
    raise OddspikeError(f"{folder.path} has no recordings. Put some in {folder.path / 'train'}.")


def _affordable_steps(network: Network) -> int:
    return max(min(int(LAVA_BUDGET_S / lava_step_s(network)), DEFAULT_STEPS), FEWEST_STEPS)


def _encoded(
    detector: Detector, model: SpikingModel, recordings: Sequence[Recording], n_steps: int
) -> Spikes:
    """The network's input for recordings in a row, taken from all over the split."""
    spaced = range(0, len(recordings), max(len(recordings) // 10, 1))
    parts: list[Spikes] = []
    for i in dict.fromkeys([*spaced, *range(len(recordings))]):
        if (left := n_steps - sum(part.n_steps for part in parts)) <= 0:
            break
        start = stretch(recordings[i], 0, -(-left * model.step_us // WINDOW_US))
        parts.append(model.encode(cleaned(start, detector.hot_pixels)).steps(0, left))
    inputs = Spikes.join(parts)
    if not inputs.n_steps:
        raise OddspikeError("the recordings are empty. Give some with events.")
    return inputs


def _busiest(inputs: Spikes, n_steps: int, step_us: int) -> Spikes:
    """The steps with the most spikes, from the start of a window. A recording may begin silent."""
    starts = np.arange(0, max(inputs.n_steps - n_steps, 0) + 1, max(round(WINDOW_US / step_us), 1))
    counts = inputs.offsets[np.minimum(starts + n_steps, inputs.n_steps)] - inputs.offsets[starts]
    start = int(starts[counts.argmax()])
    return inputs.steps(start, start + n_steps)


def _latency(
    detector: Detector, model: SpikingModel, recordings: Sequence[Recording], inputs: Spikes
) -> dict[str, Any]:
    """An event waits for its window to end, and then for that window's score."""
    live = live_latency(detector, recordings)
    median_ms, p99_ms = live["latency_median_ms"], live["latency_p99_ms"]
    if median_ms is None or p99_ms is None:
        raise OddspikeError("the recordings are too short to time. Give at least a second.")
    waits_ms = [_WINDOW_MS / 2 + median_ms, median_ms, _WINDOW_MS + p99_ms]
    return latency.step_latency(model.network, inputs, model.flush_steps) | {
        "window_median_ms": median_ms,
        "window_p99_ms": p99_ms,
        "event_to_alarm_ms": energy.spread(waits_ms),
    }


def _twin_ops(model: SpikingModel, ops: OpCounts) -> list[LayerOps]:
    return [twin_ops(layer, model.flush_steps) for layer in ops.per_window()]


def _layers(
    network: Network, placed: Fit, ops: OpCounts, twin: list[LayerOps]
) -> list[dict[str, Any]]:
    dense = {a.name: a.multiply_accumulates for a in twin if not a.on_host}
    counted, lag = {a.name: a for a in ops.per_window() if not a.on_host}, lags(network)
    return [
        {
            "name": work.name,
            "shape": [int(n) for n in at.layer.shape],
            "neurons": int(math.prod(at.layer.shape)),
            "cores": at.cores,
            "limited_by": at.limited_by,
            "lag_steps": lag[work.name],
            "spikes_per_50ms": work.spikes,
            "sparsity": 1 - work.spikes / work.neuron_updates,
            "synaptic_ops_per_50ms": work.accumulates + work.multiply_accumulates,
            "neuron_updates_per_50ms": work.neuron_updates,
            "dense_macs_per_50ms": dense[work.name],
        }
        for at in placed.placements
        for work in [counted[at.layer.name]]
    ]


def _estimate(
    model: SpikingModel,
    inputs: Spikes,
    placed: Fit,
    ops: OpCounts,
    host_ms: float,
    measured: dict[str, Any],
) -> dict[str, Any]:
    layers, lag = ops.per_window(), output_lag(model.network)
    host_ops = [layer for layer in layers if layer.on_host]
    found = energy.estimate(model.network, inputs, model.step_us, placed.target, host_ops, host_ms)
    # An input and its flush steps run at the chip's own speed. Any more lag waits for more input.
    n_inputs, n_steps = divmod(lag, 1 + model.flush_steps)
    pipeline_ms = energy.spread([n_inputs * (1 + model.flush_steps) * model.step_us / 1e3])
    chip_ms = energy.total(found["step_time_us"], factor=1e-3 * (1 + n_steps))
    return found | {
        "pipeline_lag_steps": lag,
        "event_to_alarm_ms": energy.total(measured["event_to_alarm_ms"], pipeline_ms, chip_ms),
        "arithmetic_uj_per_50ms": {
            "spiking": arithmetic.arithmetic_energy_uj(layers),
            "dense_twin": arithmetic.arithmetic_energy_uj(_twin_ops(model, ops)),
            "source": arithmetic.SOURCE,
        },
    }


def _dense_twin(network: Network, ops: OpCounts, twin: list[LayerOps]) -> dict[str, Any]:
    total = sum(layer.ops for layer in twin)
    return {
        "ops_per_50ms": total,
        "ops_ratio": total / ops.summary()["ops_per_50ms"],
        "fp32": latency.twin_latency(network, int8=False),
        "int8": latency.twin_latency(network, int8=True),
    }
