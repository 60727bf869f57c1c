"""EvAn's learned memory surface against a plain and an exponential one.

    python benchmarks/memory_surface.py DATA

Detection trains `evan` on DATA/train at a quarter of its effort, and scores every third clip of
DATA/val. Recognition trains a small dense network to name the simulator's twelve shapes from one
surface, which is learned without labels from the training clips.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from oddspike.data import DatasetFolder, hot_pixel_mask
from oddspike.detector import Detector
from oddspike.evaluation import Evaluation
from oddspike.model import FitOptions, TrainingData
from oddspike.models.dense.layers import conv, halve
from oddspike.models.evan import ToMemorySurface
from oddspike.models.registry import find_model
from oddspike.models.training.loop import Objective, seeded, train
from oddspike.pipeline.backends import backend
from oddspike.simulator import shape_clips

SURFACES = [
    {"surface": "plain"},
    {"surface": "exponential"},
    *({"sparsity": sparsity} for sparsity in (0.001, 0.1, 1.0)),
]
SHAPE_SCENE = ["camera.width=48", "camera.height=48", "camera.frame_us=5000", "dataset.clip_s=0.2"]


def detection(folder, settings):
    """AUROC, and the operations for each 50 ms."""
    normal = folder.recordings("train")
    data, hot = TrainingData(folder.sensor_size, normal), hot_pixel_mask(normal, folder.sensor_size)
    options = FitOptions(effort=0.25, settings=settings)
    detector = Detector.fit("evan", find_model("evan"), data, hot, options, backend())
    evaluation, ops = Evaluation(), []
    for recording in folder.recordings("val")[::3]:
        scores, counts = detector.measure(recording)
        evaluation.add(recording, scores)
        ops.append(counts.summary()["ops_per_50ms"])
    return evaluation.summary(), np.mean(ops)


def recognition(training, test, settings):
    """The accuracy on the test clips, and the share of their surfaces that is not zero."""
    transform = ToMemorySurface.fit([clip for clip, _ in training[:120]], **settings)
    (x, y), (test_x, test_y) = (
        (
            torch.from_numpy(np.stack([transform(clip.events)[-1] for clip, _ in clips])),
            torch.tensor([label for _, label in clips]),
        )
        for clips in (training, test)
    )
    with seeded(0):
        body = [halve(2, 16), halve(16, 32), conv(32, 32), halve(32, 64), conv(64, 64)]
        net = nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 12))

    def draw(rng):
        chosen = rng.integers(len(y), size=32)
        images = x[chosen].rot90(int(rng.integers(4)), (2, 3))
        return images.contiguous(memory_format=torch.channels_last), y[chosen]

    objective = Objective(net.parameters(), lambda a, b: F.cross_entropy(net(a), b), 3e-3)
    train(net, [objective], draw, steps=1000, options=FitOptions(), label="shapes")
    with torch.no_grad():
        return (net(test_x).argmax(1) == test_y).float().mean(), (test_x > 0).float().mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = DatasetFolder(parser.parse_args().data)
    torch.set_num_threads(1)
    training, test = (
        list(shape_clips(n, split, SHAPE_SCENE)) for n, split in ((150, "train"), (50, "test"))
    )
    print("| surface | AUROC (95% interval) | ops/50 ms | shapes named | non-zero |")
    for settings in SURFACES:
        accuracy, active = recognition(training, test, settings)
        metrics, ops = detection(folder, settings)
        low, high = metrics["ci95"]["auroc"]
        print(
            f"| {settings} | {metrics['auroc']:.3f} ({low:.2f} to {high:.2f}) | {ops:.2e} "
            f"| {accuracy:.1%} | {active:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
