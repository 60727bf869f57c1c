"""The ends of a Lava graph, which trade spikes with the engine over pipes."""

from collections.abc import Iterator
from multiprocessing.connection import Connection

import numpy as np
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort, PyOutPort, PyRefPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort, OutPort, RefPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol

from oddspike.deploy.trains import frame, from_frame


class Feeder(AbstractProcess):
    """Sends one frame a step. The graph stands still while the pipe is empty."""

    def __init__(self, size: int, pipe: Connection) -> None:
        super().__init__(frames=_frames(pipe))
        self.s_out = OutPort(shape=(size,))


def _frames(pipe: Connection) -> Iterator[np.ndarray]:
    while True:
        spikes = pipe.recv()
        yield from (frame(spikes, step, np.int32).ravel() for step in range(spikes.n_steps))


@implements(proc=Feeder, protocol=LoihiProtocol)
@requires(CPU)
class FeederModel(PyLoihiProcessModel):
    s_out: PyOutPort = LavaPyType(PyOutPort.VEC_DENSE, np.int32)

    def run_spk(self) -> None:
        self.s_out.send(next(self.proc_params["frames"]))


class Probe(AbstractProcess):
    """Reports each step's spikes and, if ``v`` is connected, then its voltages."""

    def __init__(self, size: int, pipe: Connection, voltages: bool) -> None:
        super().__init__(pipe=pipe, voltages=voltages)
        self.s_in = InPort(shape=(size,))
        self.v = RefPort(shape=(size,))


@implements(proc=Probe, protocol=LoihiProtocol)
@requires(CPU)
class ProbeModel(PyLoihiProcessModel):
    s_in: PyInPort = LavaPyType(PyInPort.VEC_DENSE, bool)
    v: PyRefPort = LavaPyType(PyRefPort.VEC_DENSE, np.int32)

    def run_spk(self) -> None:
        self.proc_params["pipe"].send(from_frame(self.s_in.recv()))

    def post_guard(self) -> bool:
        return self.proc_params["voltages"]

    def run_post_mgmt(self) -> None:
        self.proc_params["pipe"].send(self.v.read())
