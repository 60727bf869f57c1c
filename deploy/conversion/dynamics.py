"""Checks that float layers do what the module did, on the sample and in a longer run.

A module is traced at its last step only. Whatever else changes from step to step shows here.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from oddspike.deploy.conversion.float_layers import FloatLayer
from oddspike.deploy.conversion.folding import Signal, Unconvertible
from oddspike.deploy.conversion.quantise import decays
from oddspike.network import Conv
from oddspike.registers import DECAY_UNIT

_TOLERANCE = 4e-3
"""As a share of a layer's largest value. It allows for a module that computes in low precision."""
_MOST_DECAY_ERROR = 0.1


def checked_current(
    layer: FloatLayer,
    given: Signal,
    pool: Conv | None,
    recorded: np.ndarray,
    spikes: Mapping[str, np.ndarray],
) -> np.ndarray:
    """Refuse a layer whose traced input is not its recorded one at every step.

    Args:
        layer: The float layer, whose drive also holds what its neuron module adds by itself.
        given: The traced input of the neuron module, before any max pooling.
        pool: That pooling.
        recorded: The input that the module got, with the axes steps, batch and shape.
        spikes: What the network's input and every layer sent, with the same axes.

    Returns:
        The layer's whole drive, with those axes.
    """
    traced = given.evaluate(spikes)
    whole = traced if layer.drive is given else layer.drive.evaluate(spikes)
    if pool:
        geometry = pool.weight.shape[2:], pool.stride, pool.padding, pool.dilation
        images = torch.max_pool2d(torch.tensor(traced).flatten(0, 1), *geometry)
        traced = images.numpy().reshape(recorded.shape)
    # Until every delayed path carries something, the module may leave out that path's bias.
    start = max((path.delay for _, path in given.paths), default=0)
    if np.any(np.abs(traced - recorded)[start:] > _TOLERANCE * np.abs(recorded).max()):
        raise Unconvertible(
            "the weights or constants before it differ between steps or samples, as with "
            "BatchNormTT or noise, but the chip has one set. Use the same BatchNorm and weights "
            "in every step"
        )
    return whole if pool else whole + recorded - traced


def check_spikes(layer: FloatLayer, current: np.ndarray, spikes: np.ndarray) -> None:
    """Refuse a layer whose equations, given this current, do not explain the module's spikes."""
    if layer.graded:
        wrong = np.abs(np.maximum(current, 0) - spikes).max() > _TOLERANCE * layer.peak
    else:
        alpha, beta, threshold, subtract = (
            np.reshape(values, (-1, 1, 1))
            for values in (layer.alpha, layer.beta, layer.threshold, layer.subtract)
        )
        u = v = last = np.zeros(current.shape[1:])
        wrong = False
        for drive, fired in zip(current, spikes, strict=True):
            u = alpha * u + drive - subtract * last
            v, last = beta * v * (1 - last) + u, fired
            wrong |= np.any(np.where(fired, threshold - v, v - threshold) > _TOLERANCE * layer.peak)
    if wrong and layer.threshold.min() >= 0:
        raise Unconvertible(
            "its spikes do not follow from its input and its constants. Start it from rest, keep "
            "its threshold, decays and reset the same in every step, and override none of its "
            "methods"
        )


def for_long_runs(layer: FloatLayer, mean_input: np.ndarray, max_steps: int | None) -> FloatLayer:
    """Add the peak that the current would reach, and refuse a decay that the chip cannot hold.

    Args:
        layer: A layer of LIF neurons.
        mean_input: Its drive averaged over the sample's steps, with the axes batch and shape.
        max_steps: The length of the longest run, or None for no limit.
    """
    du, dv = decays(layer)
    for kept, lost in ((layer.alpha, (du + 1) / DECAY_UNIT), (layer.beta, dv / DECAY_UNIT)):
        error = np.abs(1 - kept - lost)
        wrong = error > _MOST_DECAY_ERROR / np.maximum(memory_steps(kept, max_steps), 1)
        for channel in np.flatnonzero(wrong)[:1]:
            raise Unconvertible(
                f"the chip's nearest decay to {kept[channel]:.6g} is {1 - lost[channel]:.6g}, "
                f"which tells after {int(_MOST_DECAY_ERROR / error[channel])} steps. Use a "
                "stronger leak, or no leak in a Leaky with reset_mechanism='zero', or, if every "
                "run is shorter, give convert its length as max_steps"
            )
    # A subtracting neuron sheds as much input as its threshold in each step, and no more.
    shed = np.clip(mean_input, 0, np.reshape(layer.subtract, (-1, 1, 1)))
    drift = np.abs(mean_input - shed).max(axis=(0, 2, 3))
    peak = np.max(drift * np.minimum(memory_steps(layer.alpha, max_steps), DECAY_UNIT))
    return replace(layer, long_run_peak=float(peak))


def memory_steps(kept: np.ndarray, max_steps: int | None) -> np.ndarray:
    """How many steps of constant input add up in a state that keeps this share in each."""
    return np.minimum(1 / np.maximum(1 - kept, 1e-12), max_steps or math.inf)
