"""Leaky integrate-and-fire neurons over many steps in one pass, with their own backward pass.

The values and gradients are those of stepping ``snntorch.Leaky(reset_mechanism="zero")`` with its
default arctangent surrogate, but autograd records one node in place of a dozen for each step.
"""

from typing import Any

import numpy as np
import torch

from oddspike.jit import kernel

_BLOCK = 1024


@kernel
def _integrate(
    current: np.ndarray, start: int, beta: float, threshold: float, out: np.ndarray
) -> None:
    """The voltages of a block of neurons, which stay in the cache."""
    decay, level, zero = np.float32(beta), np.float32(threshold), np.float32(0)
    for step in range(len(current)):
        now, before, voltage = current[step, start : start + _BLOCK], out[step], out[step + 1]
        for i in range(len(now)):
            voltage[i] = decay * (zero if before[i] > level else before[i]) + now[i]


@kernel
def _forward(current: np.ndarray, beta: float, threshold: float, spikes: np.ndarray) -> None:
    voltages, level = np.zeros((len(current) + 1, _BLOCK), np.float32), np.float32(threshold)
    for start in range(0, current.shape[1], _BLOCK):
        _integrate(current, start, beta, threshold, voltages)
        for step in range(len(current)):
            out, voltage = spikes[step, start : start + _BLOCK], voltages[step + 1]
            for i in range(len(out)):
                out[i] = voltage[i] > level


@kernel
def _backward(
    current: np.ndarray, beta: float, threshold: float, spike_grad: np.ndarray, grad: np.ndarray
) -> None:
    """Computing the voltages again is faster than keeping them."""
    voltages = np.zeros((len(current) + 1, _BLOCK), np.float32)
    decay, level, zero = np.float32(beta), np.float32(threshold), np.float32(0)
    one, pi = np.float32(1), np.float32(np.pi)
    for start in range(0, current.shape[1], _BLOCK):
        _integrate(current, start, beta, threshold, voltages)
        block, later = slice(start, start + _BLOCK), voltages[0]
        for step in range(len(current) - 1, -1, -1):
            given, out, voltage = spike_grad[step, block], grad[step, block], voltages[step + 1]
            for i in range(len(out)):
                excess = pi * (voltage[i] - level)
                through_time = zero if excess > 0 else decay * later[i]
                out[i] = given[i] / (one + excess * excess) + through_time
            later = out


def _rows(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().view(len(tensor), -1).numpy()


class _FusedLif(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, current: torch.Tensor, beta: float, threshold: float) -> torch.Tensor:
        current = current.contiguous()
        spikes = torch.empty_like(current)
        _forward(_rows(current), beta, threshold, _rows(spikes))
        ctx.save_for_backward(current)
        ctx.constants = beta, threshold
        return spikes

    @staticmethod
    def backward(ctx: Any, spike_grad: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        (current,) = ctx.saved_tensors
        beta, threshold = ctx.constants
        grad = torch.empty_like(current)
        _backward(_rows(current), beta, threshold, _rows(spike_grad.contiguous()), _rows(grad))
        return grad, None, None


def fused_lif(current: torch.Tensor, beta: float, threshold: float) -> torch.Tensor:
    """The spikes, from rest, for float32 currents on the CPU whose first axis is time."""
    return _FusedLif.apply(current, float(beta), float(threshold))
