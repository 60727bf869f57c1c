"""The hybrid detector's settings."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat

from oddspike.errors import OddspikeError
from oddspike.models.settings import Settings

_SIZES = "dimensions", "patterns", "bank_dimensions", "bank_patterns"
_RINGS = "motion", "contour", "width"


class HybridSettings(Settings):
    dimensions: int = Field(default=16, ge=1, le=64)
    patterns: int = Field(default=24, ge=1, le=1024)
    bank_dimensions: int = Field(default=24, ge=1, le=64)
    bank_patterns: int = Field(default=64, ge=1, le=1024)
    novelty: NonNegativeFloat = 1.5
    without: Literal["nothing", "motion", "contour", "width", "distortions", "place", "novelty"] = (
        "nothing"
    )
    """A part of the design to leave out, for ablations."""


def refuse_hybrid_settings(overrides: Mapping[str, Any]) -> None:
    """Name the right model, where another is given a setting that only the hybrid has."""
    for name, value in overrides.items():
        if name in _SIZES or (name == "without" and value in _RINGS):
            raise OddspikeError(
                f"{name}={value} is a setting of the hybrid detector. Add --model snn-hybrid, or "
                "size this one with --set width=FACTOR."
            )
