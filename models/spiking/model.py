"""Detectors with a read-out on the host: encode, run the integer network, pool, and read out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar

import numpy as np

from oddspike.engine import Backend
from oddspike.model import Scorer, SpikingModel
from oddspike.models.spiking.encoding import Encoder, Encoding
from oddspike.models.spiking.pooling import Pool
from oddspike.models.spiking.tracking import Tracker
from oddspike.network import Network
from oddspike.network_state import pack_network, unpack_network
from oddspike.ops import LayerOps
from oddspike.recording import Recording
from oddspike.spikes import Spikes


@dataclass(frozen=True, eq=False)
class Readout(ABC):
    """The host's small stage after the network. Every field is an array."""

    @abstractmethod
    def __call__(self, counts: np.ndarray, memory: Any) -> tuple[np.ndarray, Any, LayerOps]:
        """Judge spike counts by window, row, column and feature.

        Gives float32 evidence of at least 0 for each cell, the ``memory`` for the next call (at
        first it is None), and the work done.
        """


class SpikingDetector(SpikingModel):
    """Subclasses differ in how they are trained, and in their read-out."""

    readout_type: ClassVar[type[Readout]]

    def __init__(self, encoding: Encoding, network: Network, readout: Readout) -> None:
        self.encoding, self.network, self.readout = encoding, network, readout
        self.map_cell_px, self.step_us = encoding.cell_px, encoding.step_us

    def encode(self, recording: Recording) -> Spikes:
        return Encoder(self.encoding)(recording.events, 0, recording.n_windows)

    def scorer(self, backend: Backend) -> Scorer:
        return _Scorer(self, backend)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        network, arrays = pack_network(self.network)
        arrays |= {f"readout.{name}": array for name, array in vars(self.readout).items()}
        return {"encoding": asdict(self.encoding), "network": network}, arrays

    @classmethod
    def restore(
        cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> "SpikingDetector":
        readout = cls.readout_type(*(arrays[f"readout.{f.name}"] for f in fields(cls.readout_type)))
        network = unpack_network(settings["network"], arrays)
        return cls(Encoding(**settings["encoding"]), network, readout)


class _Scorer(Scorer):
    def __init__(self, model: SpikingDetector, backend: Backend) -> None:
        self._encoder, self._readout = Encoder(model.encoding), model.readout
        self._pool, self._tracker = Pool(model.network, model.encoding), Tracker(model.encoding)
        self._memory = None
        self._readout_ops = LayerOps("read-out", on_host=True)
        self._engine = backend.engine(model.network)

    def push(
        self, events: np.ndarray, first_window: int, n_windows: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._read(self._engine.run(self._encoder(events, first_window, n_windows)))

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        return self._read(self._engine.finish())

    def ops(self) -> tuple[LayerOps, ...]:
        host = self._pool.ops(), self._readout_ops, self._tracker.ops()
        return self._encoder.ops(), *self._engine.ops(), *host

    def close(self) -> None:
        self._engine.close()

    def _read(self, outputs: Mapping[str, Spikes]) -> tuple[np.ndarray, np.ndarray]:
        evidence, self._memory, ops = self._readout(self._pool(outputs), self._memory)
        self._readout_ops += ops
        return self._tracker(evidence)
