"""What models are handed of deployment: engines by name, and chips. Each is imported when used."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import oddspike.deploy
from oddspike.engine import ArrayFunction, Backend, Engine
from oddspike.errors import OddspikeError, unknown_choice
from oddspike.model import Chip
from oddspike.network import Network


def _start(engine_class: str, network: Network) -> Engine:
    return getattr(oddspike.deploy, engine_class)(network)


def _convert(module: Any, sample: np.ndarray) -> Network:
    return oddspike.deploy.convert(module, sample)


def _compile_for_onnx(module: Any, examples: Sequence[np.ndarray]) -> ArrayFunction:
    return oddspike.deploy.compile_module(module, examples)


ENGINES = {
    "fast": ("FastEngine", None),
    "lava": ("LavaEngine", None),
    "torch": ("TorchEngine", None),
    "onnx": ("OnnxEngine", _compile_for_onnx),
}
"""For each name, the class that runs a ``Network``, and what stands in for a torch module."""


def backend(name: str = "fast") -> Backend:
    """The means of running a model on the engine with this name."""
    if name not in ENGINES:
        raise unknown_choice("engine", name, ENGINES)
    engine_class, compile_module = ENGINES[name]
    return Backend(name, partial(_start, engine_class), _convert, compile_module)


def chip(target: Path | str, cores: int | None) -> Chip:
    """A chip by name or file, of which a network may use ``cores``, or by default all."""
    found = oddspike.deploy.load_target(target)
    if cores is not None and not 1 <= cores <= found.cores:
        raise OddspikeError(f"--cores must be from 1 to {found.name}'s {found.cores}, not {cores}.")

    def fits(network: Network) -> bool:
        placed = oddspike.deploy.fit(network, found)
        return placed.fits and placed.cores <= (cores or found.cores)

    name = f"{cores} cores of {found.name}" if cores else f"one {found.name} chip"
    return Chip(name, found.graded_spikes, 2 ** ((found.accumulator_bits or 32) - 1) - 1, fits)
