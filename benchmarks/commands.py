"""Time and peak memory of every command, model, format and engine, as the input grows.

    python benchmarks/commands.py [commands] [models] [formats] [engines] [--only WORD]

Each row runs in a process of its own, on one thread, and times are CPU seconds. "Cold" is that
process from its start to the end of the smallest job: what the command line costs. The other
columns repeat the call in the warm process: what a Python caller pays. Needs Linux.
"""

import argparse
import contextlib
import io
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

# No model or kernel was tuned on these.
SCENES = {
    "sparse": ("conveyor", ["seed=71", "objects.belt.count=[1,2]"]),
    "busy": ("swarm", ["seed=72", "speed=2", "sensor.preset=noisy"]),
}
CLIP_S = 4
COMMANDS = {
    "info": "info FILE",
    "convert": "convert FILE OUT.aedat4",
    "view": "view FILE --out OUT.gif",
    "view --model": "view FILE --model MODEL --out OUT.gif",
    "train --effort 0.1": "train DATA --out OUT --model snn-hybrid --effort 0.1",
    "recalibrate": "recalibrate MODEL FILE --out OUT",
    "detect": "detect MODEL FILE --scores OUT.csv",
    "evaluate": "evaluate MODEL DATA",
    "deploy --steps 2": "deploy MODEL DATA --steps 2",
    "run, `event-rate` alone": "run DATA --model event-rate --baseline none --out OUT",
    "sweep, one `event-rate` trial": "sweep GRID --workers 1 --out OUT",
}
SIMULATE = "simulate SCENARIO --set dataset.train_s=SECONDS --out OUT --workers 1"
ONCE = {
    "--help": "--help",
    "scenario": "scenario conveyor",
    "export as ONNX": "export MODEL --out OUT.onnx",
    "export as NIR": "export MODEL --out OUT.nir",
    "report": "report RUN",
}
FORMATS = "npz aedat2 aedat3 aedat4 evt2 evt3 dat es nmnist antshapes hdf5-dsec npy text-faery"
BRIEF = ["--effort", "0.005"]

Row = tuple[str, str, dict[str, str]]
"""A label, a command line with placeholders, and the model or format that they stand for."""


def sections() -> Iterator[tuple[str, tuple[float, ...], list[Row]]]:
    """Each table's name, its seconds of input, and its rows."""
    from oddspike.models.registry import MODELS

    yield "commands", (1, 10, 100), [(label, line, {}) for label, line in COMMANDS.items()]
    yield "commands", (0.1, 1, 10), [("simulate", SIMULATE, {})]
    yield "commands", (1,), [(label, line, {}) for label, line in ONCE.items()]
    train, detect = f"train DATA --out OUT {shlex.join(BRIEF)} --model ", COMMANDS["detect"]
    yield "models", (1, 10), [(f"train `{name}`", train + name, {}) for name in MODELS]
    yield "models", (0.2, 1, 10), [(f"detect `{n}`", detect, {"model": n}) for n in MODELS]
    sized = f"{detect} --sensor-size 128x128"
    rows = [(f"detect {name}", sized, {"form": name}) for name in FORMATS.split()]
    rows += [(f"convert to {x}", f"convert FILE OUT.{x}", {}) for x in ("npz", "h5", "csv")]
    yield "formats", (0.2, 1, 10), rows
    pairs = [
        ("snn-hybrid", "fast"),
        ("snn-hybrid", "torch"),
        ("snn-hybrid", "onnx"),
        ("evan", "torch"),
        ("evan", "onnx"),
    ]
    rows = [(f"`{m}` on {e}", f"{detect} --engine {e}", {"model": m}) for m, e in pairs]
    yield "engines", (0.2, 1, 10), rows
    yield "engines", (0.1, 1), [("`snn-hybrid` on lava", f"{detect} --engine lava", {})]


