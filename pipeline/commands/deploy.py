"""Verifying a spiking detector in Lava, and reporting what it would need and cost on a chip."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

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
from oddspike.ops import OpCounts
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
) -> dict[str, Any]:
    """Verify ``steps`` steps in stock Lava, map the network to cores, and count and time its work.

    It runs on the test split, or on the first other split that has recordings. By default it
    verifies 300 steps, or fewer where Lava would take more than about 30 s.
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
    network, placed = spiking.network, fit(spiking.network, chip)
    split, recordings = _recordings(detector, data, sensor_size, resize)
    asked, steps = steps, steps or _affordable_steps(network)
    inputs = _encoded(detector, spiking, recordings, max(steps, _PROFILED_STEPS))
    config = "Loihi1SimCfg" if chip.name == "loihi1" else "Loihi2SimCfg"
    checked = verify(network, inputs.steps(0, steps), config)
    if asked and inputs.n_steps < asked:
        notify(f"{data} holds only {inputs.n_steps:,} steps in {split}/, and all were verified.")
    if not (checked["spikes_compared"] or checked["verification"]["install"]):
        notify(
            "the network gave no spike in the verified steps. Give more --steps, or busier data."
        )
    inputs = inputs.steps(0, _PROFILED_STEPS)
    measured = _latency(detector, network, recordings, inputs)
    scored = assess(detector, recordings)
    host_ms = scored.timing["cpu_ms_per_50ms"] - _engine_ms(network, inputs, spiking.step_us)
    seconds = scored.ops.n_windows * WINDOW_US / 1e6
    return {
        "model": detector.name,
        "target": chip.name,
        "step_us": spiking.step_us,
        "fits": placed.fits,
        "cores": placed.cores,
        "ops_per_50ms": scored.ops.summary()["ops_per_50ms"],
        **checked,
        "fit": placed.summary(),
        "layers": _layers(network, placed, scored.ops),
        "ops": scored.ops.summary(),
        "measured_on": {"split": split, "recordings": len(recordings), "seconds": seconds},
        "latency": measured,
        "estimate": _estimate(spiking, inputs, placed, scored.ops, max(host_ms, 0), measured),
        "dense_twin": _dense_twin(network, scored.ops),
    }


def _recordings(
    detector: Detector, data: Path | str, sensor_size: Sequence[int] | None, resize: bool
) -> tuple[str, Sequence[Recording]]:
    size = detector.sensor_size
    folder = DatasetFolder(data, sensor_size or size, size if resize else None)
    for split in ("test", "val", "train"):
        if recordings := folder.recordings(split):
            detector.require_sensor(folder.sensor_size, str(data))
            return split, recordings
    raise OddspikeError(f"{data} has no recordings. Put some in {folder.path / 'train'}.")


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


def _engine_ms(network: Network, inputs: Spikes, step_us: int) -> float:
    """The fast engine's share of the time for 50 ms, which a chip would take over."""
    engine, started_s = FastEngine(network), time.process_time()
    for start in range(0, inputs.n_steps, 64):
        engine.run(inputs.steps(start, start + 64))
    return 1e3 * (time.process_time() - started_s) / inputs.n_steps * WINDOW_US / step_us


def _latency(
    detector: Detector, network: Network, recordings: Sequence[Recording], inputs: Spikes
) -> dict[str, Any]:
    """An event waits for its window to end, and then for that window's score."""
    live = live_latency(detector, recordings)
    median_ms, p99_ms = live["latency_median_ms"], live["latency_p99_ms"]
    if median_ms is None or p99_ms is None:
        raise OddspikeError("the recordings are too short to time. Give at least a second.")
    waits_ms = [_WINDOW_MS / 2 + median_ms, median_ms, _WINDOW_MS + p99_ms]
    return latency.step_latency(network, inputs) | {
        "window_median_ms": median_ms,
        "window_p99_ms": p99_ms,
        "event_to_alarm_ms": energy.spread(waits_ms),
    }


def _layers(network: Network, placed: Fit, ops: OpCounts) -> list[dict[str, Any]]:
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
            "dense_macs_per_50ms": work.dense_multiply_accumulates,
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
    # The input paces the steps, so each step of lag costs a whole step of the camera's time.
    pipeline_ms = energy.spread([lag * model.step_us / 1e3])
    last_step_ms = energy.total(found["step_time_us"], factor=1e-3)
    return found | {
        "pipeline_lag_steps": lag,
        "event_to_alarm_ms": energy.total(measured["event_to_alarm_ms"], pipeline_ms, last_step_ms),
        "arithmetic_uj_per_50ms": {
            "spiking": arithmetic.arithmetic_energy_uj(layers),
            "dense_twin": arithmetic.arithmetic_energy_uj(map(twin_ops, layers)),
            "source": arithmetic.SOURCE,
        },
    }


def _dense_twin(network: Network, ops: OpCounts) -> dict[str, Any]:
    twin = sum(twin_ops(layer).ops for layer in ops.per_window())
    return {
        "ops_per_50ms": twin,
        "ops_ratio": twin / ops.summary()["ops_per_50ms"],
        "fp32": latency.twin_latency(network, int8=False),
        "int8": latency.twin_latency(network, int8=True),
    }
