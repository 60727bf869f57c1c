"""What a detection method must provide. ``Detector`` adds all that methods have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from oddspike.engine import Backend
from oddspike.network import Network
from oddspike.ops import LayerOps
from oddspike.recording import Recording, SensorSize
from oddspike.spikes import Spikes


@dataclass(frozen=True)
class TrainingData:
    """Recordings of one sensor. The sequences may read from disk each time they are indexed.

    Those that reach ``Model.fit`` start at time 0 and have no hot pixels.
    """

    sensor_size: SensorSize
    normal: Sequence[Recording]
    labelled: Sequence[Recording] = ()
    """The validation split, with its truth. Only a supervised model may look at it."""


@dataclass(frozen=True)
class Chip:
    """What training must know of the chip that a network is for."""

    name: str = "any chip"
    graded_spikes: bool = True
    max_sum: int = 2**23 - 1
    """The largest sum of weights that a neuron can take in one step."""
    fits: Callable[[Network], bool] = lambda network: True
    """Whether the cores that the network may use can hold it."""


@dataclass(frozen=True)
class FitOptions:
    seed: int = 0
    effort: float = 1.0
    """Scales the model's default amount of training, which is counted in steps, not in time."""
    checkpoints: Path | None = None
    """A folder in which training can be resumed."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Overrides of the model's own settings, by name."""
    chip: Chip = Chip()


class Scorer(ABC):
    """Scores one recording causally, whole windows at a time, keeping its state between calls."""

    @abstractmethod
    def push(
        self, events: np.ndarray, first_window: int, n_windows: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take all events of the next windows; give scores (n,) and float32 maps (n, rows, cols).

        Times count from the recording's start. Higher is more anomalous. A map cell covers a
        square of ``Model.map_cell_px`` pixels, counted from the top-left corner. Windows that are
        held back, by an engine that lags, come with a later call or with ``finish``.
        """

    def finish(self) -> tuple[np.ndarray, np.ndarray] | None:
        """End the recording, and give any windows that were held back."""
        return None

    def alarm_spikes(self) -> np.ndarray | None:
        """Whether an alarm neuron fired, for each window that was given since the last call.

        None means that the model has no such neurons, and the host applies the threshold.
        """
        return None

    @abstractmethod
    def ops(self) -> tuple[LayerOps, ...]:
        """The work done so far, on the host too."""

    def close(self) -> None:  # noqa: B027 (most scorers hold nothing)
        """Release whatever the scorer holds."""


class Model(ABC):
    """A trained detection method."""

    map_cell_px: int
    supervised: ClassVar[bool] = False
    """Whether ``fit`` needs the labelled anomalies of the validation split."""
    tail_factor: ClassVar[float] = 1.0
    """As for ``calibrate``."""

    @classmethod
    @abstractmethod
    def fit(cls, data: TrainingData, options: FitOptions, backend: Backend) -> "Model":
        """Learn what is normal."""

    @abstractmethod
    def scorer(self, backend: Backend) -> Scorer:
        """A scorer at rest, for one recording."""

    @abstractmethod
    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """All that the model is, as JSON settings and named arrays."""

    @classmethod
    @abstractmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Model":
        """The inverse of ``state``."""

    def with_threshold(self, threshold: float) -> "Model":
        """The model whose alarm neurons, if it has any, fire at scores above ``threshold``."""
        return self

    def graph(self) -> tuple[Any, Sequence[np.ndarray]] | None:
        """The plain torch module that the scorer runs, if any, and example inputs for it."""
        return None


class SpikingModel(Model):
    """A method whose features come from an integer network that can run on the chip."""

    network: Network
    step_us: int
    """The mean time from one step to the next."""
    flush_steps: int = 0
    """How many steps follow each input at once, to push it through the chip's pipeline."""

    @abstractmethod
    def encode(self, recording: Recording) -> Spikes:
        """The network's input for a whole recording that starts at time 0."""
