"""What the engines that compute whole frames, one step at a time, have in common."""

from abc import ABC, abstractmethod

import numpy as np

from oddspike.deploy import rules
from oddspike.deploy.engines.counting import OpCounter
from oddspike.deploy.trains import Step, frame, from_steps, no_outputs
from oddspike.network import INPUT, Network
from oddspike.ops import LayerOps
from oddspike.registers import sends_values
from oddspike.spikes import Spikes


class StepwiseEngine(ABC):
    """An ``Engine`` over a step function that computes whole frames."""

    def __init__(self, network: Network) -> None:
        rules.check_network(network)
        self._network, self._counter = network, OpCounter(network)

    @abstractmethod
    def _step(self, image: np.ndarray) -> list[Step]:
        """From an input of 1, channels, height and width to each layer's spikes."""

    def run(self, inputs: Spikes) -> dict[str, Spikes]:
        rules.check_input(self._network, inputs)
        steps = [
            self._step(frame(inputs, step, np.float32).transpose(2, 0, 1)[None])
            for step in range(inputs.n_steps)
        ]
        spikes = {
            layer.name: from_steps(
                layer.shape, [step[i] for step in steps], sends_values(self._network, layer.name)
            )
            for i, layer in enumerate(self._network.layers)
        }
        self._counter.add({INPUT: inputs} | spikes)
        return {name: spikes[name] for name in self._network.outputs}

    def finish(self) -> dict[str, Spikes]:
        return no_outputs(self._network)

    def ops(self) -> tuple[LayerOps, ...]:
        return self._counter.ops()

    def close(self) -> None:  # noqa: B027
        """Nothing is held but memory."""
