"""A ``Network`` as JSON settings and named arrays, for storing."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from oddspike.memoryless import limit_decay
from oddspike.network import Conv, Dense, GradedLayer, Layer, Network

_TYPES = {cls.__name__: cls for cls in (Conv, Dense, Layer, GradedLayer, Network)}


def pack_network(network: Network) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Split a network into JSON and the arrays that the JSON names."""
    arrays: dict[str, np.ndarray] = {}

    def pack(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[path] = value
            return {"array": path}
        if isinstance(value, tuple):
            return [pack(item, f"{path}.{i}") for i, item in enumerate(value)]
        if type(value) in _TYPES.values():
            parts = {
                f.name: pack(getattr(value, f.name), f"{path}.{f.name}") for f in fields(value)
            }
            return {"type": type(value).__name__, **parts}
        return value.item() if isinstance(value, np.generic) else value

    return pack(network, "network"), arrays


def unpack_network(settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Network:
    """The inverse of ``pack_network``. Release 0.1.0's ``dv = 4096`` becomes one that fits."""

    def unpack(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(unpack(item) for item in value)
        if not isinstance(value, Mapping):
            return value
        if "array" in value:
            return arrays[value["array"]]
        return _TYPES[value["type"]](**{k: unpack(v) for k, v in value.items() if k != "type"})

    return limit_decay(unpack(settings))
