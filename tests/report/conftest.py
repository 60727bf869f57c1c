"""Made-up results, with names that are dangerous in a page, a spreadsheet or LaTeX."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from oddspike.evaluation import ScoredClip, summarise
from oddspike.files import stamp, write_json
from oddspike.ops import LayerOps, OpCounts
from oddspike.pipeline import report
from oddspike.recording import Interval
from oddspike.sweep_summary import SweepSummary

NAMES = ("<script>alert(1)</script>", "=1+1", "a_b&c", r"$\frac{$ 歩く")
REPEAT = {
    "command": "oddspike run '</pre><script>alert(2)</script>'",
    "seed": 0,
    "scenario": {"name": NAMES[0]},
    "python": "3.11",
    "platform": "Linux",
    "cpu": "a processor",
    "packages": {"numpy": "2"},
}
TRUTHS = [(Interval(300_000, 700_000, kind),) for kind in NAMES for _ in range(2)] + [(), ()]


def scored_clips(truths, lift, seed=0):
    rng, clips = np.random.default_rng(seed), []
    for truth in truths:
        score = rng.normal(size=20)
        score[6:14] += lift * rng.random() * bool(truth)
        clips.append(ScoredClip(score, score > 2, truth))
    return clips


def entry(name, clips, cost):
    layers = (
        LayerOps("encode", on_host=True, accumulates=cost),
        LayerOps("pairs", False, 50, 4 * cost, 0, 900, 30, 900, 100 * cost),
    )
    metrics = summarise(clips)
    for row in (metrics, *metrics["by_kind"].values()):
        row["localisation_auroc"] = None
    return {
        "model": name,
        "spiking": name == "snn",
        "engine": "fast",
        "folder": "model",
        "calibration": {"threshold": 2.0, "release": 2.0, "false_alarms_per_min": 1, "normal_s": 9},
        "training": {"cpu_s": 3, "effort": 1, "seed": 0, "train_s": 30, "held_out_s": 9}
        | {"settings": {}, "wall_s": 4},
        "metrics": metrics if clips else None,
        "ops": OpCounts(layers, 1).summary(),
        "arithmetic_uj_per_50ms": {"fp32": cost / 1e6, "int8": cost / 2e7},
        "timing": {
            "cpu_ms_per_50ms": 1.0,
            "realtime_factor": 50.0,
            "latency_median_ms": 1.5,
            "latency_p99_ms": None,
        },
    }


def write_run(folder, truths=TRUTHS, **changes):
    rng, models = np.random.default_rng(0), {}
    for part in ("scores", "samples"):
        (folder / part).mkdir(parents=True)
    for name, lift, cost in (("snn", 5, 1e3), ("evan", 2, 1e6)):
        clips = scored_clips(truths, lift)
        models[name] = entry(name, clips, cost)
        arrays = {
            f"{key}_{i}": getattr(clip, key)
            for i, clip in enumerate(clips)
            for key in ("score", "alarm")
        }
        np.savez(folder / "scores" / f"{name}.npz", **arrays)
    samples = [
        {"clip": i, "why": why, "first_window": 2, "n_windows": 16}
        for i, why in enumerate(["caught", "missed", "false alarm"][: len(truths)])
    ]
    for sample in samples:
        counts = rng.poisson(0.02, (16, 2, 21, 30)).astype(np.uint8)
        maps = {f"maps_{name}": rng.random((16, 3, 4)).astype(np.float16) for name in models}
        cells = {f"cell_px_{name}": 8 for name in models} | {"counts_cell_px": 1}
        np.savez(folder / "samples" / f"{sample['clip']}.npz", counts=counts, **maps, **cells)
    step, index = rng.integers(0, 40, (2, 300))
    np.savez(
        folder / "spikes.npz",
        layers=["input", "silent"],
        step_silent=step[:0],
        index_silent=index[:0],
        step_us=25_000,
        step_input=step,
        index_input=index,
    )
    results = {
        "source": {"kind": "data", "name": NAMES[0], "sensor_size": [30, 21, 2], "train_s": 39}
        | {"test_s": len(truths)},
        "shortened": "Training was shortened.",
        "notes": [NAMES[0]],
        "headline": "snn",
        "clips": [
            {"name": f"{NAMES[i % 3]}{i}.npz", "intervals": [asdict(part) for part in truth]}
            | {"duration_us": 10**6, "events": 99}
            for i, truth in enumerate(truths)
        ],
        "models": models,
        "failed": {"prednet": "it diverged."},
        "deploy": json.loads(Path(__file__).with_name("deploy.json").read_bytes())
        | {"ops": models["snn"]["ops"]},
        "samples": samples,
        "repeat": REPEAT,
    }
    write_json(folder / "results.json", stamp("run") | results | changes)
    return folder


def write_sweep(folder, unfinished=(("evan", NAMES[2]),)):
    trials = []
    for variant, lift, cost in (("snn", 5, 1e3), (NAMES[0], 3, 1e5), ("evan", 2, 1e6)):
        for scenario in NAMES[1:3]:
            for seed in range(2):
                trial = {"variant": variant, "scenario": scenario, "seed": seed}
                trial |= {"key": str(len(trials)), "model": variant, "settings": {}, "effort": 1}
                if (variant, scenario) in unfinished:
                    trials.append(trial | {"status": "failed", "error": NAMES[0]})
                else:
                    clips = scored_clips(TRUTHS[2:], lift, len(trials))
                    trials.append(trial | {"status": "done"} | entry(variant, clips, cost))
    table = SweepSummary(trials).table()
    results = {"name": NAMES[0], "cells": trials, "table": table, "repeat": REPEAT}
    write_json(folder / "results.json", stamp("sweep") | results)
    return folder


@pytest.fixture
def names():
    return NAMES


@pytest.fixture
def make_run(tmp_path):
    return lambda *args, **changes: write_run(tmp_path, *args, **changes)


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory):
    folder = write_run(tmp_path_factory.mktemp("run"))
    report(folder)
    return folder


@pytest.fixture(scope="session")
def sweep_folder(tmp_path_factory):
    folder = write_sweep(tmp_path_factory.mktemp("sweep"))
    report(folder)
    return folder
