"""What the headline model did in single clips: its timelines, its catches and its mistakes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from oddspike.evaluation import ScoredClip
from oddspike.report.pages.page import Block, Section
from oddspike.report.pages.player import Player, Players
from oddspike.report.pages.tables import Column, Table, rough
from oddspike.report.plots import timelines
from oddspike.report.plots.canvas import Plot
from oddspike.report.plots.timelines import WINDOW_S
from oddspike.results import Sample
from oddspike.store import RunFolder

_MAX_GROUPS, _MAX_TIMELINES, _MAX_MISTAKES = 24, 10, 8
_SPAN_COLUMNS = [
    Column("From", unit="s"),
    Column("For", unit="s"),
    Column("Peak score", rough),
    Column("Threshold", rough),
]
_COLOURS = (
    "White and blue are brighter and darker events, and pink is the truth. Orange is the model: "
    "a glow where its map is highest, which grows as the score nears the threshold, and a frame "
    "during an alarm. Drag a timeline to step through it."
)


def score_timelines(run: RunFolder) -> Section:
    clips, blocks = run.clips.get(run.headline, []), []
    if groups := _groups(run, clips):
        middles = {name: members[(len(members) - 1) // 2] for name, members in groups.items()}
        typical = {
            f"{name}: " * bool(run.metrics) + run.clip_name(i): clips[i]
            for name, i in list(middles.items())[:_MAX_TIMELINES]
        }
        scores = timelines.score_timelines(typical, run.threshold(run.headline))
        which = "Within its kind, each clip has the median peak score."
        drawn = {name: [clips[i] for i in groups[name]] for name in list(groups)[:_MAX_GROUPS]}
        n_drawn = sum(map(len, drawn.values()))
        rows = "Each row is one clip." + f" Only {n_drawn:,} are drawn." * (n_drawn < len(clips))
        blocks = [
            Plot(
                "timelines", "Scores", scores, which if run.metrics else "The highest come first."
            ),
            Plot("every-clip", "Alarms, clip by clip", timelines.every_clip(drawn), rows),
        ]
    intro = f"What {run.headline} said" + (", beside what happened." if run.metrics else ".")
    return Section("timelines", "Timelines", intro, blocks)


def animations(run: RunFolder) -> Section:
    blocks: list[Block] = []
    mistakes = ("missed", "false alarm") if run.metrics else ()
    samples = [sample for sample in run.results["samples"] if sample["why"] not in mistakes]
    if players := _players(run, samples):
        title = "Its clearest catches" if run.metrics else "Its highest scores"
        blocks.append(Players(f"{run.headline}: {title.lower()}", players))
        i, frames = samples[0]["clip"], run.frames(samples[0])
        others = [
            Player.of(model, run.clip_name(i), seen, run.clips[model][i], run.threshold(model))
            for model, seen in frames.items()
            if model != run.headline
        ]
        blocks += (
            [Players("The first of them, as the other models saw it", others)] if others else []
        )
    if not run.metrics and (alarms := _unexplained(run, "alarms", "Strongest alarms")).rows:
        blocks.append(alarms)
    return Section("animations", "Animations", _COLOURS, blocks)


def mistakes(run: RunFolder) -> Section:
    blocks: list[Block] = []
    clips = run.clips.get(run.headline, []) if run.metrics else []
    samples = [s for s in run.results["samples"] if s["why"] in ("missed", "false alarm")]
    if clips and (players := _players(run, samples)):
        blocks.append(Players(f"{run.headline}: its worst mistakes", players))
    if clips:
        tables = _misses(run, clips), _unexplained(run, "false-alarms", "Worst false alarms")
        blocks += [table for table in tables if table.rows]
    intro = "The misses with the lowest scores, and the false alarms with the highest."
    return Section("mistakes", "Mistakes", intro, blocks)


def _groups(run: RunFolder, clips: Sequence[ScoredClip]) -> dict[str, list[int]]:
    """The clips of each kind, by falling peak score. Without labels, each clip stands alone."""
    groups = defaultdict(list)
    scored = (i for i, clip in enumerate(clips) if len(clip.score))
    for i in sorted(scored, key=lambda i: -_peak(clips[i])):
        groups[" + ".join(clips[i].kinds) if run.metrics else run.clip_name(i)].append(i)
    return {name or "normal": groups[name] for name in (sorted(groups) if run.metrics else groups)}


def _peak(clip: ScoredClip) -> float:
    """The highest score during the anomaly, or else in the whole clip."""
    quiet = clip.quiet()
    return float(clip.score[~quiet | quiet.all()].max())


def _players(run: RunFolder, samples: Sequence[Sample]) -> list[Player]:
    players = []
    for sample in samples:
        if frames := run.frames(sample).get(run.headline):
            clip = run.clips[run.headline][sample["clip"]]
            title = sample["why"].capitalize()
            if clip.kinds and sample["why"] != "false alarm":
                title += ": " + ", ".join(clip.kinds)
            name, threshold = run.clip_name(sample["clip"]), run.threshold(run.headline)
            players.append(
                Player.of(title, name, frames, clip, threshold, sample["why"] == "false alarm")
            )
    return players


def _span_cells(run: RunFolder, clip: ScoredClip, span: slice) -> list[Any]:
    score, threshold = clip.score[span], run.threshold(run.headline)
    return [span.start * WINDOW_S, len(score) * WINDOW_S, float(score.max()), threshold]


def _misses(run: RunFolder, clips: Sequence[ScoredClip]) -> Table:
    rows = [
        [run.clip_name(i), kind, *_span_cells(run, clip, span)]
        for i, clip in enumerate(clips)
        for kind in clip.kinds
        for _, span in clip.anomalies(kind)
        if not clip.alarm[span].any()
    ]
    columns = [Column("Clip"), Column("Kind"), *_SPAN_COLUMNS]
    worst = sorted(rows, key=lambda row: row[-2])[:_MAX_MISTAKES]
    return Table("misses", f"Worst misses: {len(worst)} of {len(rows):,}", columns, worst)


def _unexplained(run: RunFolder, name: str, title: str) -> Table:
    """The alarms that no label accounts for."""
    rows = [
        [run.clip_name(i), *_span_cells(run, clip, span)]
        for i, clip in enumerate(run.clips.get(run.headline, []))
        for span in clip.false_alarm_spans()
    ]
    columns = [Column("Clip"), *_SPAN_COLUMNS]
    worst = sorted(rows, key=lambda row: row[-2], reverse=True)[:_MAX_MISTAKES]
    return Table(name, f"{title}: {len(worst)} of {len(rows):,}", columns, worst)
