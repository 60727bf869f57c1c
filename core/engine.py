"""What runs a network, and how a model is handed it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from oddspike.network import Network
from oddspike.ops import LayerOps
from oddspike.spikes import Spikes


class Engine(Protocol):
    """Runs one ``Network`` from rest, keeping its state between calls."""

    def run(self, inputs: Spikes) -> dict[str, Spikes]:
        """Take further steps, and give the next steps of every layer in ``Network.outputs``.

        An engine that pipelines its layers, as the chip does, holds the last few steps back until
        later input or ``finish`` pushes them through. All layers are given for the same steps.
        """

    def finish(self) -> dict[str, Spikes]:
        """End the input, and give the steps that were held back, which may be none."""

    def ops(self) -> tuple[LayerOps, ...]:
        """Each layer's work so far."""

    def close(self) -> None:
        """Release whatever the engine holds. It may be called at any time, and more than once."""


ArrayFunction = Callable[..., Sequence[np.ndarray]]


@dataclass(frozen=True)
class Backend:
    """The means of running a model, which models cannot import themselves."""

    name: str
    engine: Callable[[Network], Engine]
    convert: Callable[[Any, np.ndarray], Network]
    """Quantises an snnTorch module, given sample input: steps, batch, channels, height, width."""
    compile: Callable[[Any, Sequence[np.ndarray]], ArrayFunction] | None = None
    """Stands in for a plain torch module, given example inputs. None means: call the module."""
