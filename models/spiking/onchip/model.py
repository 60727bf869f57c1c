"""Running the detector. The host encodes each pixel, and takes the highest cell of the output."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from oddspike.engine import Backend
from oddspike.model import FitOptions, Scorer, TrainingData
from oddspike.models.spiking.encoding import Encoding
from oddspike.models.spiking.scoring import EncodingModel, NetworkScorer
from oddspike.network import MAX_MESSAGE, Layer, Network
from oddspike.network_state import pack_network, unpack_network
from oddspike.ops import LayerOps
from oddspike.spikes import Spikes

EVIDENCE, ALARM = "evidence", "alarm"
"""The output layers. An alarm neuron sums one cell of the evidence, with weights of 2."""


class Snn(EncodingModel):
    """A network whose last layers gather evidence and raise the alarm.

    A cell's score is the sum of its messages, divided by ``messages_per_score``. That is a power of
    two, so that scores are exact. Binary evidence neurons have thresholds that rise as squares, so
    their sum is squared first.
    """

    tail_factor = 1.25  # a rare sight sets off several heads at once

    def __init__(self, encoding: Encoding, network: Network, messages_per_score: int) -> None:
        super().__init__(encoding, network)
        self.messages_per_score, evidence = messages_per_score, network.layers[-2]
        binary = isinstance(evidence, Layer)
        self.score_power, self._most = (2, evidence.shape[0]) if binary else (1, MAX_MESSAGE)

    @classmethod
    def fit(cls, data: TrainingData, options: FitOptions, backend: Backend) -> "Snn":
        from oddspike.models.spiking.onchip.training import fit_snn  # loads torch

        return cls(*fit_snn(data, options, backend))

    def with_threshold(self, threshold: float) -> "Snn":
        *layers, alarm = self.network.layers
        assert isinstance(alarm, Layer)
        level = max(threshold * self.messages_per_score, 0) ** (1 / self.score_power)
        # A cell whose evidence is full raises the alarm at any threshold that was set.
        highest_normal = int(min(level, self._most - math.isfinite(threshold)))
        alarm = replace(alarm, vth=np.array([2 * highest_normal + 1]))
        network = replace(self.network, layers=(*layers, alarm))
        return Snn(self.encoding, network, self.messages_per_score)

    def scorer(self, backend: Backend) -> Scorer:
        return _Scorer(self, backend)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        network, arrays = pack_network(self.network)
        settings = {"encoding": asdict(self.encoding), "network": network}
        return settings | {"messages_per_score": self.messages_per_score}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Snn":
        network = unpack_network(settings["network"], arrays)
        return cls(Encoding(**settings["encoding"]), network, settings["messages_per_score"])


def _cell_sums(spikes: Spikes) -> np.ndarray:
    """A layer's messages, summed over its channels, by step and cell."""
    channels, rows, cols = spikes.shape
    starts = np.repeat(np.arange(spikes.n_steps) * (rows * cols), np.diff(spikes.offsets))
    return np.bincount(
        starts + spikes.index // channels, spikes.values, spikes.n_steps * rows * cols
    )


class _Scorer(NetworkScorer):
    def __init__(self, model: Snn, backend: Backend) -> None:
        self._model, self._n_ops = model, 0
        self._waiting: Mapping[str, Spikes] = {}
        """The steps of a window that a lagging engine has not yet completed."""
        self._alarms: list[bool] = []
        super().__init__(model, backend)

    def alarm_spikes(self) -> np.ndarray:
        fired, self._alarms = np.array(self._alarms, bool), []
        return fired

    def reading_ops(self) -> tuple[LayerOps, ...]:
        return (LayerOps("maximum", on_host=True, accumulates=self._n_ops),)

    def read(self, outputs: Mapping[str, Spikes]) -> tuple[np.ndarray, np.ndarray]:
        encoding = self._model.encoding
        if self._waiting:
            outputs = {name: Spikes.join([self._waiting[name], outputs[name]]) for name in outputs}
        evidence, each = outputs[EVIDENCE], encoding.steps_per_window
        n_windows, n_left = divmod(evidence.n_steps, each)
        self._waiting = {}
        if n_left:
            end = n_windows * each
            self._waiting = {name: s.steps(end, end + n_left) for name, s in outputs.items()}
            evidence = evidence.steps(0, end)
        self._alarms += (np.diff(outputs[ALARM].offsets[::each]) > 0).tolist()
        sums = _cell_sums(evidence).reshape(n_windows, each, *encoding.cells)
        self._n_ops += len(evidence.index) + sums.size
        highest = sums.max(axis=1) ** self._model.score_power
        maps = (highest / self._model.messages_per_score).astype(np.float32)
        return maps.max(axis=(1, 2)), maps
