"""Counting the network's spikes in each cell of the map and each window."""

from collections.abc import Mapping

import numpy as np

from oddspike.jit import kernel
from oddspike.models.spiking.encoding import CELL, Encoding
from oddspike.network import Network
from oddspike.ops import LayerOps
from oddspike.spikes import Spikes


@kernel
def _count(
    starts: np.ndarray, index: np.ndarray, slots: np.ndarray, channels: int, counts: np.ndarray
) -> None:
    """``slots`` gives the position in a window's counts of each site's first channel."""
    reciprocal = 1 / channels
    for window in range(len(counts)):
        row = counts[window]
        for i in range(starts[window], starts[window + 1]):
            site = int((index[i] + 0.5) * reciprocal)
            row[slots[site] + ((index[i] - site * channels) >> 1)] += 1


class Pool:
    """Sums the output layers' spikes. Each pair of neighbouring channels is one feature."""

    def __init__(self, network: Network, encoding: Encoding) -> None:
        shapes = {layer.name: layer.shape for layer in network.layers}
        n_features = sum(shapes[name][0] // 2 for name in network.outputs)
        self.shape = (*encoding.cells, n_features)
        self._n_spikes, self._steps_per_window = 0, encoding.steps_per_window
        self._slots, first = {}, 0
        for name in network.outputs:
            channels, height, width = shapes[name]
            stride = network_stride(network, name)
            row, col = np.indices((height, width)).reshape(2, -1) * stride // CELL
            self._slots[name] = (row * self.shape[1] + col) * n_features + first
            first += channels // 2
        self._waiting: dict[str, Spikes] = {}

    def __call__(self, outputs: Mapping[str, Spikes]) -> np.ndarray:
        """Counts by window, row, column and feature, for the windows that these steps complete."""
        trains = {
            name: Spikes.join([self._waiting.pop(name), new]) if name in self._waiting else new
            for name, new in outputs.items()
        }
        n_windows, n_left = divmod(next(iter(trains.values())).n_steps, self._steps_per_window)
        counts = np.zeros((n_windows, np.prod(self.shape)), np.uint8)
        for name, spikes in trains.items():
            starts = spikes.offsets[:: self._steps_per_window].copy()
            _count(starts, spikes.index, self._slots[name], spikes.shape[0], counts)
            self._n_spikes += len(outputs[name].index)
            if n_left:
                self._waiting[name] = spikes.steps(spikes.n_steps - n_left, spikes.n_steps)
        return counts.reshape(n_windows, *self.shape)

    def ops(self) -> LayerOps:
        return LayerOps("pooling", on_host=True, accumulates=self._n_spikes)


def network_stride(network: Network, name: str) -> int:
    """How many input pixels lie between a layer's neighbouring sites."""
    for layer in network.layers:
        if layer.name == name:
            first = layer.projections[0]
            return getattr(first, "stride", (1, 1))[0] * network_stride(network, first.source)
    return 1
