"""An ANTShapes export as a dataset: a folder for each clip, with events.bin and anomalies.bin."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from oddspike.data.formats.cameras.bare import ANOMALY_RECORD, CLOCK_PERIOD_US, columns_of
from oddspike.data.formats.source import CutShortError, records
from oddspike.errors import OddspikeError, notify
from oddspike.recording import Interval

EVENTS_FILE, ANOMALIES_FILE, SPLIT_FILE = "events.bin", "anomalies.bin", "split.json"
KIND = "anomaly"
_FRAME_US = 1000
_MAX_GAP_US = 50_000
_TEST_ONE_IN = 5


def _is_normal(clip: Path) -> bool:
    marks = clip.with_name(ANOMALIES_FILE)
    return not marks.exists() or marks.stat().st_size == 0


def export_splits(root: Path) -> dict[str, list[Path]]:
    """The clips for training, none with an anomaly, and for testing. Empty if there are none.

    Without split.json, the anomalous clips and every fifth normal one are for testing.
    """
    found = root.glob(f"[!.]*/{EVENTS_FILE}")
    clips = sorted(found, key=lambda clip: (len(clip.parent.name), clip))
    if clips and (root / SPLIT_FILE).exists():
        listed = _listed(root / SPLIT_FILE, {clip.parent.name: clip for clip in clips})
        train, test = list(filter(_is_normal, listed["train"])), listed["test"]
        if n_left_out := len(listed["train"]) - len(train):
            notify(f"{root}: left out {n_left_out} training clip(s) that show an anomaly.")
    else:
        normal = list(filter(_is_normal, clips))
        train = [clip for i, clip in enumerate(normal, 1) if i % _TEST_ONE_IN]
        taken = set(train)
        test = [clip for clip in clips if clip not in taken]
    return {"train": train, "val": [], "test": test} if clips else {}


def _listed(path: Path, clips: dict[str, Path]) -> dict[str, list[Path]]:
    try:
        names = json.loads(path.read_bytes())
        return {split: [clips[str(name)] for name in names[split]] for split in ("train", "test")}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise OddspikeError(
            f"{path} must list the folders of existing clips under 'train' and 'test' "
            f"(not found or not valid: {error})."
        ) from error


def export_intervals(clip: Path, start_us: int) -> list[Interval]:
    """The stretches in which anomalies.bin marks pixels, counted from ``start_us``."""
    if _is_normal(clip):
        return []
    stamps = [np.empty(0, np.int64)]
    with suppress(CutShortError):
        for block in records(clip.with_name(ANOMALIES_FILE), 0, ANOMALY_RECORD):
            t_us = columns_of(block)["t"] & ~1  # the lowest bit is a flag
            stamps.append(t_us[np.diff(t_us, prepend=-1) != 0])
    t_us = np.concatenate(stamps)
    wraps = np.cumsum(np.diff(t_us, prepend=0) < -CLOCK_PERIOD_US // 2)
    frames_us = np.unique(t_us + wraps * CLOCK_PERIOD_US) - start_us
    runs = np.split(frames_us, np.flatnonzero(np.diff(frames_us) > _MAX_GAP_US) + 1)
    return [Interval(int(run[0]), int(run[-1]) + _FRAME_US, KIND) for run in runs if len(run)]
