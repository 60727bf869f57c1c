"""Random networks, and the neuron's equations written out plainly as an oracle."""

import functools
import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from oddspike.network import INPUT, Conv, Dense, GradedLayer, Layer, Network
from oddspike.spikes import Spikes


def weigh(projection, x, shape):
    """The weighted sum that a projection gives, and how many non-zero products it holds."""
    weight = projection.weight.astype(np.int64)
    if isinstance(projection, Dense):
        return (weight @ x.ravel()).reshape(shape), int(((weight != 0) * (x.ravel() != 0)).sum())
    (sy, sx), (py, px), (dy, dx) = projection.stride, projection.padding, projection.dilation
    x = np.pad(x, ((0, 0), (py, py), (px, px)))
    x = x.reshape(projection.groups, -1, *x.shape[1:])
    weight = weight.reshape(projection.groups, -1, *weight.shape[1:])
    total, used = np.zeros(shape, np.int64), 0
    for ky, kx in np.ndindex(weight.shape[3:]):
        patch = x[:, :, ky * dy :: sy, kx * dx :: sx][:, :, : shape[1], : shape[2]]
        total += np.einsum("goi,giyx->goyx", weight[..., ky, kx], patch).reshape(shape)
        used += int(((weight[..., ky, kx] != 0).sum(1) * (patch != 0).sum((2, 3))).sum())
    return total, used


def in_32_bits(x):
    return (x + 2**31) % 2**32 - 2**31


def run_by_the_book(network, inputs):
    """Every layer's spikes and voltages at every step, and its number of synaptic operations."""

    def decay(x, d):
        return np.sign(x) * ((np.abs(x) * (4096 - d[:, None, None])) >> 12)

    spikes = {INPUT: inputs.to_dense().astype(np.int64)}
    spikes |= {a.name: np.zeros((inputs.n_steps, *a.shape), np.int64) for a in network.layers}
    voltages = {a.name: np.zeros_like(spikes[a.name]) for a in network.layers}
    currents = {a.name: np.zeros(a.shape, np.int64) for a in network.layers}
    synaptic = dict.fromkeys(currents, 0)
    for t in range(inputs.n_steps):
        for layer in network.layers:
            a = np.zeros(layer.shape, np.int64)
            for p in (p for p in layer.projections if p.delay <= t):
                total, used = weigh(p, spikes[p.source][t - p.delay], layer.shape)
                a += in_32_bits(total) // 2**p.shift
                synaptic[layer.name] += used
            bias = layer.bias if layer.bias.ndim == 3 else layer.bias[:, None, None]
            if isinstance(layer, GradedLayer):
                a = in_32_bits(a + bias)
                spikes[layer.name][t] = np.where(a > layer.vth, np.minimum(a, 32767), 0)
                continue
            u = in_32_bits(decay(currents[layer.name], layer.du + 1) + 64 * a)
            u = currents[layer.name] = u - 2**24 * (u > 2**23) + 2**24 * (u <= -(2**23))
            v = decay(voltages[layer.name][t - 1], layer.dv) + u + bias
            v = np.clip(in_32_bits(v), 1 - 2**23, 2**23 - 1)
            spikes[layer.name][t] = v > 64 * layer.vth[:, None, None]
            voltages[layer.name][t] = v * (1 - spikes[layer.name][t])
    return spikes, voltages, synaptic


def _weights(rng, shape, extreme):
    if extreme:
        signs = rng.choice([-256, 254], shape[0], p=[0.3, 0.7])
        return np.broadcast_to(signs, shape[::-1]).T * (rng.random(shape) < 0.9)
    return 2 * rng.integers(-100, 128, shape) * (rng.random(shape) < rng.choice([0.15, 1]))


