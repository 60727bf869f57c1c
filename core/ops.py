"""Counted operations, under one rule for every model."""

from dataclasses import asdict, dataclass, replace
from typing import Any

_COUNTS = (
    "spikes",
    "accumulates",
    "multiply_accumulates",
    "neuron_updates",
    "active_sites",
    "sites",
    "dense_multiply_accumulates",
)


@dataclass(frozen=True)
class LayerOps:
    """The work of one layer or host stage, summed over a run."""

    name: str
    on_host: bool = False
    """Whether this is encoding or scoring, rather than a layer of the network."""
    spikes: float = 0
    accumulates: float = 0
    """Additions of a non-zero weight, and any other one-operation step, such as a comparison."""
    multiply_accumulates: float = 0
    neuron_updates: float = 0
    """One for each neuron and step, idle neurons included."""
    active_sites: float = 0
    """Positions with any output, out of ``sites``."""
    sites: float = 0
    dense_multiply_accumulates: float = 0
    """What the same layer would spend if it ignored sparsity."""

    @property
    def ops(self) -> float:
        return self.accumulates + 2 * self.multiply_accumulates + self.neuron_updates

    def __add__(self, other: "LayerOps") -> "LayerOps":
        return replace(self, **{key: getattr(self, key) + getattr(other, key) for key in _COUNTS})


@dataclass(frozen=True)
class OpCounts:
    """The work of a detector on ``n_windows`` windows of 50 ms, measured by running it."""

    layers: tuple[LayerOps, ...] = ()
    n_windows: int = 0

    def __add__(self, other: "OpCounts") -> "OpCounts":
        merged = {layer.name: layer for layer in self.layers}
        for layer in other.layers:
            merged[layer.name] = layer + merged.get(layer.name, LayerOps(layer.name))
        return OpCounts(tuple(merged.values()), self.n_windows + other.n_windows)

    def per_window(self) -> tuple[LayerOps, ...]:
        """Each layer's mean for 50 ms of input."""
        n = max(self.n_windows, 1)
        scaled: list[dict[str, Any]] = [
            {key: float(getattr(layer, key)) / n for key in _COUNTS} for layer in self.layers
        ]
        return tuple(replace(a, **b) for a, b in zip(self.layers, scaled, strict=True))

    def summary(self) -> dict[str, Any]:
        """Totals and layers for each 50 ms, as JSON."""
        layers = self.per_window()
        return {
            "ops_per_50ms": sum(layer.ops for layer in layers),
            "host_ops_per_50ms": sum(layer.ops for layer in layers if layer.on_host),
            "layers": [{**asdict(layer), "ops": layer.ops} for layer in layers],
        }

    def __repr__(self) -> str:
        lines = [f"OpCounts for each 50 ms, over {self.n_windows:,} windows"]
        for layer in self.per_window():
            place = "host" if layer.on_host else "network"
            lines.append(f"  {layer.name:<20} {place:<8} {layer.ops:>14,.0f}")
        return "\n".join(lines)
