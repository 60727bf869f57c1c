"""Anomaly detection for event cameras, from simulated scene to neuromorphic chip."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Resolved on first use, so that importing the package costs nothing.
_HOMES = {
    "Calibration": "oddspike.calibration",
    "Detector": "oddspike.detector",
    "Network": "oddspike.network",
    "OddspikeError": "oddspike.errors",
    "Recording": "oddspike.recording",
    "load": "oddspike.pipeline",
    "read": "oddspike.data",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oddspike' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
