"""The time that one step takes on this machine, measured on one thread."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from oddspike.deploy.engines.onnx_engine import open_session
from oddspike.deploy.fast.engine import FastEngine
from oddspike.deploy.profiling.dense_twin import dense_twin
from oddspike.network import Network
from oddspike.spikes import Spikes

_MOST_STEPS, _LONGEST_S = 1000, 1.0


def step_latency(network: Network, inputs: Spikes, flush_steps: int = 0) -> dict[str, float]:
    """The fast engine's milliseconds for one step of input, with the flush steps after it."""
    starts = range(0, inputs.n_steps, 1 + flush_steps)[:_MOST_STEPS]
    steps = (inputs.steps(i, i + 1 + flush_steps) for i in starts)
    FastEngine(network).run(inputs.steps(0, 1))  # loads the kernel
    return _percentiles(FastEngine(network).run, steps)


def twin_latency(network: Network, int8: bool) -> dict[str, float]:
    """The dense twin's milliseconds for one step in onnxruntime, whatever the input."""
    session = open_session(dense_twin(network, int8), threads=1)
    feed = {slot.name: np.ones(slot.shape, np.float32) for slot in session.get_inputs()}
    session.run(None, feed)
    return _percentiles(lambda given: session.run(None, given), [feed] * _MOST_STEPS)


def _percentiles(step: Callable[[Any], Any], inputs: Iterable[Any]) -> dict[str, float]:
    took_s, deadline_s = [], time.perf_counter() + _LONGEST_S
    for given in inputs:
        started_s = time.perf_counter()
        step(given)
        took_s.append(time.perf_counter() - started_s)
        if started_s > deadline_s:
            break
    median, p99 = np.percentile(took_s, [50, 99]).tolist()
    return {"step_median_ms": 1e3 * median, "step_p99_ms": 1e3 * p99}
