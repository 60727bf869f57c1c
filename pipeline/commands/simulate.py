"""From a scenario to a dataset folder."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oddspike.errors import OddspikeError, unknown_choice
from oddspike.pipeline.cluster import run_jobs
from oddspike.progress import progress
from oddspike.simulator.clips import Clip, plan
from oddspike.simulator.description.loading import BUILT_IN, Overrides, load_scenario, template
from oddspike.simulator.description.scenario import Scenario

if TYPE_CHECKING:
    from oddspike.pipeline.simulation.layouts import Layout

WORTH_A_CLUSTER_S = 12.0
"""Less work than this is done sooner than workers would start and share it."""


def scenario(name: str | None = None) -> str:
    """A built-in scenario's commented TOML, or else the list of them."""
    if name is not None:
        return template(name)
    comments = (template(each).split("\n\n")[0].replace("#", "") for each in BUILT_IN)
    summaries = (" ".join(comment.split()).split(". ")[0].rstrip(".") for comment in comments)
    return "".join(f"{each:10} {text}.\n" for each, text in zip(BUILT_IN, summaries, strict=True))


def simulate(
    scenario: Scenario | Path | str,
    out: Path | str,
    *,
    seed: int | None = None,
    renderer: str = "numba",
    force: bool = False,
    val: bool = False,
    overrides: Overrides | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    layout: str = "oddspike",
) -> dict[str, Any]:
    """Write a scenario's clips and labels. Run it again to resume, or to add ``val``."""
    from oddspike.pipeline.simulation.antshapes_export import AntShapesLayout
    from oddspike.pipeline.simulation.folder import Simulation
    from oddspike.pipeline.simulation.layouts import DatasetLayout
    from oddspike.simulator.recorder import stream

    layouts = {"oddspike": DatasetLayout, "antshapes": AntShapesLayout}
    scene = load_scenario(scenario, overrides)
    if seed is not None:
        scene = load_scenario(scene, {"seed": seed})
    if layout not in layouts:
        raise unknown_choice("layout", layout, layouts)
    if workers is not None and workers < 1:
        raise OddspikeError(f"the number of workers must be at least 1, not {workers}.")
    if not (clips := plan(scene, val)):
        raise OddspikeError(f"{scene.name} has no clips. Ask for some under [dataset].")
    target = layouts[layout](scene, clips, Path(out).absolute(), renderer)
    next(stream(scene, replace(clips[-1], duration_s=1e-6), renderer))  # fail before any change
    with Simulation(target).resumed(force) as missing:
        _write_clips(target, missing, workers, scheduler)
        target.write_index()
    return {
        "out": str(out),
        "scenario": scene.name,
        "seed": scene.seed,
        "clips": len(clips),
        "clips_made": len(missing),
        "recorded_s": _seconds(scene, clips),
    }


def _seconds(scene: Scenario, clips: list[Clip]) -> float:
    return sum(clip.duration_us(scene) for clip in clips) / 1e6


def _write_clips(
    target: "Layout", clips: list[Clip], workers: int | None, scheduler: str | None
) -> None:
    """Unless told how, time the first clip here to see whether the rest repay a cluster."""
    scene = target.scenario
    total_s = _seconds(scene, clips) * (1 + 1e-9)  # tqdm warns if rounding carries it past 100%
    with progress(None, "Simulating", total_s, "s") as bar:
        bar.bar_format = "{l_bar}{bar}| {n:.0f}/{total:.0f} s recorded [{elapsed}<{remaining}]"
        if workers is None and scheduler is None and clips:
            began_s, first, clips = time.perf_counter(), clips[:1], clips[1:]
            target.write(first[0], bar.update)
            cost = (time.perf_counter() - began_s) / _seconds(scene, first)
            workers = None if cost * _seconds(scene, clips) > WORTH_A_CLUSTER_S else 1
        if workers == 1 and scheduler is None:
            for clip in clips:
                target.write(clip, bar.update)
            return
        for index, _ in run_jobs(target.write, [(clip,) for clip in clips], workers, scheduler):
            bar.update(_seconds(scene, [clips[index]]))
