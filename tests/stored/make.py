"""Stores a dataset, models, a run and a sweep, which every later release must open.

    python tests/stored/make.py tests/stored/NAME

Run it once whenever a stored format changes, with a new NAME. Never change an older folder.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from oddspike import pipeline, read

SCENE = """\
extends = "conveyor"
camera = { width = 32, height = 24 }
dataset = { clip_s = 1.5, train_s = 3.0, clips_per_kind = 1, normal_clips = 1 }
"""
GRID = 'scenarios = "run/data"\nmodels = "event-rate"\n'


def make():
    Path("tiny.toml").write_text(SCENE)
    Path("grid.toml").write_text(GRID)
    results = pipeline.run("tiny.toml", "run", baselines=["event-rate", "hats"], effort=0.05)
    pipeline.sweep("grid.toml", "sweep", workers=1)
    clip = min(Path("run/data/test").glob("*reverse*"))
    scores = {}
    for entry in results["models"].values():
        detector = pipeline.load(Path("run", entry["folder"]))
        scores[f"run/{entry['folder']}"] = detector.score(read(clip)).score.tolist()
    expected = {"clip": clip.as_posix(), "events": len(read(clip).events), "scores": scores}
    Path("expected.json").write_text(json.dumps(expected) + "\n")
    for path in [*Path().glob("*/report.html"), *Path().rglob(".lock"), *Path().glob("*.toml")]:
        path.unlink()
    for folder in Path().glob("*/report"):
        shutil.rmtree(folder)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    make()
