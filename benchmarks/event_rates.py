"""How much the event rates of normal and anomalous activity overlap: EvAn's Figures 3 and 4.

    python benchmarks/event_rates.py OUT.png DATA [DATA ...]

The overlap is the area that the two histograms of DATA/val share: 1 if they are the same.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from oddspike.data import DatasetFolder
from oddspike.evaluation import window_labels
from oddspike.recording import WINDOW_US

STEP_US = 10_000
COLOURS = {"normal": "#0072b2", "anomalous": "#d55e00"}


def counts_and_labels(recording):
    """Events in each 10 ms, a row for each window, and whether that window is anomalous."""
    steps = WINDOW_US // STEP_US
    times = (recording.events["t"] - recording.start_us) // STEP_US
    counts = np.bincount(times, minlength=recording.n_windows * steps).reshape(-1, steps)
    return counts, window_labels(recording.truth.intervals, recording.n_windows)


def draw(name, clips, histogram, trace):
    counts, anomalous = (np.concatenate(column) for column in zip(*clips, strict=True))
    edges = np.linspace(0, counts.max(), 41)
    shares = []
    for (label, colour), chosen in zip(COLOURS.items(), (~anomalous, anomalous), strict=True):
        shares.append(np.histogram(counts[chosen], edges)[0] / counts[chosen].size)
        histogram.stairs(shares[-1], edges, fill=True, alpha=0.5, color=colour, label=label)
    overlap = np.minimum(*shares).sum()
    histogram.set(title=f"{name}: overlap {overlap:.2f}", xlabel="events in 10 ms")
    for clip_counts, labels in clips[:: max(len(clips) // 8, 1)]:
        rate, time_s = clip_counts.sum(1), np.arange(len(labels)) * WINDOW_US / 1e6
        trace.plot(time_s, rate, color=COLOURS["normal"], linewidth=0.7)
        trace.plot(time_s, np.where(labels, rate, np.nan), color=COLOURS["anomalous"])
    trace.set(xlabel="time in the clip, s", ylim=(0, None))
    print(f"{name}: overlap {overlap:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("data", nargs="+", type=Path)
    args = parser.parse_args()
    figure = Figure(figsize=(2.9 * len(args.data), 4.8), layout="constrained")
    axes = figure.subplots(2, len(args.data), squeeze=False)
    for folder, column in zip(args.data, axes.T, strict=True):
        clips = [counts_and_labels(r) for r in DatasetFolder(folder).recordings("val")]
        draw(folder.name, clips, *column)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    axes[0, 0].set_ylabel("share of the time")
    axes[1, 0].set_ylabel("events in 50 ms")
    figure.savefig(args.out, dpi=100)


if __name__ == "__main__":
    main()
