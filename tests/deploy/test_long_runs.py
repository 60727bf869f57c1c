"""An hour of steps in each engine, against the equations in Python's own integers."""

import functools
import os

import numpy as np
import pytest

from oddspike import deploy
from oddspike.deploy.lava.adapter import lava_can_run
from oddspike.network import INPUT, Dense, GradedLayer, Layer, Network
from oddspike.spikes import Spikes

WINDOWS_IN_AN_HOUR = 72_000
on_request = pytest.mark.skipif(
    not os.getenv("ODDSPIKE_LONG_TESTS"), reason="takes minutes; set ODDSPIKE_LONG_TESTS=1"
)


def synapse(source, weight, **options):
    return Dense(source, np.array([[weight]]), **options)


# Both layers forget so slowly that one wrong rounding changes the messages long after it.
FEEDBACK = synapse("evidence", 254, delay=8, shift=8)
EVIDENCE = GradedLayer("evidence", (1, 1, 1), (synapse(INPUT, 38), FEEDBACK), np.array([-7]))
CONSTANTS = np.array([[3], [1], [100_000], [-700]])
ALARM = Layer("alarm", (1, 1, 1), (synapse("evidence", 6, shift=7),), *CONSTANTS)
NETWORK = Network((1, 1, 1), (EVIDENCE, ALARM), ("evidence", "alarm"))


@functools.cache
def by_hand(n_steps):
    def decay(x, lost):
        return abs(x) * (4096 - lost) // 4096 * (1 if x > 0 else -1)

    inputs = np.random.default_rng(0).random(n_steps) < 0.3
    evidence, alarms, u, v = [0] * 8, [], 0, 0
    for spike in inputs.tolist():
        evidence.append(max(38 * spike + 254 * evidence[-8] // 256 - 7, 0))
        u = decay(u, 4) + 64 * (6 * evidence[-1] // 128)
        v = decay(v, 1) + u - 700
        alarms.append(v > 64 * 100_000)
        v *= not alarms[-1]
    return inputs, {"evidence": evidence[8:], "alarm": alarms}


@pytest.mark.parametrize(
    ("engine_name", "steps_per_window"),
    [
        ("FastEngine", 8),
        ("OnnxEngine", 1),
        pytest.param("TorchEngine", 1, marks=on_request),
        pytest.param("LavaEngine", 1, marks=on_request),
    ],
)
def test_every_message_of_an_hour_is_exact(engine_name, steps_per_window):
    if engine_name == "LavaEngine" and not lava_can_run():
        pytest.skip("Lava is not installed")
    inputs, expected = by_hand(WINDOWS_IN_AN_HOUR * steps_per_window)
    assert 0.01 < np.mean(expected["alarm"][-1000:]) < 0.5
    spikes = Spikes.from_dense(inputs.reshape(-1, 1, 1, 1))
    engine = getattr(deploy, engine_name)(NETWORK)
    parts = [engine.run(spikes.steps(i, i + 999)) for i in range(0, len(inputs), 999)]
    parts.append(engine.finish())
    for name, messages in expected.items():
        found = Spikes.join([part[name] for part in parts])
        assert np.array_equal(found.to_dense().ravel(), messages)
