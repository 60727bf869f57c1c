"""Switches a layer's bias on when the first step of input reaches it."""

import numpy as np
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyRefPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import RefPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol


class Starter(AbstractProcess):
    """Without it, a layer that lags would charge on its bias before its time has begun."""

    def __init__(self, mantissa: np.ndarray, lag_steps: int) -> None:
        super().__init__(mantissa=mantissa, lag_steps=lag_steps)
        self.bias = RefPort(shape=mantissa.shape)


@implements(proc=Starter, protocol=LoihiProtocol)
@requires(CPU)
class StarterModel(PyLoihiProcessModel):
    bias: PyRefPort = LavaPyType(PyRefPort.VEC_DENSE, np.int16)

    def post_guard(self) -> bool:
        return self.time_step == self.proc_params["lag_steps"]

    def run_post_mgmt(self) -> None:
        self.bias.write(self.proc_params["mantissa"].astype(np.int16))
        self.bias.wait()