class Inputs:
    """One scene's files, each made when a row first needs it. Long ones repeat a 4 s clip."""

    def __init__(self, folder: Path, scene: str) -> None:
        from oddspike.simulator import Clip, load_scenario, record

        self.folder, (self.source, self.changes) = folder / scene, SCENES[scene]
        self.folder.mkdir()
        clip = Clip(kind="normal", index=0, split="train", duration_s=CLIP_S)
        self.events = record(load_scenario(self.source, self.changes), clip).events
        for method in ("file", "data", "model"):
            setattr(self, method, cache(getattr(self, method)))

    def words(
        self, line: str, seconds: float, model: str = "snn-hybrid", form: str = "npz"
    ) -> list[str]:
        makers: dict[str, Any] = {
            "FILE": lambda: self.file(seconds, form),
            "DATA": lambda: self.data(seconds),
            "MODEL": lambda: self.model(model),
            "GRID": lambda: self.grid(seconds),
            "RUN": self.run,
            "OUT": lambda: self.folder / "out" / "made",
            "SECONDS": lambda: seconds,
        }
        changes = [*self.changes, "dataset.clips_per_kind=0", "dataset.normal_clips=0"]
        line = line.replace("SCENARIO", " --set ".join([self.source, *changes]))
        return [re.sub("|".join(makers), lambda m: str(makers[m[0]]()), w) for w in line.split()]

    def file(self, seconds: float, form: str) -> Path:
        import numpy as np

        n_repeats = int(np.ceil(seconds / CLIP_S))
        events = np.tile(self.events, n_repeats)
        events["t"] += np.arange(n_repeats).repeat(len(self.events)) * CLIP_S * 10**6
        encoders = runpy.run_path(str(Path(__file__).parents[1] / "tests/data/encoders.py"))
        path = self.folder / f"{seconds}s.{form}"
        encoders["ENCODERS"][form](path, events[events["t"] < seconds * 1e6], 128, 128)
        return path

    def data(self, seconds: float) -> Path:
        """This many seconds in each split, as clips of up to 10 s."""
        folder, rows = self.folder / f"data-{seconds}s", "file,start_s,end_s,kind\n"
        for split in ("train", "val", "test"):
            (folder / split).mkdir(parents=True)
            for i in range(max(int(seconds // 10), 1)):
                (folder / split / f"{i}.npz").symlink_to(self.file(min(seconds, 10), "npz"))
                rows += f"{split}/{i}.npz,0.5,0.9,any\n" * (split != "train")
        (folder / "labels.csv").write_text(rows)
        return folder

    def model(self, name: str) -> Path:
        """Trained only as far as its speed depends on that."""
        seconds, effort = (10, ["--effort", "0.1"]) if name == "snn-hybrid" else (1, BRIEF)
        call(["train", self.data(seconds), "--out", self.folder / name, "--model", name, *effort])
        return self.folder / name

    def grid(self, seconds: float) -> Path:
        path = self.folder / f"{seconds}.toml"
        path.write_text(f'scenarios = "{self.data(seconds).name}"\nmodels = "event-rate"')
        return path

    def run(self) -> Path:
        words = ["--model", "event-rate", "--baseline", "hats", "--force"]
        call(["run", self.data(10), "--out", self.folder / "run", *words])
        return self.folder / "run"


def call(words: list[Any]) -> None:
    from oddspike.cli import main

    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        status = main([str(word) for word in words])
    if status:
        sys.exit(f"{shlex.join(map(str, words))}: {err.getvalue()}")


def measure(folder: Path, jobs: list[list[str]]) -> list[tuple[float, float]]:
    """In the child: each job's CPU seconds and peak megabytes. The first includes the start."""
    found, began_s = [], 0.0
    for words in jobs:
        call(words)
        peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        found.append((sum(os.times()[:4]) - began_s, int(peak[1]) / 1024 if peak else 0))
        for out in folder.glob("*/out"):
            shutil.rmtree(out)
        Path("/proc/self/clear_refs").write_text("5")  # forgets this process's peak
        began_s = sum(os.times()[:4])
    return found


def print_table(
    folder: Path, scenes: list[Inputs], sizes: tuple[float, ...], rows: list[Row]
) -> None:
    lengths = " / ".join(f"{size:g}" for size in sizes)
    header = ["", "Cold", *(f"{name.title()}, {lengths} s" for name in SCENES), "Peak MB, busy"]
    print(f"\n| {' | '.join(header)} |\n| --- |{' ---: |' * 4}")
    for label, line, choices in rows:
        jobs = [scene.words(line, size, **choices) for scene in scenes for size in sizes]
        child = [sys.executable, __file__, "--child", json.dumps([str(folder), [jobs[0], *jobs]])]
        done = subprocess.run(child, stdout=subprocess.PIPE, check=False)
        if done.returncode:
            print(f"| {label} | failed | | | |")
            continue
        cold, *warm = json.loads(done.stdout.splitlines()[-1])
        sparse, busy = warm[: len(sizes)], warm[len(sizes) :]
        times = [" / ".join(f"{s:.2f}" for s, _ in part) for part in ([cold], sparse, busy)]
        peaks = " / ".join(f"{mb:,.0f}" for _, mb in busy)
        print(f"| {label} | {' | '.join(times)} | {peaks} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="commands, models, formats or engines")
    parser.add_argument("--only", default="", help="only rows whose label matches this pattern")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        folder, jobs = json.loads(options.child)
        print(json.dumps(measure(Path(folder), jobs)))
        return
    for name in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{name}_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        scenes = [Inputs(Path(folder), scene) for scene in SCENES]
        for name, scene in zip(SCENES, scenes, strict=True):
            print(f"{name}: {len(scene.events) / CLIP_S:,.0f} events a second")
        for name, sizes, rows in sections():
            chosen = [row for row in rows if re.search(options.only, row[0])]
            if chosen and name in (options.tables or [name]):
                print_table(Path(folder), scenes, sizes, chosen)


if __name__ == "__main__":
    main()
