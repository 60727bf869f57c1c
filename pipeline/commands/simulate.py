"""From a scenario to a dataset folder."""

import time
from collections.abc import Generator
from contextlib import closing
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
    """The commented TOML of the built-in scenario ``name``, or without a name the list of them."""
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
    """Write a scenario's clips and labels. Run it again to resume, or to add ``val``.

    Args:
        scenario: A built-in name, a TOML file or a ``Scenario``.
        out: The dataset folder. Files in it that the user has added or changed are never replaced.
        seed: Replaces the scenario's own.
        renderer: "numba" or "pyrender".
        force: Replace the dataset of an earlier simulation.
        val: Also make the labelled validation split.
        overrides: Changes to the scenario, as a mapping or as ``KEY=VALUE`` strings.
        workers: The number of local processes. By default, a cluster starts only if it saves time.
        scheduler: The address of a Dask scheduler to use instead.
        layout: "oddspike" or "antshapes".
    """
    from oddspike.pipeline.simulation.antshapes_export import AntShapesLayout
    from oddspike.pipeline.simulation.folder import resumed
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
    with (
        resumed(target, force) as (missing, ledger),
        closing(_made(target, missing, workers, scheduler)) as made,
    ):
        for clip in made:
            for name in target.names(clip):
                ledger.publish(target.drafts / name, name)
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


def _made(
    target: "Layout", clips: list[Clip], workers: int | None, scheduler: str | None
) -> Generator[Clip, None, None]:
    """Simulate the clips, and yield each once it is written.

    Unless the workers are given, the first clip's time decides whether the rest go to a cluster.
    """
    scene = target.scenario
    total_s = _seconds(scene, clips) * (1 + 1e-9)  # tqdm warns if rounding carries it past 100%
    with progress(None, "Simulating", total_s, "s") as bar:
        bar.bar_format = "{l_bar}{bar}| {n:.0f}/{total:.0f} s recorded [{elapsed}<{remaining}]"
        if workers is None and scheduler is None and clips:
            began_s, first, clips = time.perf_counter(), clips[:1], clips[1:]
            target.write(first[0], bar.update)
            cost = (time.perf_counter() - began_s) / _seconds(scene, first)
            yield first[0]
            workers = None if cost * _seconds(scene, clips) > WORTH_A_CLUSTER_S else 1
        if workers == 1 and scheduler is None:
            for clip in clips:
                target.write(clip, bar.update)
                yield clip
            return
        jobs = [(clip,) for clip in clips]
        with closing(run_jobs(target.write, jobs, workers, scheduler)) as finished:
            for index, _ in finished:
                bar.update(_seconds(scene, [clips[index]]))
                yield clips[index]
