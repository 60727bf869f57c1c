"""Leaky integrate-and-fire neurons over many steps in one pass, with their own backward pass.

The values and gradients are those of stepping ``snntorch.Leaky(reset_mechanism="zero")`` with its
default arctangent surrogate, but autograd records one node in place of a dozen for each step.
"""

from typing import Any

import numpy as np
import torch

from oddspike.jit import kernel


@kernel
def _forward(
    current: np.ndarray, beta: float, threshold: float, voltage: np.ndarray, spikes: np.ndarray
) -> None:
    n_steps, n = current.shape
    decay, level, zero = np.float32(beta), np.float32(threshold), np.float32(0)
    carried = np.zeros(n, np.float32)
    for step in range(n_steps):
        for i in range(n):
            v = decay * carried[i] + current[step, i]
            voltage[step, i] = v
            spikes[step, i] = v > level
            carried[i] = zero if v > level else v


@kernel
def _backward(
    spike_grad: np.ndarray, voltage: np.ndarray, beta: float, threshold: float, out: np.ndarray
) -> None:
    n_steps, n = voltage.shape
    decay, level, zero = np.float32(beta), np.float32(threshold), np.float32(0)
    one, pi = np.float32(1), np.float32(np.pi)
    later = np.zeros(n, np.float32)
    for step in range(n_steps - 1, -1, -1):
        for i in range(n):
            excess = pi * (voltage[step, i] - level)
            through_time = zero if excess > 0 else decay * later[i]
            later[i] = spike_grad[step, i] / (one + excess * excess) + through_time
            out[step, i] = later[i]


def _rows(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().view(len(tensor), -1).numpy()


class _FusedLif(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, current: torch.Tensor, beta: float, threshold: float) -> torch.Tensor:
        current = current.contiguous()
        voltage, spikes = torch.empty_like(current), torch.empty_like(current)
        _forward(_rows(current), beta, threshold, _rows(voltage), _rows(spikes))
        ctx.save_for_backward(voltage)
        ctx.constants = beta, threshold
        return spikes

    @staticmethod
    def backward(ctx: Any, spike_grad: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        (voltage,) = ctx.saved_tensors
        beta, threshold = ctx.constants
        grad = torch.empty_like(voltage)
        _backward(_rows(spike_grad.contiguous()), _rows(voltage), beta, threshold, _rows(grad))
        return grad, None, None


def fused_lif(current: torch.Tensor, beta: float, threshold: float) -> torch.Tensor:
    """The spikes, from rest, for float32 currents on the CPU whose first axis is time."""
    return _FusedLif.apply(current, float(beta), float(threshold))
