"""Detectors with a read-out on the host: encode, run the integer network, pool, and read out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar

import numpy as np

from oddspike.engine import Backend
from oddspike.model import Scorer
from oddspike.models.spiking.encoding import Encoding
from oddspike.models.spiking.pooling import Pool
from oddspike.models.spiking.scoring import EncodingModel, NetworkScorer
from oddspike.models.spiking.tracking import Tracker
from oddspike.network import Network
from oddspike.network_state import pack_network, unpack_network
from oddspike.ops import LayerOps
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


class SpikingDetector(EncodingModel):
    """Subclasses differ in how they are trained, and in their read-out."""

    readout_type: ClassVar[type[Readout]]

    def __init__(self, encoding: Encoding, network: Network, readout: Readout) -> None:
        super().__init__(encoding, network)
        self.readout = readout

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


class _Scorer(NetworkScorer):
    def __init__(self, model: SpikingDetector, backend: Backend) -> None:
        self._pool, self._tracker = Pool(model.network, model.encoding), Tracker(model.encoding)
        self._readout, self._memory = model.readout, None
        self._readout_ops = LayerOps("read-out", on_host=True)
        super().__init__(model, backend)

    def reading_ops(self) -> tuple[LayerOps, ...]:
        return self._pool.ops(), self._readout_ops, self._tracker.ops()

    def read(self, outputs: Mapping[str, Spikes]) -> tuple[np.ndarray, np.ndarray]:
        evidence, self._memory, ops = self._readout(self._pool(outputs), self._memory)
        self._readout_ops += ops
        return self._tracker(evidence)
