"""Stock Lava gives the same spikes as everything else, and never outlives its owner."""

import os
import pickle
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

from oddspike.deploy import FastEngine, LavaEngine, fit, run_trials, verify
from oddspike.deploy.engines.verification import compare
from oddspike.deploy.lava.adapter import lava_can_run
from oddspike.deploy.timing import lags
from oddspike.errors import OddspikeError
from oddspike.network import INPUT, Conv, Dense, Layer, Network
from oddspike.spikes import Spikes

pytestmark = pytest.mark.skipif(not lava_can_run(), reason="Lava is not installed")


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_give_the_same_spikes_and_voltages(seed, random_case):
    network, inputs, (_, voltages, _) = random_case(seed)
    config = "Loihi1SimCfg" if seed % 8 < 4 else "Loihi2SimCfg"
    unroll = seed % 4 < 2  # so that binary and graded networks each run as Sparse and as Conv
    # Lava's Conv wraps at the 24 bits of the chip's accumulator, which ``fit`` reports.
    unroll |= any("overflow" in problem for problem in fit(network, "loihi2", inputs).obstacles)
    fast, done = FastEngine(network), 0
    with LavaEngine(network, config, unroll_convolutions=unroll, keep_voltages=True) as lava:
        for step in range(inputs.n_steps + 1):
            last = step == inputs.n_steps
            found = lava.finish() if last else lava.run(inputs.steps(step, step + 1))
            n_steps = found[network.outputs[0]].n_steps
            expected = fast.run(inputs.steps(done, done + n_steps))
            done += n_steps
            for name in network.outputs:
                assert np.array_equal(found[name].to_dense(), expected[name].to_dense())
            for name, voltage in lava.voltages().items():
                assert np.array_equal(voltage, voltages[name][done - 1])
    assert done == inputs.n_steps and len(lava.voltages()) == len(network.layers)
    assert lava.ops() == fast.ops()


