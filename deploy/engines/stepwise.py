"""What the engines that compute whole frames, one step at a time, have in common."""

from abc import ABC, abstractmethod

import numpy as np

from oddspike.deploy import rules
from oddspike.deploy.engines.counting import OpCounter
from oddspike.deploy.trains import frame, from_steps, no_spikes
from oddspike.errors import OddspikeError
from oddspike.network import INPUT, Network
from oddspike.ops import LayerOps
from oddspike.spikes import Spikes

_EXACT_IN_FLOAT32 = 2**24


class StepwiseEngine(ABC):
    """An ``Engine`` over a step function that adds up its weights in float32."""

    def __init__(self, network: Network) -> None:
        rules.check_network(network)
        self._network, self._counter = network, OpCounter(network)
        self._total_weight = max(map(rules.total_weight, network.layers))

    @abstractmethod
    def _step(self, image: np.ndarray) -> list[np.ndarray]:
        """From an input of 1, channels, height and width to each layer's indices."""

    def run(self, inputs: Spikes) -> dict[str, Spikes]:
        rules.check_input(self._network, inputs)
        largest = 1 if inputs.values is None else int(np.abs(inputs.values).max(initial=1))
        if largest * self._total_weight > _EXACT_IN_FLOAT32:
            raise OddspikeError(
                "the weighted sums could pass 2²⁴, which float32 cannot hold exactly. "
                "Use the fast engine."
            )
        steps = [
            self._step(frame(inputs, step, np.float32).transpose(2, 0, 1)[None])
            for step in range(inputs.n_steps)
        ]
        spikes = {
            layer.name: from_steps(layer.shape, [step[i] for step in steps])
            for i, layer in enumerate(self._network.layers)
        }
        self._counter.add({INPUT: inputs} | spikes)
        return {name: spikes[name] for name in self._network.outputs}

    def finish(self) -> dict[str, Spikes]:
        return self.run(no_spikes(self._network.input_shape))

    def ops(self) -> tuple[LayerOps, ...]:
        return self._counter.ops()

    def close(self) -> None:  # noqa: B027
        """Nothing is held but memory."""
