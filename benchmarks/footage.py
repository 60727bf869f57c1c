"""Detectors on folds of real footage, each a dataset folder with train/, test/ and labels.csv.

    python benchmarks/footage.py FOLD [FOLD ...] [--model NAME] [--seeds N] [--clips A,B]

A fold's raw scores are pooled, less the first 0.5 s of each clip: normal frames lie mostly at the
starts, where a detector that is still warming up would be flattered.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from oddspike import pipeline
from oddspike.data import DatasetFolder
from oddspike.evaluation import window_labels
from oddspike.metrics import auroc

SKIPPED_WINDOWS = 10


def scored_clips(fold: Path, model: str, seed: int) -> dict[str, np.ndarray]:
    """The labels and scores of each test clip, in two rows."""
    with tempfile.TemporaryDirectory() as scratch:
        pipeline.train(fold, Path(scratch, "model"), model, seed)
        detector = pipeline.load(Path(scratch, "model"))
    clips = {}
    for clip in DatasetFolder(fold).recordings("test"):
        score = detector.score(clip).score
        labels = window_labels(clip.truth.intervals if clip.truth else (), len(score))
        clips[Path(clip.name).stem] = np.stack([labels, score])[:, SKIPPED_WINDOWS:]
    return clips


def pooled_auroc(clips: list[np.ndarray]) -> float:
    labels, scores = np.hstack(clips)
    return auroc(labels > 0, scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folds", type=Path, nargs="+")
    parser.add_argument("--model", default="snn")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--clips", default="", help="also pool these alone, in a fold that has all")
    given = parser.parse_args()
    for fold in given.folds:
        for seed in range(given.seeds):
            clips = scored_clips(fold, given.model, seed)
            line = f"{fold.name}, seed {seed}: AUROC {pooled_auroc(list(clips.values())):.3f}"
            if set(names := given.clips.split(",")) <= set(clips):
                line += f"; on {given.clips} {pooled_auroc([clips[name] for name in names]):.3f}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
