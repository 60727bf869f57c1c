"""A network as stock Lava processes. Every port is flat, in the order of ``Spikes``."""
# ruff: noqa: E402 (Lava can be imported only after its adapter has run)

import math
from typing import Any

import numpy as np
from scipy import sparse

from oddspike import registers
from oddspike.deploy import rules
from oddspike.deploy.lava.adapter import import_lava
from oddspike.deploy.lava.cost import runs_as_sparse
from oddspike.deploy.synapses import synapse_matrix
from oddspike.deploy.timing import extra_delay, lags
from oddspike.network import (
    INPUT,
    MAX_MESSAGE,
    AnyLayer,
    Conv,
    GradedLayer,
    Layer,
    Network,
    Projection,
)

import_lava(conv=False)

from lava.proc.dense.process import Dense
from lava.proc.graded.process import GradedReluVec
from lava.proc.lif.process import LIF
from lava.proc.sparse.process import DelaySparse, Sparse
from lava.utils.weightutils import SignMode

from oddspike.deploy.lava.processes.gate import Gate
from oddspike.deploy.lava.processes.register import Register

_LONGEST_HOP = 64


class Circuit:
    """A network's populations and the synapses between them, fed from the port ``source``.

    The port ``outputs[name]`` gives a layer's spikes ``lags(network)[name]`` steps late.

    Every sum and every comparison with a threshold is done by a stock process: ``Sparse``,
    ``DelaySparse``, ``Dense``, ``Conv``, ``LIF`` and ``GradedReluVec``. The last has no bias, so a
    stock ``RingBuffer`` adds one to its input at every step. Two processes are our own, and take no
    step: ``Register`` saturates graded messages and shifts the sums of a ``Conv``, and ``Gate``
    switches on the bias of LIF neurons.
    """

    def __init__(
        self,
        network: Network,
        source: Any,
        unroll_convolutions: bool = True,
        trials: tuple[int, int] | None = None,
    ) -> None:
        rules.check_network(network)
        self._network, self._unroll, self._trials = network, unroll_convolutions, trials
        self._shapes, lag = rules.shapes(network), lags(network)
        self.processes: list[Any] = []
        self.neurons: dict[str, Any] = {}
        self.outputs: dict[str, Any] = {}
        for a in network.layers:
            step = lag[a.name]
            ends = self._graded(a, step) if isinstance(a, GradedLayer) else self._lif(a, step)
            self.neurons[a.name], self.outputs[a.name] = ends
        self._taps = {name: {0: port} for name, port in ({INPUT: source} | self.outputs).items()}
        links = [(extra_delay(lag, a, p), a, p) for a in network.layers for p in a.projections]
        for delay, layer, projection in sorted(links, key=lambda link: link[0]):
            self._connect(projection, layer, delay)

    def _keep(self, process: Any) -> Any:
        self.processes.append(process)
        return process

    def _graded(self, layer: GradedLayer, lag_steps: int) -> tuple[Any, Any]:
        """The population, and the port of its messages."""
        size, bias = int(math.prod(layer.shape)), _flat(layer, registers.column(layer, "bias"))
        neurons = self._keep(GradedReluVec(shape=(size,), vth=int(layer.vth)))
        if bias.any():
            from lava.proc.io.source import RingBuffer  # its package is slow to import

            self._keep(RingBuffer(data=bias[:, None])).s_out.connect(neurons.a_in)
        register = self._keep(Register(size, 0, MAX_MESSAGE, lag_steps, self._trials))
        neurons.s_out.connect(register.a_in)
        return neurons, register.s_out

    def _lif(self, layer: Layer, lag_steps: int) -> tuple[Any, Any]:
        """The population, and the port of its spikes."""

        def spread(values: np.ndarray) -> Any:
            return int(values.min()) if values.min() == values.max() else _flat(layer, values)

        mantissa, exponent = rules.split_bias(registers.column(layer, "bias"))
        constants = {f: spread(registers.column(layer, f)) for f in ("du", "dv", "vth")}
        shape = (int(math.prod(layer.shape)),)
        lif = self._keep(LIF(shape=shape, bias_exp=spread(exponent), name=layer.name, **constants))
        start = {"bias_mant": mantissa}
        if self._trials:
            start |= {"bias_exp": exponent, "u": 0 * mantissa, "v": 0 * mantissa}
        if self._trials or mantissa.any():
            start = {name: _flat(layer, values) for name, values in start.items()}
            gate = self._keep(Gate(start, lag_steps, self._trials))
            for name in start:
                getattr(gate, name).connect_var(getattr(lif, name))
        return lif, lif.s_out

    def _message_bits(self, projection: Projection) -> int:
        # One bit, not zero: the spikes are the same, and Lava then takes its faster path.
        return 24 if registers.sends_values(self._network, projection.source) else 1

    def _delayed(self, projection: Projection, delay: int) -> Any:
        """The source's spikes, later. Projections share one line of one-to-one synapses."""
        taps = self._taps[projection.source]
        while (last := max(taps)) < delay:
            hop = min(delay - last, _LONGEST_HOP)
            one = sparse.identity(taps[0].size, int, "csr")
            options = {"weights": one, "num_message_bits": self._message_bits(projection)}
            relay = (
                Sparse(**options) if hop == 1 else DelaySparse(delays=one * (hop - 1), **options)
            )
            taps[last].connect(self._keep(relay).s_in)
            taps[last + hop] = relay.a_out
        return taps[delay]

    def _connect(self, projection: Projection, layer: AnyLayer, delay: int) -> None:
        source, a_in = self._shapes[projection.source], self.neurons[layer.name].a_in
        bits, shift = self._message_bits(projection), int(projection.shift)
        if isinstance(projection, Conv) and not runs_as_sparse(
            projection, source, layer.shape, self._unroll
        ):
            conv = self._keep(_convolution(projection, source, bits))
            self._delayed(projection, delay).reshape(conv.s_in.shape).connect(conv.s_in)
            sums = conv.a_out.flatten()
            if shift:
                register = self._keep(Register(a_in.size, shift))
                sums.connect(register.a_in)
                sums = register.s_out
            sums.connect(a_in)
            return
        matrix = synapse_matrix(projection, source, layer.shape)
        options = {"num_message_bits": bits, "sign_mode": SignMode.MIXED, "weight_exp": -shift}
        if 0 < delay < _LONGEST_HOP and 0 < matrix.nnz < matrix.shape[1]:
            # Delaying so few synapses is cheaper than delaying every neuron of the source.
            synapses = DelaySparse(weights=matrix, delays=(matrix != 0) * delay, **options)
            delay = 0
        elif isinstance(projection, Conv):
            synapses = Sparse(weights=matrix, **options)
        else:
            synapses = Dense(weights=matrix.toarray(), **options)
        self._delayed(projection, delay).connect(self._keep(synapses).s_in)
        synapses.a_out.connect(a_in)


def _flat(layer: AnyLayer, values: np.ndarray) -> np.ndarray:
    """A constant for each neuron, in the order of ``Spikes``."""
    return np.broadcast_to(values, layer.shape).transpose(1, 2, 0).ravel().astype(np.int32)


def _convolution(conv: Conv, source: tuple[int, ...], message_bits: int) -> Any:
    """Lava convolves where torch correlates, and keeps its channels last."""
    import_lava(conv=True)
    from lava.proc.conv.process import Conv as LavaConv

    geometry = {f: tuple(map(int, getattr(conv, f))) for f in ("stride", "padding", "dilation")}
    return LavaConv(
        weight=conv.weight[:, :, ::-1, ::-1].transpose(0, 2, 3, 1).astype(np.int32),
        input_shape=tuple(map(int, (*source[1:], source[0]))),
        groups=int(conv.groups),
        num_message_bits=message_bits,
        **geometry,
    )
