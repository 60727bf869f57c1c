"""Plots, animations and the HTML report."""

from importlib import import_module
from typing import Any

# Resolved on first use, since matplotlib is slow to import.
_HOMES = {
    "Animation": "animation",
    "animate": "animation",
    "energy_table": "sections.energy",
    "plot_scores": "quick",
    "plot_spikes": "quick",
    "read_page": "pages",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oddspike.report' has no attribute {name!r}")
    return getattr(import_module(f"oddspike.report.{_HOMES[name]}"), name)
