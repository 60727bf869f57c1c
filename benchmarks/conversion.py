"""What ordinary snnTorch classifiers lose when they are converted and run in stock Lava.

    python benchmarks/conversion.py [dense] [conv] [conv-pool-first] [--per-class 100]

The networks are in the styles of snnTorch's tutorials, with every neuron's defaults, and learn
to name simulated shapes. Conversion sees training samples only.
"""

import argparse
import warnings

import numpy as np
import snntorch as snn
import torch
from snntorch import functional, surrogate, utils
from torch import Tensor, nn

from oddspike import deploy
from oddspike.data import to_frames
from oddspike.simulator import shape_clips
from oddspike.spikes import Spikes

SIDE, STEPS, STEP_US, CLASSES = 32, 15, 20_000, 12
BATCH, EPOCHS, SAMPLES = 32, 10, 64


class DenseNet(nn.Module):
    """Loops over the steps itself, and passes its membranes on."""

    def __init__(self) -> None:
        super().__init__()
        self.fc1, self.lif1 = nn.Linear(2 * SIDE * SIDE, 256), snn.Leaky(beta=0.95)
        self.fc2, self.lif2 = nn.Linear(256, CLASSES), snn.Leaky(beta=0.95)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mem1, mem2 = self.lif1.init_leaky(), self.lif2.init_leaky()
        spk_rec, mem_rec = [], []
        for step in range(len(x)):
            spk1, mem1 = self.lif1(self.fc1(x[step].flatten(1)), mem1)
            spk2, mem2 = self.lif2(self.fc2(spk1), mem2)
            spk_rec.append(spk2)
            mem_rec.append(mem2)
        return torch.stack(spk_rec), torch.stack(mem_rec)


def conv_net(pool_first: bool) -> nn.Sequential:
    def leaky(output: bool = False) -> snn.Leaky:
        return snn.Leaky(beta=0.5, spike_grad=surrogate.atan(), init_hidden=True, output=output)

    def block(conv: nn.Conv2d) -> list[nn.Module]:
        return [conv, nn.MaxPool2d(2), leaky()] if pool_first else [conv, leaky(), nn.MaxPool2d(2)]

    convolutions = [*block(nn.Conv2d(2, 12, 5)), *block(nn.Conv2d(12, 32, 5))]
    return nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(32 * 5 * 5, CLASSES), leaky(True))


NETS = {
    "dense": DenseNet,
    "conv": lambda: conv_net(pool_first=False),
    "conv-pool-first": lambda: conv_net(pool_first=True),
}


def shapes(per_class: int, split: str) -> tuple[Tensor, Tensor]:
    """Event counts by step and clip, and each clip's class."""
    frames, labels = [], []
    for clip, label in shape_clips(per_class, split, {"camera.width": SIDE, "camera.height": SIDE}):
        frames.append(to_frames(clip.events, clip.sensor_size, STEP_US, 0, STEPS * STEP_US))
        labels.append(label)
    return torch.tensor(np.stack(frames, axis=1).astype(np.float32)), torch.tensor(labels)


def forward_pass(net: nn.Module, data: Tensor) -> Tensor:
    if isinstance(net, DenseNet):
        return net(data)[0]
    utils.reset(net)
    return torch.stack([net(frame)[0] for frame in data])


def trained(name: str, data: Tensor, labels: Tensor) -> nn.Module:
    torch.manual_seed(0)
    net, loss = NETS[name](), functional.mse_count_loss(correct_rate=0.8, incorrect_rate=0.2)
    optimiser = torch.optim.Adam(net.parameters(), lr=2e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(labels)).split(BATCH):
            optimiser.zero_grad()
            loss(forward_pass(net, data[:, batch]), labels[batch]).backward()
            optimiser.step()
    return net.eval()


def measure(name: str, net: nn.Module, sample: Tensor, data: Tensor, labels: Tensor) -> None:
    with torch.no_grad():
        in_float = forward_pass(net, data).sum(0).argmax(1).numpy()
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        network = deploy.convert(net, sample)
    trials = [Spikes.from_dense(x, network.graded_input) for x in data.transpose(0, 1).numpy()]
    results = deploy.run_trials(network, trials)
    in_lava = np.array([r[network.outputs[0]].to_dense().sum(0).argmax() for r in results])
    before, after = (100 * np.mean(found == labels.numpy()) for found in (in_float, in_lava))
    print(
        f"{name}: float {before:.1f}%, Lava {after:.1f}%, loss {before - after:+.1f} points; "
        f"{np.mean(in_float == in_lava):.1%} of {len(labels)} answers the same"
    )
    for note in notes:
        print(f"  {note.message}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nets", nargs="*", default=list(NETS))
    parser.add_argument(
        "--per-class", type=int, default=100, help="training clips; half as many test"
    )
    options = parser.parse_args()
    train, test = shapes(options.per_class, "train"), shapes(options.per_class // 2, "test")
    for name in options.nets:
        measure(name, trained(name, *train), train[0][:, :SAMPLES], *test)


if __name__ == "__main__":
    main()
