"""The table of engine names. Each engine's libraries are imported only when it is used."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import oddspike.deploy
from oddspike.engine import ArrayFunction, Backend, Engine
from oddspike.errors import unknown_choice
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
