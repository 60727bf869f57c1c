"""The clips of a dataset, and the random numbers that belong to each."""

import zlib
from dataclasses import dataclass

from oddspike.errors import OddspikeError, unknown_choice
from oddspike.recording import SPLITS
from oddspike.simulator.description.scenario import FREE, NORMAL, Scenario
from oddspike.simulator.description.settings import MAX_CLIP_S


@dataclass(frozen=True)
class Clip:
    """Names one clip of a scenario. The two fix every event, independently of other clips.

    Attributes:
        kind: ``normal``, ``free``, or a kind of anomaly of the scenario.
        index: its number within its kind and split, from 0.
        split: ``train``, ``val`` or ``test``.
        duration_s: by default the scenario's ``dataset.clip_s``.
    """

    kind: str = NORMAL
    index: int = 0
    split: str = "test"
    duration_s: float | None = None

    @property
    def name(self) -> str:
        return f"{self.split}-{self.kind}-{self.index:03d}"

    def duration_us(self, scenario: Scenario) -> int:
        return round(1e6 * (self.duration_s or scenario.dataset.clip_s))

    def seed(self, scenario: Scenario, *purpose: str | int, shared: bool = False) -> list[int]:
        """A seed for one purpose. A ``shared`` one is the same for all of a kind's clips."""
        words = (self.split, self.kind, "all" if shared else self.index, *purpose)
        return [scenario.seed, *(zlib.crc32(str(word).encode()) for word in words)]

    def check(self, scenario: Scenario) -> None:
        """Raise ``OddspikeError`` unless the scenario can give this clip."""
        kinds = [NORMAL, FREE, *scenario.anomalies]
        if self.kind not in kinds:
            raise unknown_choice("kind of clip", self.kind, kinds)
        if self.split not in SPLITS:
            raise unknown_choice("split", self.split, SPLITS)
        if self.duration_s is not None and not 1e-6 <= self.duration_s <= MAX_CLIP_S:
            raise OddspikeError(f"a clip lasts from 1 µs to a day, not {self.duration_s} s.")


def _n_free(scenario: Scenario) -> int:
    """The number of free clips: by default some, if only they can hold an anomaly."""
    if scenario.dataset.free_clips is not None:
        return scenario.dataset.free_clips
    counts = any(group.counts_any for group in scenario.objects.values())
    return scenario.dataset.clips_per_kind if counts and not scenario.anomalies else 0


def plan(scenario: Scenario, val: bool = False) -> list[Clip]:
    """Every clip of the scenario's dataset: ``train``, ``val`` if asked for, then ``test``."""
    dataset = scenario.dataset
    train_us = round(1e6 * dataset.train_s)
    each_us = round(1e6 * (dataset.train_clip_s or dataset.clip_s))
    clips = [
        Clip(NORMAL, index, "train", min(each_us, train_us - start_us) / 1e6)
        for index, start_us in enumerate(range(0, train_us, each_us))
    ]
    counts = {NORMAL: dataset.normal_clips, FREE: _n_free(scenario)}
    counts |= dict.fromkeys(scenario.anomalies, dataset.clips_per_kind)
    for split in ("val", "test") if val else ("test",):
        clips += [Clip(kind, index, split) for kind, n in counts.items() for index in range(n)]
    return clips
