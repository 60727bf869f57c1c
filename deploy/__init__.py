"""From snnTorch to the chip: conversion, engines, chip fit, energy and export."""

from importlib import import_module
from typing import Any

# Resolved on first use, so that the fast engine loads neither torch nor Lava.
_HOMES = {
    "FastEngine": "fast.engine",
    "LavaEngine": "lava.engine",
    "NetworkProcess": "lava.processes.network",
    "OnnxEngine": "onnx_engine",
    "QuantisedSnn": "torch_engine",
    "TorchEngine": "torch_engine",
    "check_network": "rules",
    "convert": "conversion.convert",
    "run_to_end": "comparison",
    "trace": "conversion.convert",
    "import_lava": "lava.adapter",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oddspike.deploy' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
