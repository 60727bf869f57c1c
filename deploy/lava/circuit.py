"""A network as stock Lava processes. Every port is flat, in the order of ``Spikes``."""
# ruff: noqa: E402 (Lava can be imported only after its adapter has run)

import math
from typing import Any

import numpy as np
from scipy import sparse

from oddspike.deploy import rules
from oddspike.deploy.lava.adapter import import_lava
from oddspike.deploy.lava.cost import runs_as_sparse
from oddspike.deploy.synapses import synapse_matrix
from oddspike.deploy.timing import extra_delay, lags
from oddspike.network import INPUT, Conv, Layer, Network, Projection

import_lava(conv=False)

from lava.proc.dense.process import Dense
from lava.proc.lif.process import LIF
from lava.proc.sparse.process import DelaySparse, Sparse
from lava.utils.weightutils import SignMode

from oddspike.deploy.lava.processes.gate import Gate

_LONGEST_HOP = 64


class Circuit:
    """LIF populations and the synapses between them, fed from the port ``source``.

    A layer gives its step ``t`` at Lava's step ``t + lags(network)[name]``.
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
        self.neurons = {a.name: self._population(a, lag[a.name]) for a in network.layers}
        self._taps = {INPUT: {0: source}} | {k: {0: lif.s_out} for k, lif in self.neurons.items()}
        links = [(extra_delay(lag, a, p), a, p) for a in network.layers for p in a.projections]
        for delay, layer, projection in sorted(links, key=lambda link: link[0]):
            self._connect(self._delayed(projection, delay), projection, layer)

    def _keep(self, process: Any) -> Any:
        self.processes.append(process)
        return process

    def _population(self, layer: Layer, lag_steps: int) -> Any:
        n_sites = int(layer.shape[1] * layer.shape[2])

        def spread(values: np.ndarray) -> Any:
            uniform = np.all(values == values[0])
            return int(values[0]) if uniform else np.tile(values.astype(np.int32), n_sites)

        mantissa, exponent = rules.split_bias(rules.per_channel(layer, "bias"))
        constants = {f: spread(rules.per_channel(layer, f)) for f in ("du", "dv", "vth")}
        shape = (int(math.prod(layer.shape)),)
        lif = self._keep(LIF(shape=shape, bias_exp=spread(exponent), name=layer.name, **constants))
        start = {"bias_mant": mantissa}
        if self._trials:
            start |= {"bias_exp": exponent, "u": 0 * mantissa, "v": 0 * mantissa}
        if self._trials or mantissa.any():
            start = {name: np.tile(values, n_sites) for name, values in start.items()}
            gate = self._keep(Gate(start, lag_steps, self._trials))
            for name in start:
                getattr(gate, name).connect_var(getattr(lif, name))
        return lif

    def _message_bits(self, projection: Projection) -> int:
        # One bit, not zero: the spikes are the same, and Lava then takes its faster path.
        return 24 if rules.is_graded(self._network, projection) else 1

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

    def _connect(self, port: Any, projection: Projection, layer: Layer) -> None:
        source, lif = self._shapes[projection.source], self.neurons[layer.name]
        bits = self._message_bits(projection)
        if isinstance(projection, Conv) and not runs_as_sparse(
            projection, source, layer.shape, self._unroll
        ):
            conv = self._keep(_convolution(projection, source, bits))
            port.reshape(conv.s_in.shape).connect(conv.s_in)
            conv.a_out.flatten().connect(lif.a_in)
            return
        matrix = synapse_matrix(projection, source, layer.shape)
        kind = Sparse if isinstance(projection, Conv) else Dense
        weights = matrix if kind is Sparse else matrix.toarray()
        synapses = kind(weights=weights, num_message_bits=bits, sign_mode=SignMode.MIXED)
        port.connect(self._keep(synapses).s_in)
        synapses.a_out.connect(lif.a_in)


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
