"""Encodings and filters beside tonic's, and the speed of every reader beside faery's.

    python benchmarks/data.py [encodings] [readers] [info] [--recording FILE ...]

Without --recording the events are simulated. Times are the least CPU time of a few runs, on one
thread.
"""

import argparse
import resource
import runpy
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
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
WITHIN_US = 10_000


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


def encodings(recording: Recording) -> None:
    size, whole = recording.sensor_size, tiled(recording, len(recording.events))
    cases = {
        "frames": (
            ours.ToFrames(size),
            theirs.ToFrame(size, time_window=WINDOW_US, include_incomplete=True),
        ),
        "time surfaces": (
            ours.ToTimeSurfaces(size),
            lambda e: theirs.functional.to_timesurface_numpy(
                e, size, WINDOW_US, WINDOW_US, 0, True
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


def info(recording: Recording, path: Path) -> None:
    print("\noddspike info on 10 MB: CPU seconds, with Python's start")
    command = [Path(sys.executable).with_name("oddspike"), "info", path]
    for name, encode in ENCODERS.items():
        encode(path, tiled(recording, 50_000), *recording.sensor_size[:2])
        n_events = 50_000 * INFO_BYTES // path.stat().st_size
        encode(path, tiled(recording, n_events), *recording.sensor_size[:2])
        times_s = []
        for _ in range(2):
            before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(command, check=True, capture_output=True)
            times_s.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s)
        print(f"{name:14} {min(times_s):5.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["encodings", "readers", "info"])
    parser.add_argument("--recording", nargs="+", type=Path, default=[])
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    recordings = [ours.read(path) for path in given.recording] or [simulated()]
    if "encodings" in given.parts:
        for recording in recordings:
            encodings(recording)
    # Not every format can hold a larger sensor.
    small = replace(ours.resized(recordings[0], (128, 128)), truth=None)
    with tempfile.TemporaryDirectory() as folder:
        for part in (readers, info):
            if part.__name__ in given.parts:
                part(small, Path(folder) / "events.bin")


def simulated() -> Recording:
    from oddspike.simulator import Clip, load_scenario, record

    return record(load_scenario("plaza"), Clip(split="train", duration_s=5.0))


if __name__ == "__main__":
    main()
