"""Whether a sweep's networks beat copying the last surface, and what EvAn's layers cost.

    python benchmarks/predictors.py SWEEP DATA_ROOT

Both are measured on the first normal clips of DATA_ROOT/SCENARIO/val.
"""

import argparse
import json
from collections import Counter, defaultdict
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import torch

import oddspike
from oddspike.data import DatasetFolder
from oddspike.models.evan.flops import measure, table5_flops
from oddspike.models.evan.sparse import Sites
from oddspike.models.surfaces.encoding import WARM_UP_WINDOWS
from oddspike.models.surfaces.model import SurfaceModel
from oddspike.windowing import cleaned

N_CLIPS = 4
SPARSE = ("evan-published", "evan")


@cache
def normal_clips(folder):
    recordings = DatasetFolder(folder).recordings("val")
    return list(islice((r for r in recordings if not r.truth.intervals), N_CLIPS))


def steps(detector, clips):
    """For each clip, the network's frames and its estimates, a few windows at a time."""
    for clip in clips:
        events = cleaned(clip, detector.hot_pixels).events
        yield list(detector.model.scorer(detector.backend).estimates(events, 0, clip.n_windows))


def error_shares(detector, clips):
    """The estimate's squared error, over that of copying, and over that of predicting silence."""
    totals = np.zeros(3)
    for parts in steps(detector, clips):
        estimate = np.concatenate([part[2] for part in parts])
        actual = np.concatenate([part[0][:, -estimate.shape[1] :] for part in parts])
        guesses = estimate, np.roll(actual, 1, 0), 0
        totals += [np.square(actual - guess)[WARM_UP_WINDOWS:].sum() for guess in guesses]
    return totals[0] / totals[1:]


def share_beyond_support(detector, clips):
    """How much of the surfaces' squared activity lies where a sparse generator cannot write."""
    beyond = total = 0.0
    for parts in steps(detector, clips):
        frames = torch.cat([part[0] for part in parts])[WARM_UP_WINDOWS:]
        activity = frames[:, -detector.model.settings.polarities :].square().sum(1)
        beyond += activity[~detector.model.network.condition(frames)[1]].sum()
        total += activity.sum()
    return beyond / total


def layer_flops(detector, clips):
    """For each layer and 50 ms: Table 5's FLOPs, sparse and dense, and the activity."""
    network, sums, n_windows = detector.model.network, defaultdict(Counter), 0
    for frames, *_ in (part for parts in steps(detector, clips) for part in parts):
        levels = measure(Sites(network.condition(frames)[1]))
        n_windows += len(frames)
        for form, counted in (("sparse", levels), ("dense", [level.dense() for level in levels])):
            for name, flops in table5_flops(counted, *network.channels).items():
                sums[int(name.split(".")[1])][form] += flops
        for depth, level in enumerate(levels):
            sums[depth].update(vars(level))
    return {depth: {k: v / n_windows for k, v in row.items()} for depth, row in sums.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path)
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    errors, flops, beyond = defaultdict(dict), {}, {}
    for trial in json.loads((args.sweep / "results.json").read_bytes())["cells"]:
        if trial["status"] != "done" or trial["seed"] != 0 or trial["spiking"]:
            continue
        detector = oddspike.load(args.sweep / trial["folder"])
        if isinstance(detector.model, SurfaceModel):
            clips = normal_clips(args.data / trial["scenario"])
            errors[trial["variant"]][trial["scenario"]] = error_shares(detector, clips)
            if trial["variant"] in SPARSE:
                flops[trial["variant"], trial["scenario"]] = layer_flops(detector, clips)
                beyond[trial["variant"], trial["scenario"]] = share_beyond_support(detector, clips)
    print("Squared error, as a share of copying's (and of predicting silence's):")
    for name, row in errors.items():
        print(f"| `{name}` |", *(f"{s} {a:.2f} ({b:.2f}) |" for s, (a, b) in row.items()))
    for (name, scenario), rows in flops.items():
        sparse, dense = (sum(row[form] for row in rows.values()) for form in ("sparse", "dense"))
        print(f"\n{name} on {scenario}: {sparse:.2e} FLOPs, against {dense:.2e} dense")
        print(f"{beyond[name, scenario]:.1%} of the activity lies beyond its support")
        print("| level | N_a / mn | N_k² | sparse | dense |")
        for depth, row in rows.items():
            share, neighbours = row["sites"] / row["pixels"], row["pairs"] / row["sites"]
            costs = f"{row['sparse']:.2e} | {row['dense']:.2e}"
            print(f"| {depth} | {share:.3f} | {neighbours:.1f} | {costs} |")


if __name__ == "__main__":
    main()
