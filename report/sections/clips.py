"""What the headline model did in single clips: its timelines, its catches and its mistakes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from oddspike.evaluation import Clip
from oddspike.report import timelines
from oddspike.report.canvas import Plot
from oddspike.report.page import Block, Section
from oddspike.report.player import Player, Players
from oddspike.report.run_folder import RunFolder
from oddspike.report.tables import Column, Table, rough
from oddspike.report.timelines import WINDOW_S

_MAX_GROUPS, _MAX_TIMELINES, _MAX_MISTAKES = 24, 10, 8
_SCORE_COLUMNS = [Column("Peak score", rough), Column("Threshold", rough)]
_COLOURS = (
    "White and blue are brighter and darker events, and pink is the truth. Orange is the model: "
    "a glow where its map is highest, which grows as the score nears the threshold, and a frame "
    "during an alarm. Drag a timeline to step through it."
)


def score_timelines(run: RunFolder) -> Section:
    clips = run.clips.get(run.headline, [])
    groups = defaultdict(list)
    for i, clip in enumerate(clips):
        if len(clip.score):
            groups[" + ".join(clip.kinds) or ("normal" if run.metrics else "unlabelled")].append(i)
    blocks: list[Block] = []
    if groups:
        names = sorted(groups, key=lambda name: not clips[groups[name][0]].kinds)
        drawn = {name: [clips[i] for i in groups[name]] for name in names[-_MAX_GROUPS:]}
        typical = {}
        for name in names[-_MAX_TIMELINES:]:
            i = sorted(groups[name], key=lambda i: _peak(clips[i]))[(len(groups[name]) - 1) // 2]
            typical[f"{name}: {run.clip_name(i)}"] = clips[i]
        scores = timelines.score_timelines(typical, run.threshold(run.headline))
        blocks = [
            Plot(
                "timelines",
                "The score in typical clips",
                scores,
                "Within its kind, each clip has the median peak score.",
            ),
            Plot(
                "every-clip",
                "Alarms in every test clip",
                timelines.every_clip(drawn),
                "Each thin row is one clip.",
            ),
        ]
    return Section(
        "timelines", "Timelines", f"What {run.headline} said, beside what happened.", blocks
    )


def animations(run: RunFolder) -> Section:
    blocks: list[Block] = []
    mistakes = ("missed", "false alarm") if run.metrics else ()
    samples = [sample for sample in run.results["samples"] if sample["why"] not in mistakes]
    if players := _players(run, samples):
        title = "Its clearest catches" if run.metrics else "Its highest scores"
        blocks.append(Players(f"{run.headline}: {title.lower()}", players))
        i, footage = samples[0]["clip"], run.footage(samples[0])
        others = [
            Player.of(model, run.clip_name(i), seen, run.clips[model][i], run.threshold(model))
            for model, seen in footage.items()
            if model != run.headline
        ]
        blocks += (
            [Players("The first of them, as the other models saw it", others)] if others else []
        )
    return Section("animations", "Animations", _COLOURS, blocks)


def mistakes(run: RunFolder) -> Section:
    blocks: list[Block] = []
    clips = run.clips.get(run.headline, []) if run.metrics else []
    samples = [s for s in run.results["samples"] if s["why"] in ("missed", "false alarm")]
    if clips and (players := _players(run, samples)):
        blocks.append(Players(f"{run.headline}: its worst mistakes", players))
    blocks += [table for table in (_misses(run, clips), _false_alarms(run, clips)) if table.rows]
    intro = "The misses with the lowest scores, and the false alarms with the highest."
    return Section("mistakes", "Mistakes", intro, blocks)


def _peak(clip: Clip) -> float:
    """The highest score during the anomaly, or else in the whole clip."""
    quiet = clip.quiet()
    return float(clip.score[~quiet | quiet.all()].max())


def _players(run: RunFolder, samples: Sequence[dict]) -> list[Player]:
    players = []
    for sample in samples:
        if footage := run.footage(sample).get(run.headline):
            clip = run.clips[run.headline][sample["clip"]]
            title = sample["why"].capitalize()
            if clip.kinds and sample["why"] != "false alarm":
                title += ": " + ", ".join(clip.kinds)
            name, threshold = run.clip_name(sample["clip"]), run.threshold(run.headline)
            players.append(
                Player.of(title, name, footage, clip, threshold, sample["why"] == "false alarm")
            )
    return players


def _misses(run: RunFolder, clips: Sequence[Clip]) -> Table:
    rows = [
        [
            run.clip_name(i),
            kind,
            span.start * WINDOW_S,
            len(clip.score[span]) * WINDOW_S,
            float(clip.score[span].max()),
            run.threshold(run.headline),
        ]
        for i, clip in enumerate(clips)
        for kind in clip.kinds
        for _, span in clip.anomalies(kind)
        if not clip.alarm[span].any()
    ]
    columns = [Column("Clip"), Column("Kind"), Column("From", unit="s"), Column("For", unit="s")]
    worst = sorted(rows, key=lambda row: row[-2])[:_MAX_MISTAKES]
    return Table(
        "misses", f"Worst misses: {len(worst)} of {len(rows):,}", columns + _SCORE_COLUMNS, worst
    )


def _false_alarms(run: RunFolder, clips: Sequence[Clip]) -> Table:
    rows: list[list[Any]] = []
    for i, clip in enumerate(clips):
        ends = np.flatnonzero(np.append(~(clip.alarm & clip.quiet()), True))
        for start in np.flatnonzero(clip.false_alarms()).tolist():
            score = clip.score[start : ends[np.searchsorted(ends, start)]]
            rows.append(
                [
                    run.clip_name(i),
                    start * WINDOW_S,
                    len(score) * WINDOW_S,
                    float(score.max()),
                    run.threshold(run.headline),
                ]
            )
    columns = [Column("Clip"), Column("From", unit="s"), Column("For", unit="s"), *_SCORE_COLUMNS]
    worst = sorted(rows, key=lambda row: -row[-2])[:_MAX_MISTAKES]
    return Table(
        "false-alarms", f"Worst false alarms: {len(worst)} of {len(rows):,}", columns, worst
    )
