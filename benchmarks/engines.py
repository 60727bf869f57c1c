"""The fast engine beside snnTorch, onnxruntime and stock Lava: by the step, and on a whole file.

    python benchmarks/engines.py MODEL RECORDING [--parts steps lava detect]

Run it with OMP_NUM_THREADS=1. Times are CPU time, summed over all of Lava's processes, and leave
start-up out. Where a peer can be run in more than one way, each is shown.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import oddspike
from oddspike import deploy, pipeline
from oddspike.deploy.engines.onnx_engine import open_session
from oddspike.deploy.profiling.dense_twin import dense_twin
from oddspike.network import Network
from oddspike.spikes import Spikes
from oddspike.windowing import cleaned

BUDGET_S = 3.0


def cpu_s() -> float:
    children = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)


def per_step_s(advance: Callable[[int], Any], most_steps: int) -> float:
    """Double the number of steps until they take long enough to time."""
    advance(1)
    n_steps = 1
    while True:
        started_s = cpu_s()
        advance(n_steps)
        took_s = cpu_s() - started_s
        if took_s > BUDGET_S / 2 or n_steps >= most_steps:
            return took_s / n_steps
        n_steps = min(max(2 * n_steps, int(n_steps * BUDGET_S / 2 / max(took_s, 0.1))), most_steps)


def engine_step_s(engine: Any, inputs: Spikes) -> float:
    def advance(n_steps: int) -> None:
        for start in range(0, n_steps, 64):
            engine.run(inputs.steps(start, min(start + 64, n_steps)))

    try:
        return per_step_s(advance, inputs.n_steps)
    finally:
        engine.close()


def module_step_s(network: Network, inputs: Spikes) -> float:
    """The snnTorch module alone, with no spikes packed or unpacked."""
    import torch

    module = deploy.QuantisedSnn(network)
    image = torch.tensor(inputs.steps(0, 1).to_dense()).float()
    with torch.inference_mode():
        return per_step_s(lambda n: [module(image) and None for _ in range(n)], inputs.n_steps)


def session_step_s(model: Any, n_steps: int) -> float:
    """An ONNX graph alone, with no spikes packed or unpacked."""
    session = open_session(model, threads=1)
    feed = {
        x.name: np.zeros(x.shape, "f" if "float" in x.type else "i") for x in session.get_inputs()
    }
    return per_step_s(lambda n: [session.run(None, feed) and None for _ in range(n)], n_steps)


def in_lava_step_s(network: Network, inputs: Spikes, stock: bool, unroll: bool = True) -> float:
    """In a user's graph, between Lava's own source and sinks."""
    deploy.import_lava()
    from lava.magma.core.run_conditions import RunSteps
    from lava.magma.core.run_configs import Loihi2SimCfg
    from lava.proc.io import sink, source

    frames = inputs.steps(0, 64).to_dense()
    camera = source.RingBuffer(data=frames.transpose(2, 3, 1, 0).reshape(-1, len(frames)))
    process = deploy.NetworkProcess(network, unroll)
    camera.s_out.connect(process.s_in)
    for port in process.outputs.values():
        port.connect(sink.RingBuffer(shape=port.shape, buffer=1).a_in)
    config = Loihi2SimCfg(select_tag="fixed_pt", select_sub_proc_model=stock)
    camera.run(RunSteps(4), config, {"pypy_channel_size": 2})
    try:
        return per_step_s(lambda n: camera.run(RunSteps(n)), 2000)
    finally:
        camera.stop()


def show(rows: dict[str, float], fast_s: float) -> None:
    for name, step_s in rows.items():
        print(f"{name:<44}{1e3 * step_s:>10.3f} ms{step_s / fast_s:>10.1f}×", flush=True)


def by_the_step(network: Network, inputs: Spikes) -> None:
    rows = {
        "fast engine": engine_step_s(deploy.FastEngine(network), inputs),
        "stock Lava, Sparse": engine_step_s(deploy.LavaEngine(network), inputs),
        "snnTorch, as an engine": engine_step_s(deploy.TorchEngine(network), inputs),
        "snnTorch, the module alone": module_step_s(network, inputs),
        "onnxruntime, as an engine": engine_step_s(deploy.OnnxEngine(network), inputs),
        "onnxruntime, the graph alone": session_step_s(deploy.to_onnx(network), inputs.n_steps),
        "onnxruntime, dense twin in fp32": session_step_s(dense_twin(network, False), 1000),
        "onnxruntime, dense twin in int8": session_step_s(dense_twin(network, True), 1000),
    }
    show(rows, rows["fast engine"])


def inside_lava(network: Network, inputs: Spikes) -> None:
    rows = {
        "in Lava's runtime: fast model": in_lava_step_s(network, inputs, stock=False),
        "in Lava's runtime: stock Sparse": in_lava_step_s(network, inputs, stock=True),
        "in Lava's runtime: stock Conv": in_lava_step_s(network, inputs, stock=True, unroll=False),
    }
    show(rows, rows["in Lava's runtime: fast model"])


def file_to_alarms(model: str, file: str) -> None:
    recording, rows, scores = oddspike.read(file), {}, {}
    with tempfile.TemporaryDirectory() as folder:
        short = Path(folder) / "short.npz"
        oddspike.data.write(short, [recording.events[:1000]], recording.sensor_size)
        for engine in ("fast", "torch", "onnx"):
            pipeline.detect(model, short, engine=engine)
            table, started_s = Path(folder) / f"{engine}.csv", time.process_time()
            n_windows = pipeline.detect(model, file, table, engine)["windows"]
            rows[f"detect --engine {engine}, 50 ms"] = (time.process_time() - started_s) / n_windows
            scores[engine] = np.loadtxt(table, delimiter=",", skiprows=1)[:, 2]
        starts_s = []
        for _ in range(3):
            before_s = sum(psutil.Process().cpu_times()[2:4])
            command = [Path(sys.executable).with_name("oddspike"), "detect", model, short]
            subprocess.run(command, capture_output=True, check=True)
            starts_s.append(sum(psutil.Process().cpu_times()[2:4]) - before_s)
    fast_s = next(iter(rows.values()))
    show(rows, fast_s)
    gap = max(np.abs(found - scores["fast"]).max() for found in scores.values())
    print(f"{0.05 / fast_s:.0f}× real time; a warm start takes {min(starts_s):.2f} s")
    print(f"the engines' scores differ by at most {gap:g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("recording")
    parser.add_argument("--parts", nargs="+", default=["lava", "steps", "detect"])
    options = parser.parse_args()
    detector = oddspike.load(options.model)
    network = detector.model.network
    inputs = detector.model.encode(cleaned(oddspike.read(options.recording), detector.hot_pixels))
    print(network, inputs, sep="\n")
    if "lava" in options.parts:  # first, because Lava forks
        inside_lava(network, inputs)
    if "steps" in options.parts:
        by_the_step(network, inputs)
    if "detect" in options.parts:
        file_to_alarms(options.model, options.recording)


if __name__ == "__main__":
    main()
