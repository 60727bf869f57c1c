"""Plots, animations and the HTML report."""

from oddspike.lazy import lazy_exports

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
__getattr__ = lazy_exports(__name__, _HOMES)
