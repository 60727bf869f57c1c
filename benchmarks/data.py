"""Encodings and filters beside tonic's, and the speed of every reader beside faery's.

    python benchmarks/data.py [encodings] [readers] [info] [memory] [--recording FILE ...]

Without --recording the events are simulated. Times are the least CPU time of a few runs, on one
thread.
"""

import argparse
import runpy
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import faery
import numpy as np
import tonic.transforms as theirs

from oddspike import data as ours
from oddspike.recording import WINDOW_US, Recording

ENCODERS = runpy.run_path(str(Path(__file__).parents[1] / "tests/data/encoders.py"))["ENCODERS"]
FAERY_TYPES = {"aedat4": "aedat", "evt2": "evt", "evt3": "evt", "dat": "dat", "es": "es"}
READER_EVENTS, SLOW_PEER_EVENTS, INFO_BYTES = 2_000_000, 200_000, 10_000_000
LONG_EVENTS, WITHIN_US = 200_000_000, 10_000
# A child's peak memory starts from its parent's, so a small process stands in between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def timed(run: Callable[..., Any], *arguments: Any, repeats: int = 5) -> tuple[float, Any]:
    times_s = []
    for _ in range(repeats):
        result = None  # frees the last result, as a loop over a dataset would
        began_s = time.process_time()
        result = run(*arguments)
        times_s.append(time.process_time() - began_s)
    return min(times_s), result


def tiled(recording: Recording, n_events: int) -> np.ndarray:
    """Exactly so many events. They start late enough for tonic's denoiser to have no memory."""
    events = np.resize(recording.events, n_events)
    laps = np.arange(n_events) // len(recording.events)
    events["t"] += laps * recording.duration_us + WITHIN_US - events["t"][0]
    return events


def encodings(recording: Recording, window_us: int) -> None:
    size, whole = recording.sensor_size, tiled(recording, len(recording.events))
    cases = {
        "frames": (
            ours.ToFrames(size, window_us),
            theirs.ToFrame(size, time_window=window_us, include_incomplete=True),
        ),
        "time surfaces": (
            ours.ToTimeSurfaces(size, window_us, tau_us=window_us),
            lambda e: theirs.functional.to_timesurface_numpy(
                e, size, window_us, window_us, 0, True
            ),
        ),
        "denoising": (ours.Denoise(size, WITHIN_US), theirs.Denoise(WITHIN_US)),
    }
    print(f"\n{recording}\n{'':14} {'M events/s':>10} {'tonic':>7} {'ratio':>7}  equal")
    for name, (our_call, their_call) in cases.items():
        events = whole[:SLOW_PEER_EVENTS] if name == "denoising" else whole
        our_s, result = timed(our_call, events)
        their_s, expected = timed(their_call, events, repeats=1 if name == "denoising" else 5)
        if result.dtype.kind == "f":
            equal = result.shape == expected.shape and np.allclose(result, expected, 1e-5, 1e-20)
        else:
            equal = np.array_equal(result, expected)
        rates = f"{len(events) / our_s / 1e6:10.0f} {len(events) / their_s / 1e6:7.2f}"
        print(f"{name:14} {rates} {their_s / our_s:6.0f}×  {equal}")


def streamed(path: Path, size: tuple[int, ...]) -> int:
    return sum(map(len, ours.open_events(path, size).chunks()))


def streamed_by_faery(path: Path, kind: Any) -> int:
    return sum(map(len, faery.events_stream_from_file(path, file_type=kind)))


def readers(recording: Recording, path: Path) -> None:
    size, events = recording.sensor_size, tiled(recording, READER_EVENTS)
    print(f"\n{recording}, repeated\n{'M events/s':14} {'stream':>7} {'read':>7} {'faery':>7}")
    for name, encode in ENCODERS.items():
        part = events[:SLOW_PEER_EVENTS] if name.startswith("text") else events
        encode(path, part, *size[:2])
        read_s, result = timed(ours.read, path, size, repeats=3)
        assert np.array_equal(result.events, part), name
        times_s = [timed(streamed, path, size, repeats=3)[0], read_s]
        if kind := FAERY_TYPES.get(name.partition("-")[0]):
            times_s.append(timed(streamed_by_faery, path, kind, repeats=3)[0])
        print(f"{name:14}", *(f"{len(part) / each_s / 1e6:7.0f}" for each_s in times_s))


def oddspike(*words: object) -> tuple[float, float]:
    """Run the command, and give its CPU seconds and, on Linux, its peak memory in MB."""
    command = [Path(sys.executable).with_name("oddspike"), *words]
    said = subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, command)])
    cpu_s, peak_kib = map(float, said.split())
    return cpu_s, peak_kib * 1024 / 1e6


def info(recording: Recording, path: Path) -> None:
    print("\noddspike info on 10 MB: CPU seconds, with Python's start")
    for name, encode in ENCODERS.items():
        encode(path, tiled(recording, 50_000), *recording.sensor_size[:2])
        n_events = 50_000 * INFO_BYTES // path.stat().st_size
        encode(path, tiled(recording, n_events), *recording.sensor_size[:2])
        print(f"{name:14} {min(oddspike('info', path)[0] for _ in range(2)):5.2f}")


def memory(recording: Recording, path: Path) -> None:
    """Score a long file with the default detector. It is sped up, so that it has fewer windows."""
    path, model = path.with_suffix(".aedat4"), path.with_name("model")
    ours.write(path.parent / "data/train/normal.npz", recording)
    oddspike("train", path.parent / "data", "--out", model, "--effort", "0.02")
    lap = tiled(recording, 1_000_000)
    lap["t"] = np.arange(len(lap))

    def laps() -> Iterator[np.ndarray]:
        for _ in range(LONG_EVENTS // len(lap)):
            lap["t"] += len(lap)
            yield lap

    n_events = ours.write(path, laps(), recording.sensor_size)
    cpu_s, peak_mb = oddspike("detect", model, path, "--scores", path.with_suffix(".csv"))
    print(f"\noddspike detect on {n_events:,} events: {cpu_s:.0f} CPU seconds, {peak_mb:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["encodings", "readers", "info"])
    parser.add_argument("--recording", nargs="+", type=Path, default=[])
    parser.add_argument("--window-us", type=int, default=WINDOW_US)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    recordings = [ours.read(path) for path in given.recording] or [simulated()]
    if "encodings" in given.parts:
        for recording in recordings:
            encodings(recording, given.window_us)
    # Not every format can hold a larger sensor.
    small = replace(ours.resized(recordings[0], (128, 128)), truth=None)
    with tempfile.TemporaryDirectory() as folder:
        for part in (readers, info, memory):
            if part.__name__ in given.parts:
                part(small, Path(folder) / "events.bin")


def simulated() -> Recording:
    from oddspike.simulator import Clip, load_scenario, record

    return record(load_scenario("plaza"), Clip(split="train", duration_s=5.0))


if __name__ == "__main__":
    main()
