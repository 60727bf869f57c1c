"""Starts a layer from rest when the first step of input reaches it."""

from typing import Any

import numpy as np
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyRefPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import RefPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol

_MUTE = {"bias_mant": -4096, "bias_exp": 13}
"""A bias that outweighs any current and voltage."""


class Gate(AbstractProcess):
    """Without it, a layer that lags would charge on its bias before its time has begun.

    ``start`` holds the values to write, by the name of the port. ``trials`` are the steps of a
    trial and of the gap after it, in which the layer is muted so that the spikes under way die out.
    """

    def __init__(
        self, start: dict[str, np.ndarray], lag_steps: int, trials: tuple[int, int] | None
    ) -> None:
        super().__init__(start=start, lag_steps=lag_steps, trials=trials)
        shape = start["bias_mant"].shape
        self.bias_mant, self.bias_exp, self.u, self.v = (RefPort(shape) for _ in range(4))


@implements(proc=Gate, protocol=LoihiProtocol)
@requires(CPU)
class GateModel(PyLoihiProcessModel):
    bias_mant: PyRefPort = LavaPyType(PyRefPort.VEC_DENSE, np.int32)
    bias_exp: PyRefPort = LavaPyType(PyRefPort.VEC_DENSE, np.int32)
    u: PyRefPort = LavaPyType(PyRefPort.VEC_DENSE, np.int32)
    v: PyRefPort = LavaPyType(PyRefPort.VEC_DENSE, np.int32)

    def post_guard(self) -> bool:
        return bool(self._due())

    def run_post_mgmt(self) -> None:
        for name, values in self._due().items():
            port = getattr(self, name)
            port.write(np.full(port.shape, values, np.int32))
            port.wait()

    def _due(self) -> dict[str, Any]:
        done, trials = self.time_step - self.proc_params["lag_steps"], self.proc_params["trials"]
        if trials and done > 0:
            done %= sum(trials)
        if done == 0:
            return self.proc_params["start"]
        return _MUTE if trials and done == trials[0] else {}
