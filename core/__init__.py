"""Anomaly detection for event cameras, from simulated scene to neuromorphic chip."""

from oddspike.lazy import lazy_exports

__version__ = "0.2.0.dev0"

_HOMES = {
    "Calibration": "calibration",
    "Detector": "detector",
    "Network": "network",
    "OddspikeError": "errors",
    "Recording": "recording",
    "load": "pipeline",
    "read": "data",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
