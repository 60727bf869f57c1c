"""The process in which Lava runs. It leads a process group, which ends as a whole or not at all.

Lava hangs when one of its processes fails, and leaks when it is not stopped in good order. So it
is never stopped: the group is killed, and holds nothing that a kill would leave behind.
"""

import math
import mmap
import os
import resource
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection, wait
from types import SimpleNamespace
from typing import Any, NoReturn

from oddspike.deploy.lava.circuit import Circuit
from oddspike.deploy.lava.processes.host import Feeder, Probe

# isort: split
from lava.magma.core import run_configs
from lava.magma.core.run_conditions import RunContinuous
from lava.magma.runtime.message_infrastructure import multiprocessing as infrastructure

_WATCH_INTERVAL_S = 0.2
_MESSAGES_PER_CHANNEL = 4
_MOST_OPEN_FILES = 10_240


class _UnnamedMemory:
    """Shared memory that forked processes inherit, and that vanishes with the last of them."""

    def start(self) -> None:
        """There is no manager process to start."""

    def create_shared_memory(self, size: int) -> SimpleNamespace:
        return SimpleNamespace(buf=memoryview(mmap.mmap(-1, size)))


def main(descriptors: list[int]) -> NoReturn:
    """Take a network from the first pipe, then its input; report each layer on another."""
    try:
        pipes: list[Connection] = [Connection(descriptor) for descriptor in descriptors]
        feed, *reports = pipes
        network, config, unroll_convolutions, voltages, trials = feed.recv()
        feeder = Feeder(int(math.prod(network.input_shape)), feed)
        circuit = Circuit(network, feeder.s_out, unroll_convolutions, trials)
        for (name, port), pipe in zip(circuit.outputs.items(), reports, strict=True):
            probe = Probe(int(port.size), pipe, voltages)
            port.connect(probe.s_in)
            if voltages:
                probe.v.connect_var(circuit.neurons[name].v)
        _allow_many_files()
        infrastructure.SharedMemoryManager = _UnnamedMemory
        watcher = threading.Thread(target=_watch, args=(feeder,))
        watcher.start()
        run_config = getattr(run_configs, config)(select_tag="fixed_pt")
        feeder.run(RunContinuous(), run_config, {"pypy_channel_size": _MESSAGES_PER_CHANNEL})
        watcher.join()
    except BaseException:
        traceback.print_exc()
    _end_all()


def _allow_many_files() -> None:
    """Each of Lava's processes takes several descriptors."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def _watch(feeder: Any) -> None:
    """End everything once the engine's end of our stdin closes, or any of Lava's processes ends."""
    try:
        while not wait([sys.stdin.fileno()], _WATCH_INTERVAL_S):
            transport = feeder.runtime and feeder.runtime._messaging_infrastructure
            actors = list(transport.actors) if transport else []
            if wait([actor.sentinel for actor in actors], 0):
                print(*(actor.exception[1] for actor in actors if actor.exception), file=sys.stderr)
                return
    finally:
        _end_all()


def _end_all() -> NoReturn:
    sys.stderr.flush()
    os.killpg(os.getpid(), signal.SIGKILL)
    raise SystemExit(1)
