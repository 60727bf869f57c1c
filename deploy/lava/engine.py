"""Stock Lava processes as an ``Engine``."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from oddspike.deploy import rules
from oddspike.deploy.engines.counting import OpCounter
from oddspike.deploy.lava.adapter import require_lava
from oddspike.deploy.lava.session import Session
from oddspike.deploy.timing import lags
from oddspike.deploy.trains import from_steps, no_spikes
from oddspike.errors import OddspikeError, unknown_choice
from oddspike.network import INPUT, Network
from oddspike.ops import LayerOps
from oddspike.progress import progress
from oddspike.registers import sends_values
from oddspike.spikes import Spikes

CONFIGS = ("Loihi1SimCfg", "Loihi2SimCfg")


class LavaEngine:
    """Runs a network in Lava's fixed-point simulation, which ends with the engine or its owner.

    Layers lag as on the chip, so the last steps come only with later input or with ``finish``.
    Convolutions run as Lava's ``Sparse``, which is far faster, unless they are too large for that
    or ``unroll_convolutions`` is off. ``trials`` is for ``run_trials``.
    """

    def __init__(
        self,
        network: Network,
        config: str = "Loihi2SimCfg",
        unroll_convolutions: bool = True,
        keep_voltages: bool = False,
        trials: tuple[int, int] | None = None,
    ) -> None:
        require_lava()
        if config not in CONFIGS:
            raise unknown_choice("Lava configuration", config, CONFIGS)
        rules.check_network(network)
        self._network, self._lags = network, lags(network)
        self._counter, self._keep_voltages = OpCounter(network), keep_voltages
        self._inputs = no_spikes(network.input_shape)
        self._early: list[deque[tuple[Any, ...]]] = [deque() for _ in network.layers]
        self._voltages: dict[str, np.ndarray] = {}
        self._clock = 0
        self._finished = False
        self._session = Session(len(network.layers))
        self._session.send((network, config, unroll_convolutions, keep_voltages, trials))

    @property
    def pid(self) -> int:
        """The id of the process group in which Lava runs."""
        return self._session.pid

    def run(self, inputs: Spikes) -> dict[str, Spikes]:
        rules.check_input(self._network, inputs)
        if self._finished:
            raise OddspikeError("this Lava engine has finished. Start another.")
        self._advance(inputs)
        self._inputs = Spikes.join(
            [self._inputs, Spikes(inputs.shape, inputs.offsets, inputs.index)]
        )
        return self._release()

    def finish(self) -> dict[str, Spikes]:
        if self._inputs.n_steps:
            self._advance(no_spikes(self._network.input_shape, max(self._lags.values())))
        self._finished = True
        self.close()
        return self._release()

    def ops(self) -> tuple[LayerOps, ...]:
        return self._counter.ops()

    def close(self) -> None:
        self._session.close()

    def voltages(self) -> dict[str, np.ndarray]:
        """Each layer's voltage after the last step given, as channels, height and width."""
        if not self._keep_voltages:
            raise OddspikeError("start the engine with keep_voltages=True to read its voltages.")
        return dict(self._voltages)

    def __enter__(self) -> "LavaEngine":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _advance(self, inputs: Spikes) -> None:
        self._session.send(inputs)
        rows = range(len(self._early))
        for _ in range(inputs.n_steps):
            reports = [
                [self._session.receive(i) for i in rows] for _ in range(1 + self._keep_voltages)
            ]
            for layer, early, *report in zip(
                self._network.layers, self._early, *reports, strict=True
            ):
                if self._clock >= self._lags[layer.name]:
                    early.append(tuple(report))
            self._clock += 1

    def _release(self) -> dict[str, Spikes]:
        """The steps that every layer has reached."""
        n_steps = min(self._inputs.n_steps, *map(len, self._early))
        spikes = {INPUT: self._inputs.steps(0, n_steps)}
        self._inputs = self._inputs.steps(n_steps, self._inputs.n_steps)
        for layer, early in zip(self._network.layers, self._early, strict=True):
            steps = [early.popleft() for _ in range(n_steps)]
            graded = sends_values(self._network, layer.name)
            spikes[layer.name] = from_steps(layer.shape, [step[0] for step in steps], graded)
            if steps and self._keep_voltages:
                channels, height, width = layer.shape
                flat = steps[-1][1]
                self._voltages[layer.name] = flat.reshape(height, width, channels).transpose(
                    2, 0, 1
                )
        self._counter.add(spikes)
        return {name: spikes[name] for name in self._network.outputs}


def run_trials(
    network: Network, trials: Sequence[Spikes], config: str = "Loihi2SimCfg"
) -> list[dict[str, Spikes]]:
    """Run each input from rest, as a classifier needs, starting Lava only once."""
    longest = max((trial.n_steps for trial in trials), default=0)
    gap = max(1, *rules.longest_delays(network).values())
    period, parts = longest + gap, []
    with LavaEngine(network, config, trials=(longest, gap)) as engine:
        for trial in progress(trials, "running in Lava", unit="trial"):
            silence = no_spikes(network.input_shape, period - trial.n_steps)
            parts += [engine.run(trial), engine.run(silence)]
        parts.append(engine.finish())
    whole = {name: Spikes.join([part[name] for part in parts]) for name in network.outputs}
    return [
        {
            name: spikes.steps(i * period, i * period + trial.n_steps)
            for name, spikes in whole.items()
        }
        for i, trial in enumerate(trials)
    ]
