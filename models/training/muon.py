"""Muon (Jordan et al., 2024): momentum whose steps are made orthogonal, for weight matrices."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from oddspike.models.training.loop import Objective

_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.7750, 2.0315), 4
_WEIGHT_DECAY, _VECTOR_RATE, _SQUARES_KEPT = 0.05, 0.3, 0.99


@dataclass(frozen=True)
class MuonObjective(Objective):
    """An objective whose matrices are optimised by Muon, and whose vectors by Adam."""

    def optimiser(self) -> torch.optim.Optimizer:
        return _Muon(self.parameters, self.learning_rate, self.momentum)


def orthogonalised(matrix: Tensor) -> Tensor:
    """A matrix with the same singular vectors, whose singular values are near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (a, b, c), x = _NEWTON_SCHULZ, matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class _Muon(torch.optim.Optimizer):
    """torch's own takes matrices alone, and works in bfloat16, which is slow on most CPUs."""

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float, momentum: float) -> None:
        super().__init__(parameters, {"lr": rate, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        rate, momentum = group["lr"], group["momentum"]
        for parameter in group["params"]:
            state, grad = self.state[parameter], parameter.grad
            if not state:
                state.update(mean=torch.zeros_like(grad), square=grad.square())
            mean = state["mean"].lerp_(grad, 1 - momentum)
            parameter.mul_(1 - rate * _WEIGHT_DECAY)
            if parameter.ndim == 2:
                parameter.sub_(orthogonalised(grad.lerp(mean, momentum)), alpha=rate)
            else:
                square = state["square"].lerp_(grad.square(), 1 - _SQUARES_KEPT)
                parameter.addcdiv_(mean, square.sqrt().add_(1e-8), value=-_VECTOR_RATE * rate)
