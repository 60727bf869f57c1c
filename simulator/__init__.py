"""Labelled event streams from simulated 3D scenes."""

from oddspike.lazy import lazy_exports

_HOMES = {
    "BENCHMARK": "description.loading",
    "BUILT_IN": "description.loading",
    "Clip": "clips",
    "SHAPES": "geometry.shapes",
    "Scenario": "description.scenario",
    "joined": "recorder",
    "load_scenario": "description.loading",
    "plan": "clips",
    "record": "recorder",
    "shape_clips": "recognition",
    "stream": "recorder",
    "template": "description.loading",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
