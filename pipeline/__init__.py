"""The product's verbs. Each command calls the function of its name."""

from importlib import import_module
from typing import Any

# Each lives in the module of its name, which is imported on first use.
__all__ = [
    "convert",
    "deploy",
    "detect",
    "evaluate",
    "export",
    "info",
    "load",
    "recalibrate",
    "report",
    "run",
    "scenario",
    "simulate",
    "sweep",
    "train",
    "view",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'oddspike.pipeline' has no attribute {name!r}")
    return getattr(import_module(f"oddspike.pipeline.verbs.{name}"), name)


def __dir__() -> list[str]:
    return __all__
