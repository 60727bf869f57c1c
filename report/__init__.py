"""Plots, animations and the HTML report."""

from oddspike.lazy import lazy_exports

# Resolved on first use, since matplotlib is slow to import.
_HOMES = {
    "Animation": "animations.animation",
    "animate": "animations.animation",
    "energy_table": "sections.energy",
    "plot_scores": "plots.quick",
    "plot_spikes": "plots.quick",
    "read_page": "pages.reading",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
