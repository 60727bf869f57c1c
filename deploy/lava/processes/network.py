"""A whole network as one Lava process, with a stock model and a fast one."""

import math
from abc import ABCMeta
from collections import deque
from typing import Any

import numpy as np
from lava.magma.core.decorator import implements, requires, tag
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort, PyOutPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.model.sub.model import AbstractSubProcessModel
from lava.magma.core.process.ports.ports import InPort, OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol

from oddspike.deploy import rules
from oddspike.deploy.fast.engine import FastEngine
from oddspike.deploy.timing import lags
from oddspike.deploy.trains import frame, from_frame, from_steps, no_spikes
from oddspike.network import INPUT, Network


class NetworkProcess(AbstractProcess):
    """A network between the port ``s_in`` and a port ``outputs[name]`` for each output layer.

    Ports are flat frames of height, width and channels. ``s_out`` is the first output, and each
    runs ``lag_steps[name]`` steps behind the input. A run configuration with
    ``select_sub_proc_model=True`` runs the processes of a ``Circuit``; without it, the
    fast engine gives the same spikes at the same steps.
    """

    def __init__(self, network: Network, unroll_convolutions: bool = True) -> None:
        rules.check_network(network)
        super().__init__(network=network, unroll_convolutions=unroll_convolutions)
        sizes = {name: int(math.prod(shape)) for name, shape in rules.shapes(network).items()}
        self.lag_steps = {name: lags(network)[name] for name in network.outputs}
        self.s_in = InPort(shape=(sizes[INPUT],))
        self.outputs = {name: OutPort(shape=(sizes[name],)) for name in network.outputs}
        for i, port in enumerate(self.outputs.values()):
            setattr(self, _port_name(i), port)


def _port_name(output: int) -> str:
    return f"s_out{output or ''}"


class _AnyNumberOfOutputs(ABCMeta):
    """Lava looks a port's type up on the model's class, which cannot know how many there are."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("s_out"):
            return LavaPyType(PyOutPort.VEC_DENSE, np.int16)
        raise AttributeError(name)


@implements(proc=NetworkProcess, protocol=LoihiProtocol)
@tag("fixed_pt", "bit_accurate_loihi")
class StockModel(AbstractSubProcessModel):
    def __init__(self, process: NetworkProcess) -> None:
        from oddspike.deploy.lava.circuit import Circuit

        network = process.proc_params["network"]
        circuit = Circuit(network, process.s_in, process.proc_params["unroll_convolutions"])
        for i, part in enumerate(circuit.processes):
            setattr(self, f"part{i}", part)  # Lava finds the parts among the attributes
        for name, port in process.outputs.items():
            circuit.outputs[name].connect(port)


@implements(proc=NetworkProcess, protocol=LoihiProtocol)
@requires(CPU)
@tag("fixed_pt", "bit_accurate_loihi")
class FastModel(PyLoihiProcessModel, metaclass=_AnyNumberOfOutputs):
    s_in: PyInPort = LavaPyType(PyInPort.VEC_DENSE, np.int32)

    def __init__(self, proc_params: Any) -> None:
        super().__init__(proc_params)
        network = self._network = proc_params["network"]
        self._engine = FastEngine(network)
        shapes, lag = rules.shapes(network), lags(network)
        self._under_way = {k: deque([no_spikes(shapes[k], 1)] * lag[k]) for k in network.outputs}

    def run_spk(self) -> None:
        # Sending first, as Lava's own synapses do, lets the process sit in a loop.
        for i, steps in enumerate(self._under_way.values()):
            getattr(self, _port_name(i)).send(frame(steps.popleft(), 0, np.int16).ravel())
        network, step = self._network, from_frame(self.s_in.recv())
        inputs = from_steps(network.input_shape, [step], network.graded_input)
        for name, spikes in self._engine.run(inputs).items():
            self._under_way[name].append(spikes)
