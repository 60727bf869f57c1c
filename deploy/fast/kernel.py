"""The steps of a planned network. Work is done only where a spike lands or a state still moves."""

from typing import Any, NamedTuple

import numpy as np

from oddspike.deploy.engines.counting import ACTIVE_SITES, SPIKES
from oddspike.deploy.fast.plan import BIAS, GRADED, KEEP_U, KEEP_V, MEMORYLESS, THRESHOLD, Plan
from oddspike.jit import kernel
from oddspike.lanes import LANES, differing, load, maximum, minimum, store
from oddspike.network import MAX_MESSAGE
from oddspike.registers import MAX_VOLTAGE

_BITS = np.arange(256)[:, None] >> np.arange(LANES) & 1
_SET_BITS = np.argsort(-_BITS, axis=1, kind="stable").astype(np.int8).ravel()
"""For each byte, the positions of its set bits, first in a row of 16."""
_BIT_COUNTS = _BITS.sum(axis=1).astype(np.uint8)
_RAMP = np.arange(LANES, dtype=np.int32)
QUEUED_TAPS = 1024


class State(NamedTuple):
    sums: np.ndarray
    """For each neuron, the weighted spikes that have reached it in this step."""
    u: np.ndarray
    v: np.ndarray
    awake: np.ndarray
    """For each block, whether it needs an update."""
    layer_awake: np.ndarray
    """For each layer, whether any of its blocks may need one."""
    history: np.ndarray
    history_values: np.ndarray
    history_counts: np.ndarray
    tally: np.ndarray
    delivered: np.ndarray
    """For each kind of spike, how many have arrived."""
    scratch: np.ndarray
    """Four rows, each long enough for the queue of taps and for any row of neurons."""


@kernel
def _at(index: int) -> np.uint64:
    """An index that numba need not test for being negative."""
    return np.uint64(index)


@kernel
def _divide(value: int, reciprocal: float) -> int:
    """Exact below 2³¹, and several times faster than an integer division."""
    return int((value + 0.5) * reciprocal)


@kernel
def _append_bits(out: np.ndarray, n: int, first: int, bits: int) -> int:
    """Append ``first`` plus the position of each of 16 bits that is set, without branching."""
    low, high = bits & 255, bits >> 8
    store(out, n, load(_SET_BITS, low * LANES) + first)
    n += _BIT_COUNTS[_at(low)]
    store(out, n, load(_SET_BITS, high * LANES) + (first + 8))
    return n + _BIT_COUNTS[_at(high)]


@kernel
def _decay(x: Any, keep: Any) -> Any:
    """Multiply by keep / 4096 towards zero, in two halves so that 32 bits suffice."""
    sign = x >> 31
    size = (x ^ sign) - sign
    kept = (size >> 12) * keep + (((size & 4095) * keep) >> 12)
    return (kept ^ sign) - sign


@kernel
def _wrap(u: Any) -> Any:
    """Bring a current that left 24 bits back by one turn, and no more, as Lava does."""
    too_high, high_enough = u > MAX_VOLTAGE + 1, u > -MAX_VOLTAGE - 1
    return u + ((too_high + high_enough + 1) << 24)


@kernel
def _slot(source: Any, step: int) -> tuple[int, int]:
    """Where a step's spikes start in the history, and where their number is kept."""
    turn = step % source.depth
    size = source.channels * source.height * source.width + LANES
    return source.history_at + turn * size, source.counts_at + turn


