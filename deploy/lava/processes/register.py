"""The integer steps that Lava declares but its Python models leave out."""

import numpy as np
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort, PyOutPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort, OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol


class Register(AbstractProcess):
    """Passes on ``min(x >> shift, maximum)`` within the same step. It is not a stock process.

    Behind ``GradedReluVec`` it stands for the width of a message, which Lava does not enforce, and
    behind ``Conv`` for ``weight_exp``, which Lava ignores there.

    Args:
        size: The length of its flat ports.
        shift: The bits to drop.
        maximum: The value at which it saturates.
        lag_steps: It sends zeros for this many steps, so that a bias cannot fire before its time.
        trials: The steps of a trial, and of the gap after it in which it sends zeros too.
    """

    def __init__(
        self,
        size: int,
        shift: int = 0,
        maximum: int = 2**31 - 1,
        lag_steps: int = 0,
        trials: tuple[int, int] | None = None,
    ) -> None:
        super().__init__(shift=shift, maximum=maximum, lag_steps=lag_steps, trials=trials)
        self.a_in, self.s_out = InPort(shape=(size,)), OutPort(shape=(size,))


@implements(proc=Register, protocol=LoihiProtocol)
@requires(CPU)
class RegisterModel(PyLoihiProcessModel):
    a_in: PyInPort = LavaPyType(PyInPort.VEC_DENSE, np.int32)
    s_out: PyOutPort = LavaPyType(PyOutPort.VEC_DENSE, np.int32)

    def run_spk(self) -> None:
        settings = self.proc_params
        step, trials = self.time_step - 1 - settings["lag_steps"], settings["trials"]
        is_open = step >= 0 and (not trials or step % sum(trials) < trials[0])
        values = np.minimum(self.a_in.recv() >> settings["shift"], settings["maximum"])
        self.s_out.send(values * is_open)
