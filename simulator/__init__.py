"""Labelled event streams from simulated 3D scenes."""

from oddspike.lazy import lazy_exports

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
__getattr__ = lazy_exports(__name__, _HOMES)
