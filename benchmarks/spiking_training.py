"""One training step of the predictive detector, beside the plain snnTorch loop.

    python benchmarks/spiking_training.py

Both start from the same weights and batch, on one thread, and must give the same loss.
"""

import time
from collections.abc import Callable

import snntorch
import torch
from torch import Tensor
from torch.nn import functional

from oddspike.models.spiking.encoding import CELL, N_AGES, STEPS_PER_WINDOW
from oddspike.models.spiking.predictive.training import BATCH, CROP_CELLS, CROP_WINDOWS, Forecaster

N_TARGETS, ROUNDS = 33, 40


def plain_loss(module: Forecaster) -> Callable[[Tensor, Tensor], Tensor]:
    """The loop of snnTorch's tutorials: each layer in turn, a step at a time."""
    neurons = [snntorch.Leaky(layer.beta, reset_mechanism="zero") for layer in module.layers]

    def loss(ages: Tensor, counts: Tensor) -> Tensor:
        weights = [layer.rounded() for layer in module.layers]
        voltages, outputs = [lif.reset_mem() for lif in neurons], []
        for spikes in ages:
            for i, layer in enumerate(module.layers):
                current = functional.conv2d(spikes, weights[i], stride=2, padding=layer.padding)
                spikes, voltages[i] = neurons[i](current, voltages[i])
            outputs.append(spikes)
        return module.error(torch.stack(outputs).permute(0, 1, 3, 4, 2), counts)

    return loss


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    module, side = Forecaster(N_TARGETS), CROP_CELLS * CELL
    torch.nn.init.normal_(module.head.weight, std=0.1)
    ages = (
        torch.rand(CROP_WINDOWS * STEPS_PER_WINDOW, BATCH, side, side, 2 * N_AGES) < 0.02
    ).float()
    counts = torch.poisson(torch.ones(CROP_WINDOWS, BATCH, CROP_CELLS, CROP_CELLS, N_TARGETS))
    contenders = {
        "snnTorch loop": (plain_loss(module), ages.permute(0, 1, 4, 2, 3).contiguous()),
        "oddspike": (module.loss, ages),
    }
    torch.testing.assert_close(*(loss(inputs, counts) for loss, inputs in contenders.values()))
    optimiser = torch.optim.Adam(module.parameters(), 1e-4, fused=True)
    times_ms: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, (loss, inputs) in contenders.items():
            started_s = time.process_time()
            optimiser.zero_grad()
            loss(inputs, counts).backward()
            optimiser.step()
            times_ms[name].append(1e3 * (time.process_time() - started_s))
    plain_ms, fused_ms = (sorted(times)[ROUNDS // 2] for times in times_ms.values())
    print(
        f"snnTorch loop {plain_ms:.1f} ms, oddspike {fused_ms:.1f} ms: {plain_ms / fused_ms:.2f}×"
    )


if __name__ == "__main__":
    main()
