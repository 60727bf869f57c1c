"""Bringing what an earlier release stored up to the present format."""

from typing import Any

import numpy as np

_READOUT_NAMES = {
    "readout.rivals": "readout.prototypes",
    "readout.places": "readout.positions",
    "readout.lull": "readout.activity_levels",
    "readout.haunts": "readout.activity_map",
}


def migrate_model(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Update a model's header and arrays in place. Its scores stay the same."""
    if header["format_version"] == 1 and header["model"].startswith("snn"):
        if header["model"] == "snn":
            header["model"] = "snn-hybrid"
        encoding = header["settings"]["encoding"]
        encoding["time_bin_us"] = encoding.pop("beat_us")
        for old in _READOUT_NAMES.keys() & arrays.keys():
            arrays[_READOUT_NAMES[old]] = arrays.pop(old)
