"""Labelled event streams from simulated 3D scenes."""

from importlib import import_module
from typing import Any

_HOMES = {
    "BENCHMARK": "loading",
    "BUILT_IN": "loading",
    "Clip": "clips",
    "SHAPES": "shapes",
    "Scenario": "scenario",
    "joined": "recorder",
    "load_scenario": "loading",
    "plan": "clips",
    "record": "recorder",
    "shape_clips": "recognition",
    "stream": "recorder",
    "template": "loading",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