@kernel
def _deliver(plan: Plan, state: State, bundle: Any, start: int, n: int) -> None:
    """Add the weights of the ``n`` spikes that lie in the history from ``start`` on.

    Spikes have few taps, in numbers that no branch predictor can guess. So their taps are first
    queued, 16 at a time, and then added in one long loop.
    """
    source = plan.sources[bundle.source]
    channels, width = source.channels, source.width
    per_channel, per_width = 1.0 / channels, 1.0 / width
    rows_at, cols_at, graded = bundle.rows_at, bundle.cols_at, bundle.graded
    queue, n_queued = state.scratch, 0
    blocks, taps, values = queue[0], queue[1], queue[2]
    for i in range(start, start + n):
        neuron = state.history[_at(i)]
        site = _divide(neuron, per_channel)
        y = _divide(site, per_width)
        channel = neuron - site * channels
        row, col = plan.lines[_at(rows_at + y)], plan.lines[_at(cols_at + site - y * width)]
        state.delivered[_at(row.kind + col.kind + channel)] += 1
        tap_list = row.tap_list + col.tap_list + channel
        tap, end = plan.tap_starts[_at(tap_list)], plan.tap_starts[_at(tap_list + 1)]
        while True:
            shift = (
                load(plan.tap_per_row, tap) * row.place + load(plan.tap_per_site, tap) * col.place
            )
            store(blocks, n_queued, load(plan.tap_blocks, tap) + shift)
            store(taps, n_queued, load(_RAMP, 0) + tap)
            if graded:
                store(values, n_queued, state.history_values[_at(i)])
            n_queued += min(end - tap, LANES)
            if n_queued >= QUEUED_TAPS:
                _add_taps(plan.tap_weights, state.sums, state.awake, queue, n_queued, graded)
                n_queued = 0
            tap += LANES
            if tap >= end:
                break
    _add_taps(plan.tap_weights, state.sums, state.awake, queue, n_queued, graded)


@kernel
def _add_taps(
    weights: np.ndarray,
    sums: np.ndarray,
    awake: np.ndarray,
    queue: np.ndarray,
    n: int,
    graded: bool,
) -> None:
    for i in range(n):
        block, weight = queue[0, _at(i)], load(weights, queue[1, _at(i)] * LANES)
        if graded:
            weight = weight * queue[2, _at(i)]
        store(sums, block * LANES, load(sums, block * LANES) + weight)
        awake[_at(block)] = 1


@kernel
def _update(plan: Plan, state: State, layer: Any, source: Any, start: int) -> tuple[int, int, bool]:
    """Update the blocks that are awake, and put their spikes in the history from ``start`` on.

    Returns the number of spikes, that of active sites, and whether any block stays awake. Each row
    takes three passes, which leaves no branch that depends on the spikes inside any of them.
    """
    sums, us, vs, awake, parameters = state.sums, state.u, state.v, state.awake, plan.parameters
    listed, fired_blocks, fired_bits = state.scratch[0], state.scratch[1], state.scratch[2]
    messages, shifts, shift = state.scratch[3], plan.shifts, plan.shifts[layer.first_plane]
    per_site, per_plane, first_plane = (
        layer.blocks_per_site,
        layer.blocks_per_plane,
        layer.first_plane,
    )
    n_planes, model, vth = layer.end_plane - first_plane, layer.model, layer.vth
    per_neuron, per_block = layer.per_neuron, layer.parameters_per_block
    has_current, rests_at_zero = layer.has_current, layer.rests_at_zero
    channels, reciprocal, row_length = source.channels, 1.0 / per_site, source.width * per_site
    end, n_sites, any_awake = start, 0, False
    for y in range(source.height):
        row = layer.first_block + y * layer.blocks_per_row
        parameters_at = layer.parameters_at + per_neuron * y * row_length * per_block
        n_listed = 0
        for first in range(0, row_length, LANES):
            bits = differing(load(awake, row + first), 0)
            for plane in range(1, n_planes):
                bits |= differing(load(awake, row + first + plane * per_plane), 0)
            if bits:
                bits &= (1 << min(row_length - first, LANES)) - 1
                n_listed = _append_bits(listed, n_listed, first, bits)

        n_fired = 0
        for i in range(n_listed):
            block = listed[_at(i)]
            at = (row + block) * LANES
            x = _divide(block, reciprocal)
            part = block - x * per_site
            own = parameters_at + (block if per_neuron else part) * per_block
            total = load(sums, at) >> shift
            store(sums, at, 0)
            for plane in range(1, n_planes):
                other = row + block + plane * per_plane
                total = total + (load(sums, other * LANES) >> shifts[_at(first_plane + plane)])
                store(sums, other * LANES, 0)
                awake[_at(other)] = 0
            if model == MEMORYLESS:
                fired, stays = total > load(parameters, own), False
            elif model == GRADED:
                bias = load(parameters, own + BIAS)
                fired, stays = total + bias > vth, differing(bias > vth, 0) != 0
                store(messages, x * channels + part * LANES, minimum(total + bias, MAX_MESSAGE))
            else:
                u, old_v, moved = total << 6, load(vs, at), total
                if has_current:
                    u = u + _decay(load(us, at), load(parameters, own + KEEP_U))
                u = _wrap(u)
                v = _decay(old_v, load(parameters, own + KEEP_V)) + u + load(parameters, own + BIAS)
                v = maximum(minimum(v, MAX_VOLTAGE), -MAX_VOLTAGE)
                fired = v > load(parameters, own + THRESHOLD)
                v = v & (fired ^ -1)
                store(vs, at, v)
                left = v
                if has_current:
                    moved, left = moved | (u ^ load(us, at)), v | u
                    store(us, at, u)
                settled = differing(moved | (v ^ old_v) | fired, 0) == 0
                at_rest = (differing(left, 0) == 0) & (rests_at_zero != 0)
                stays = not (settled | at_rest)
            awake[_at(row + block)] = stays
            any_awake |= stays
            bits = differing(fired, 0)
            fired_blocks[_at(n_fired)], fired_bits[_at(n_fired)] = block, bits
            n_fired += bits != 0

        last_x, row_start, first_spike = -1, y * source.width * channels, end
        for i in range(n_fired):
            block = fired_blocks[_at(i)]
            x = _divide(block, reciprocal)
            first = row_start + x * channels + (block - x * per_site) * LANES
            end = _append_bits(state.history, end, first, fired_bits[_at(i)])
            n_sites += x != last_x
            last_x = x
        if model == GRADED:
            for i in range(first_spike, end):
                state.history_values[_at(i)] = messages[_at(state.history[_at(i)] - row_start)]
    return end - start, n_sites, any_awake


