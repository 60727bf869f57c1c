"""The product's verbs. Each command calls the function of its name."""

from importlib import import_module
from typing import Any

# Each verb's module in ``verbs``, which is imported on first use.
_HOMES = {
    "convert": "files",
    "deploy": "deploy",
    "detect": "detect",
    "evaluate": "evaluate",
    "export": "export",
    "info": "files",
    "load": "load",
    "recalibrate": "recalibrate",
    "report": "report",
    "run": "run",
    "scenario": "simulate",
    "simulate": "simulate",
    "sweep": "sweep",
    "train": "train",
    "view": "view",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oddspike.pipeline' has no attribute {name!r}")
    return getattr(import_module(f"oddspike.pipeline.verbs.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
