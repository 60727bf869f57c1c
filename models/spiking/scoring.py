"""What every spiking detector does with events: encode them, and run its network."""

from abc import abstractmethod
from collections.abc import Mapping

import numpy as np

from oddspike.engine import Backend
from oddspike.model import Scorer, SpikingModel
from oddspike.models.spiking.encoding import Encoder, Encoding
from oddspike.network import Network
from oddspike.ops import LayerOps
from oddspike.recording import Recording
from oddspike.spikes import Spikes


class EncodingModel(SpikingModel):
    """A network, and the encoding of its input."""

    def __init__(self, encoding: Encoding, network: Network) -> None:
        self.encoding, self.network, self.map_cell_px = encoding, network, encoding.cell_px
        self.step_us, self.flush_steps = encoding.step_us, encoding.flush_steps

    def encode(self, recording: Recording) -> Spikes:
        return Encoder(self.encoding)(recording.events, 0, recording.n_windows)


class NetworkScorer(Scorer):
    """Subclasses turn the network's output into scores and maps."""

    def __init__(self, model: EncodingModel, backend: Backend) -> None:
        self._encoder, self._engine = Encoder(model.encoding), backend.engine(model.network)

    @abstractmethod
    def read(self, outputs: Mapping[str, Spikes]) -> tuple[np.ndarray, np.ndarray]:
        """The scores and maps of the windows that these steps complete."""

    @abstractmethod
    def reading_ops(self) -> tuple[LayerOps, ...]:
        """The work of ``read`` so far."""

    def push(
        self, events: np.ndarray, first_window: int, n_windows: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.read(self._engine.run(self._encoder(events, first_window, n_windows)))

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        return self.read(self._engine.finish())

    def ops(self) -> tuple[LayerOps, ...]:
        return self._encoder.ops(), *self._engine.ops(), *self.reading_ops()

    def close(self) -> None:
        self._engine.close()