def _conv(rng, source, shape, extreme, shared_stride):
    groups = int(rng.choice([g for g in (1, 1, 2, 3) if shape[0] % g == 0]))
    kernel, stride, dilation = (rng.integers(1, top, 2).tolist() for top in (5, 4, 3))
    stride = shared_stride or stride
    spans = [d * (k - 1) + 1 for k, d in zip(kernel, dilation, strict=True)]
    sides = list(zip(shape[1:], spans, stride, strict=True))
    padding = [max(int(rng.integers(0, 3)), -((n - k) // 2)) for n, k, _ in sides]
    size = [(n + 2 * p - k) // s + 1 for (n, k, s), p in zip(sides, padding, strict=True)]
    channels = groups * int(rng.choice([1, 2, 3, 6, 17]))
    weight = _weights(rng, (channels, shape[0] // groups, *kernel), extreme)
    conv = Conv(source, weight, tuple(stride), tuple(padding), tuple(dilation), groups)
    return conv, (channels, *size)


def _link(rng, source, shape, target, extreme):
    if shape[1:] == target[1:]:
        return Conv(source, _weights(rng, (target[0], shape[0], 3, 1), extreme), padding=(1, 0))
    return Dense(source, _weights(rng, (math.prod(target), math.prod(shape)), extreme))


def _layer(rng, name, shape, main, extreme, mixed):
    per_neuron = mixed and rng.random() < 0.5
    if mixed and rng.random() < 0.65:
        top = 2**23 - 1 if extreme else int(rng.choice([1, 1, 40]))
        bias = rng.integers(
            -(2**23) + 1 if extreme else -60, top, shape if per_neuron else shape[0]
        )
        return GradedLayer(name, shape, (main,), bias, int(rng.choice([0, 0, 1, 30])))
    du, dv, vth, bias = _neurons(rng, shape[0], extreme)
    if per_neuron:
        bias = bias[:, None, None] * rng.integers(0, 2, shape)
    return Layer(name, shape, (main,), du, dv, vth, bias)


def _neurons(rng, n, extreme):
    if extreme:
        du, dv, vth = rng.integers(0, 3, n), rng.integers(0, 3, n), rng.choice([2**17 - 1, 9], n)
        return du, dv, vth, rng.choice([-4095 << 7, 0, 4095 << 7], n)
    du = rng.integers(0, 4096, n) if rng.random() < 0.4 else np.full(n, 4095)
    dv = rng.choice([0, 1, 700, 4095], n) if rng.random() < 0.5 else np.full(n, 4095)
    if rng.random() < 0.4:  # often memoryless
        return du, dv, 2 * rng.integers(0, 150, n) + 1, -128 * rng.integers(0, 2, n)
    bias = rng.integers(-4095, 4096, n) << rng.integers(0, 3, n)
    return du, dv, rng.integers(0, 300, n), bias * (rng.random() < 0.5)


def _draw(rng, extreme, mixed):
    shapes = {INPUT: tuple(rng.integers((1, 3, 3), (5, 12, 12)).tolist())}
    layers = []
    for i in range(rng.integers(1, 4)):
        source, name = list(shapes)[-1], f"layer{i}"
        twin = layers[-1].projections[0] if layers and rng.random() < 0.3 else None
        source = twin.source if twin else source  # a layer beside the last, not after it
        if rng.random() < 0.75:
            stride = getattr(twin, "stride", None)
            main, shapes[name] = _conv(rng, source, shapes[source], extreme, stride)
        else:
            shapes[name] = (int(rng.integers(1, 40)), 1, 1)
            main = Dense(
                source, _weights(rng, (shapes[name][0], math.prod(shapes[source])), extreme)
            )
        main = replace(main, delay=twin.delay if twin else int(rng.choice([0, 0, 1, 3])))
        layers.append(_layer(rng, name, shapes[name], main, extreme, mixed))
    for _ in range(rng.integers(0, 4)):  # skips, recurrence and feedback
        i, j = int(rng.integers(len(layers))), int(rng.integers(len(shapes)))
        source = list(shapes)[j]
        extra = _link(rng, source, shapes[source], layers[i].shape, extreme)
        extra = replace(extra, delay=int(rng.integers(0, 3)) + max(j - i, 0))
        layers[i] = replace(layers[i], projections=(*layers[i].projections, extra))
    for i, layer in enumerate(layers if mixed else ()):
        shifts = rng.choice(
            [0, 0, 1, 24] if extreme else [0, 1, 4, 4, 7, 9], len(layer.projections)
        )
        shifted = (replace(p, shift=int(s)) for p, s in zip(layer.projections, shifts, strict=True))
        layers[i] = replace(layer, projections=tuple(shifted))
    graded = bool(rng.random() < 0.3)
    network = Network(shapes[INPUT], tuple(layers), tuple(shapes)[1:], graded)
    dense = rng.random((40, *shapes[INPUT])) < (0.9 if extreme else rng.choice([0.03, 0.3]))
    dense[15:25] &= extreme  # a silence, in which neurons come to rest
    if graded:
        limit = int(rng.choice([100, 2**23])) if extreme else 6
        dense = dense * rng.integers(-limit // 2, limit, dense.shape)
    return network, Spikes.from_dense(dense, graded)


@pytest.fixture(scope="session")
def by_the_book():
    return run_by_the_book


@pytest.fixture(scope="session")
def random_case():
    """A network and its input from a seed. Every layer fires.

    Each third one overflows. Odd seeds have graded layers, shifts and biases for each neuron.
    """

    @functools.cache
    def make(seed):
        rng = np.random.default_rng(seed)
        while True:
            network, inputs = _draw(rng, extreme=seed % 3 == 2, mixed=seed % 2 == 1)
            if sum(p.weight.size for a in network.layers for p in a.projections) > 200_000:
                continue
            expected = run_by_the_book(network, inputs)
            if all(0 < (expected[0][name] != 0).mean() < 1 for name in network.outputs):
                return network, inputs, expected

    return make


@pytest.fixture(scope="session")
def run_in_chunks():
    """Run an engine to the end, over chunks of uneven length of which one is empty."""

    def run(engine, inputs):
        cuts = [0, 1, 1, 8, inputs.n_steps]
        parts = [engine.run(inputs.steps(*span)) for span in itertools.pairwise(cuts)]
        parts.append(engine.finish())
        return {name: Spikes.join([part[name] for part in parts]) for name in parts[0]}

    return run