@kernel
def _copy(source: np.ndarray, start: int, n: int, out: np.ndarray, at: int) -> None:
    for i in range(n):
        out[_at(at + i)] = source[_at(start + i)]


@kernel
def advance(
    tables: tuple,
    arrays: tuple,
    clock: int,
    inputs: tuple[np.ndarray, np.ndarray, np.ndarray],
    done: int,
    out: np.ndarray,
    out_offsets: np.ndarray,
    room: int,
) -> int:
    """Take the input's steps from ``done`` on, and say how many are done then.

    ``out`` holds indices, then values, each with a row for each output. It stops early when a row
    has less than ``room`` left. The plan and the state come
    as plain tuples, which numba recognises far faster than named ones.
    """
    plan, state = Plan(*tables), State(*arrays)
    offsets, index, values = inputs
    for i in range(done, len(offsets) - 1):
        for row in range(len(out_offsets)):
            if out_offsets[row, i] + room > out.shape[2]:
                return i
        step, n = clock + i, offsets[i + 1] - offsets[i]
        start, count_at = _slot(plan.sources[0], step)
        state.history_counts[count_at] = n
        _copy(index, offsets[i], n, state.history, start)
        _copy(values, offsets[i], n if len(values) else 0, state.history_values, start)
        for k in range(len(plan.layers)):
            layer, source = plan.layers[k], plan.sources[k + 1]
            for j in range(layer.first_bundle, layer.end_bundle):
                bundle = plan.bundles[j]
                sender = plan.sources[bundle.source]
                start, count_at = _slot(sender, step + sender.depth - bundle.delay)
                if state.history_counts[count_at]:
                    _deliver(plan, state, bundle, start, state.history_counts[count_at])
                    state.layer_awake[k : bundle.last_layer + 1] = True
            (start, count_at), n = _slot(source, step), 0
            if state.layer_awake[k]:
                n, n_sites, state.layer_awake[k] = _update(plan, state, layer, source, start)
                state.tally[k, SPIKES] += n
                state.tally[k, ACTIVE_SITES] += n_sites
            state.history_counts[count_at] = n
            if source.output >= 0:
                row, at = source.output, out_offsets[source.output, i]
                out_offsets[row, i + 1] = at + n
                for j in range(n):
                    out[0, row, _at(at + j)] = state.history[_at(start + j)]
                for j in range(n if layer.model == GRADED else 0):
                    out[1, row, _at(at + j)] = state.history_values[_at(start + j)]
    return len(offsets) - 1