def detector_like(n_steps):
    """Delays, a stride, a skip, recurrence and biases, on a sensor that is wider than int8."""
    rng = np.random.default_rng(0)

    def weights(*shape):
        return 2 * rng.integers(-40, 60, shape)

    def layer(name, shape, *projections):
        du, dv, vth, bias = (np.full(shape[0], n) for n in (3000, 900, 260, 700))
        return Layer(name, shape, projections, du, dv, vth, bias)

    early, late = (Conv(INPUT, weights(4, 2, 3, 5), (1, 4), (1, 2), delay=d) for d in (0, 3))
    layers = (
        layer("a", (4, 4, 33), early, late),
        layer("b", (3, 2, 16), Conv("a", weights(3, 4, 2, 3), (2, 2))),
        layer(
            "c",
            (10, 1, 1),
            Dense("b", weights(10, 96) - 18),
            Dense("a", (weights(10, 528) - 12) // 16 * 2),
            Dense("c", -weights(10, 10) // 4 * 2, delay=1),
        ),
    )
    inputs = Spikes.from_dense(rng.random((n_steps, 2, 4, 130)) < 0.08)
    return Network((2, 4, 130), layers, ("c", "a")), inputs


def test_snntorch_the_fast_engine_and_lava_agree_over_a_thousand_steps():
    network, inputs = detector_like(1000)
    engine = FastEngine(network)
    engine.run(inputs)
    assert all(0.005 < ops.spikes / ops.neuron_updates < 0.7 for ops in engine.ops())
    result = verify(network, inputs)
    assert result["verification"]["engines"] == ["fast", "snntorch", "lava"]
    assert result["spikes_compared"] == sum(ops.spikes for ops in engine.ops())
    assert result["verified"] and result["spike_mismatches"] == 0


def test_one_changed_weight_is_caught_in_its_layer():
    network, inputs = detector_like(100)
    network = replace(network, outputs=("a", "b", "c"))
    a, b, c = network.layers
    weight = b.projections[0].weight.copy()
    weight[1, 2, 0, 1] += 2
    changed = (a, replace(b, projections=(replace(b.projections[0], weight=weight),)), c)
    lava = LavaEngine(replace(network, layers=changed), unroll_convolutions=False)
    result = compare(lava, network, inputs, "Lava")
    assert result["mismatches"] > 0 and result["first"]["layer"] == "b"


def test_each_trial_starts_from_rest():
    network, inputs = detector_like(40)
    trials = [inputs.steps(0, 12), inputs.steps(12, 24), inputs.steps(24, 29), inputs.steps(0, 12)]
    for trial, found in zip(trials, run_trials(network, trials), strict=True):
        for name, expected in FastEngine(network).run(trial).items():
            assert len(expected.index)
            assert np.array_equal(found[name].to_dense(), expected.to_dense())


def test_lags_follow_the_longest_path_and_a_tight_loop_is_refused():
    network, _ = detector_like(0)
    assert lags(network) == {INPUT: 0, "a": 1, "b": 2, "c": 3}
    a, b, c = network.layers
    back = Dense("c", np.zeros((96, 10), int), delay=1)
    looped = replace(network, layers=(a, replace(b, projections=(*b.projections, back)), c))
    with pytest.raises(OddspikeError, match="Lengthen the delay"):
        LavaEngine(looped)


OWN_GRAPH = """
import multiprocessing, pickle, sys
import numpy as np
from oddspike.deploy import FastEngine, NetworkProcess
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.io import sink, source

assert multiprocessing.get_start_method(allow_none=True) is None
network, inputs = pickle.load(sys.stdin.buffer)
n, expected = inputs.n_steps, FastEngine(network).run(inputs)
flat = lambda spikes: spikes.to_dense().transpose(2, 3, 1, 0).reshape(-1, n)
for stock in (True, False):
    camera, process = source.RingBuffer(data=flat(inputs)), NetworkProcess(network)
    camera.s_out.connect(process.s_in)
    sinks = {k: sink.RingBuffer(shape=port.shape, buffer=n) for k, port in process.outputs.items()}
    for name, port in process.outputs.items():
        port.connect(sinks[name].a_in)
    camera.run(RunSteps(n), Loihi2SimCfg(select_tag="fixed_pt", select_sub_proc_model=stock))
    found = {name: log.data.get() for name, log in sinks.items()}
    camera.stop()
    assert process.model_class.__name__ == ("StockModel" if stock else "FastModel")
    for name, lag in process.lag_steps.items():
        assert found[name].any() and not found[name][:, :lag].any()
        assert np.array_equal(found[name][:, lag:], flat(expected[name])[:, :-lag])
"""


def test_the_process_runs_in_a_users_graph_on_either_model():
    command = [sys.executable, "-c", OWN_GRAPH]
    subprocess.run(command, input=pickle.dumps(detector_like(16)), check=True, timeout=120)


def group(pid):
    """The live processes of a group."""
    found = []
    for process in psutil.process_iter(["status"]):
        try:
            if os.getpgid(process.pid) == pid and process.info["status"] != psutil.STATUS_ZOMBIE:
                found.append(process)
        except ProcessLookupError:
            continue
    return found


def ends(pid):
    deadline_s = time.monotonic() + 20
    while group(pid) and time.monotonic() < deadline_s:
        time.sleep(0.1)
    return not group(pid)


def test_runs_in_a_row_leak_nothing():
    def held():
        return psutil.Process().num_fds(), set(psutil.Process().children(recursive=True))

    network, inputs = detector_like(5)
    before, shared = held(), Path("/dev/shm")
    for ending in (LavaEngine.finish, LavaEngine.close, None):
        engine = LavaEngine(network)
        engine.run(inputs)
        pid = engine.pid
        assert len(group(pid)) > 5
        if shared.is_dir():
            files = {f.path for f in psutil.Process(pid).memory_maps()}
            assert not [
                file for file in files if shared in Path(file).parents and Path(file).exists()
            ]
        if ending:
            ending(engine)
        del engine
        assert ends(pid) and held() == before


@pytest.mark.parametrize("victim", [0, -2], ids=["the leader", "one of Lava's processes"])
def test_a_death_inside_lava_is_an_error_and_ends_the_rest(victim):
    network, inputs = detector_like(5)
    engine = LavaEngine(network)
    engine.run(inputs)
    leader = psutil.Process(engine.pid)
    [leader, *leader.children()][victim].kill()
    with pytest.raises(OddspikeError, match="Lava stopped"):
        for _ in range(1000):
            engine.run(inputs)
    assert ends(engine.pid)
    with pytest.raises(OddspikeError, match="has ended"):
        engine.run(inputs)


OWNER = """
import pickle, signal, sys
from oddspike.deploy import LavaEngine
signal.signal(signal.SIGINT, signal.default_int_handler)
network, inputs = pickle.load(sys.stdin.buffer)
engine = LavaEngine(network)
engine.run(inputs)
print(engine.pid, flush=True)
while True:
    engine.run(inputs)
"""


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill"])
def test_lava_ends_with_its_owner(blow):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", OWNER], **pipes) as owner:
        owner.stdin.write(pickle.dumps(detector_like(5)))
        owner.stdin.flush()
        pid = int(owner.stdout.readline())
        assert len(group(pid)) > 5
        owner.send_signal(blow)
        owner.wait(30)
    assert ends(pid)
