"""Checking every spike of every layer in snnTorch and in stock Lava against the fast engine."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from oddspike.deploy.engines.comparison import mismatches, with_all_outputs
from oddspike.deploy.engines.torch_engine import TorchEngine
from oddspike.deploy.fast.engine import FastEngine
from oddspike.deploy.lava.adapter import INSTALL_COMMAND, lava_can_run
from oddspike.deploy.lava.engine import LavaEngine
from oddspike.engine import Engine
from oddspike.network import Network
from oddspike.progress import progress
from oddspike.spikes import Spikes

_CHUNK_STEPS = 10


def verify(network: Network, inputs: Spikes, config: str = "Loihi2SimCfg") -> dict[str, Any]:
    """The outcome as JSON. Without Lava, snnTorch is still checked, but nothing is ``verified``."""
    started_s, network = time.perf_counter(), with_all_outputs(network)
    checks = {"snntorch": compare(TorchEngine(network), network, inputs, "snnTorch")}
    if has_lava := lava_can_run():
        checks["lava"] = compare(LavaEngine(network, config), network, inputs, "Lava")
    n_spikes = checks["lava"]["spikes"] if has_lava else 0
    n_mismatches = sum(check["mismatches"] for check in checks.values())
    firsts = [{"engine": name} | check["first"] for name, check in checks.items() if check["first"]]
    return {
        "verified": n_spikes > 0 and n_mismatches == 0,
        "spikes_compared": n_spikes,
        "spike_mismatches": n_mismatches if has_lava or n_mismatches else None,
        "verification": {
            "steps": inputs.n_steps,
            "config": config,
            "engines": ["fast", *checks],
            "first_difference": min(firsts, key=lambda first: first["step"], default=None),
            "install": None if has_lava else INSTALL_COMMAND,
            "wall_s": time.perf_counter() - started_s,
        },
    }


def compare(engine: Engine, network: Network, inputs: Spikes, label: str) -> dict[str, Any]:
    """Count the fast engine's spikes on ``network``, and those that only one of the two gives."""
    reference, done, n_spikes, n_mismatches, first = FastEngine(network), 0, 0, 0, None
    with closing(engine):
        for found in _chunks(engine, inputs, label):
            n_steps = found[network.outputs[0]].n_steps
            expected = reference.run(inputs.steps(done, done + n_steps))
            for name, spikes in expected.items():
                steps = done + mismatches(spikes, found[name])
                n_spikes, n_mismatches = n_spikes + len(spikes.index), n_mismatches + len(steps)
                if len(steps) and (first is None or steps[0] < first["step"]):
                    first = {"layer": name, "step": int(steps[0])}
            done += n_steps
    if done != inputs.n_steps:
        raise RuntimeError(f"{label} gave {done} steps for {inputs.n_steps}")
    return {"spikes": n_spikes, "mismatches": n_mismatches, "first": first}


def _chunks(engine: Engine, inputs: Spikes, label: str) -> Iterator[dict[str, Spikes]]:
    with progress(None, f"verifying in {label}", inputs.n_steps, "step") as bar:
        for start in range(0, inputs.n_steps, _CHUNK_STEPS):
            chunk = inputs.steps(start, start + _CHUNK_STEPS)
            yield engine.run(chunk)
            bar.update(chunk.n_steps)
    yield engine.finish()
