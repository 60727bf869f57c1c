"""The event-driven engine."""

import math
import zlib
from weakref import WeakKeyDictionary

import numpy as np

from oddspike.deploy import rules
from oddspike.deploy.engines.counting import ACCUMULATES, MULTIPLY_ACCUMULATES, layer_ops, new_tally
from oddspike.deploy.fast.kernel import QUEUED_TAPS, State, advance
from oddspike.deploy.fast.plan import GRADED, MEMORYLESS, Plan, Tariff, aligned_zeros, make_plan
from oddspike.deploy.trains import no_outputs
from oddspike.errors import OddspikeError
from oddspike.lanes import LANES
from oddspike.network import Network
from oddspike.network_state import pack_network
from oddspike.ops import LayerOps
from oddspike.registers import sends_values
from oddspike.spikes import Spikes

_PLANS: WeakKeyDictionary[Network, tuple[int, tuple[Plan, list[Tariff]]]] = WeakKeyDictionary()


class FastEngine:
    """Runs a network bit for bit as Lava does, touching only the neurons that are not at rest.

    Layers without memory store no voltage unless ``keep_voltages`` is set.
    """

    def __init__(self, network: Network, keep_voltages: bool = False) -> None:
        self._network, (self._plan, self._tariffs) = network, _shared_plan(network, keep_voltages)
        self._state = _at_rest(network, self._plan)
        self._shapes = {name: rules.shapes(network)[name] for name in network.outputs}
        self._graded = [sends_values(network, name) for name in network.outputs]
        self._room = max(map(math.prod, self._shapes.values()))
        self._out = np.empty((2, len(self._shapes), 2 * self._room), np.int32)
        self._clock = 0

    def run(self, inputs: Spikes) -> dict[str, Spikes]:
        rules.check_input(self._network, inputs)
        values = inputs.values
        if values is None:
            values = np.ones(len(inputs.index) if self._network.graded_input else 0, np.int32)
        columns = (
            np.require(inputs.offsets, np.int64, ["C", "W"]),
            np.require(inputs.index, np.int32, ["C", "W"]),
            np.require(values, np.int32, ["C", "W"]),
        )
        offsets = np.zeros((len(self._shapes), inputs.n_steps + 1), np.int64)
        given, done = (tuple(self._plan), tuple(self._state), self._clock, columns), 0
        while (done := advance(*given, done, self._out, offsets, self._room)) < inputs.n_steps:
            full, used = self._out, offsets[:, done].max()
            self._out = np.empty((*full.shape[:2], 2 * full.shape[2]), np.int32)
            self._out[..., :used] = full[..., :used]
        self._clock += done
        found = {}
        for i, (name, shape) in enumerate(self._shapes.items()):
            out = self._out[:, i, : offsets[i, -1]]
            values = out[1].copy() if self._graded[i] else None
            found[name] = Spikes(shape, offsets[i], out[0].copy(), values)
        return found

    def finish(self) -> dict[str, Spikes]:
        return no_outputs(self._network)

    def ops(self) -> tuple[LayerOps, ...]:
        tally = self._state.tally.copy()
        for layer, graded, first, synapses in self._tariffs:
            column = MULTIPLY_ACCUMULATES if graded else ACCUMULATES
            tally[layer, column] += synapses @ self._state.delivered[first : first + len(synapses)]
        return layer_ops(self._network, tally, self._clock)

    def close(self) -> None:
        """Nothing is held but memory."""

    def voltages(self) -> dict[str, np.ndarray]:
        """Each layer's voltage after the last step, as channels, height and width; 0 if graded."""
        if MEMORYLESS in self._plan.layers["model"]:
            raise OddspikeError("start the engine with keep_voltages=True to read its voltages.")
        found = {}
        for layer, grid in zip(self._network.layers, self._plan.layers, strict=True):
            channel, y, x = np.indices(layer.shape, sparse=True)
            block = grid["first_block"] + y * grid["blocks_per_row"] + x * grid["blocks_per_site"]
            found[layer.name] = self._state.v[block * LANES + channel]
        return found


def _shared_plan(network: Network, keep_voltages: bool) -> tuple[Plan, list[Tariff]]:
    """A detector starts an engine for every recording. They share tables until an array changes."""
    checksum = int(keep_voltages)
    for array in pack_network(network)[1].values():
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    if network not in _PLANS or _PLANS[network][0] != checksum:
        _PLANS[network] = checksum, make_plan(network, keep_voltages)
    return _PLANS[network][1]


def _at_rest(network: Network, plan: Plan) -> State:
    n_lanes, end = plan.n_blocks * LANES, plan.sources[-1]
    any_graded = network.graded_input or GRADED in plan.layers["model"]
    longest_row = max(plan.layers["blocks_per_row"].max() * LANES, QUEUED_TAPS)
    awake = np.zeros(plan.n_blocks + LANES, np.int8)
    for layer, grid in zip(network.layers, plan.layers, strict=True):
        if not grid["rests_at_zero"]:
            n_blocks = (layer.shape[1] - 1) * grid["blocks_per_row"]
            n_blocks += layer.shape[2] * grid["blocks_per_site"]
            awake[grid["first_block"] :][:n_blocks] = 1
    return State(
        sums=aligned_zeros(n_lanes, np.int32),
        u=aligned_zeros(n_lanes, np.int32),
        v=aligned_zeros(n_lanes, np.int32),
        awake=awake,
        layer_awake=np.ones(len(plan.layers), bool),
        history=np.empty(end["history_at"], np.int32),
        history_values=np.empty(end["history_at"] * any_graded, np.int32),
        history_counts=np.zeros(end["counts_at"], np.int64),
        tally=new_tally(network),
        delivered=np.zeros(plan.n_kinds, np.int64),
        scratch=np.empty((4, longest_row + 2 * LANES), np.int32),
    )
