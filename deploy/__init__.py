"""From snnTorch to the chip: conversion, engines, chip fit, energy and export."""

from oddspike.lazy import lazy_exports

# Resolved on first use, so that the fast engine loads neither torch nor Lava.
_HOMES = {
    "FastEngine": "fast.engine",
    "LavaEngine": "lava.engine",
    "NetworkProcess": "lava.processes.network",
    "OnnxEngine": "engines.onnx_engine",
    "QuantisedSnn": "engines.torch_engine",
    "Target": "chip.target",
    "TorchEngine": "engines.torch_engine",
    "arithmetic_energy_uj": "chip.arithmetic",
    "check_network": "rules",
    "compile_module": "export.onnx_module",
    "convert": "conversion.convert",
    "estimate": "chip.energy",
    "fit": "chip.mapping",
    "from_nir": "conversion.nir_import",
    "import_lava": "lava.adapter",
    "load_target": "chip.target",
    "module_to_onnx": "export.onnx_module",
    "run_to_end": "engines.comparison",
    "run_trials": "lava.engine",
    "to_nir": "export.nir_export",
    "to_onnx": "export.onnx_graph",
    "trace": "conversion.convert",
    "verify": "engines.verification",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
