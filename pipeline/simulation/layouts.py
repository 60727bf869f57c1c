"""The forms in which ``simulate`` writes its clips."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from oddspike.data import open_events, write, write_labels
from oddspike.data.datasets.folder import LABELS_FILE
from oddspike.errors import notify
from oddspike.recording import Recording, Truth
from oddspike.simulator.clips import Clip
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.recorder import stream

Tick = Callable[[float], object]
"""Told of each stretch of a clip that has been made, in seconds."""


@dataclass(frozen=True)
class Layout(ABC):
    scenario: Scenario
    clips: Sequence[Clip]
    out: Path
    renderer: str
    index_file: ClassVar[str]

    @abstractmethod
    def names(self, clip: Clip) -> list[str]:
        """A clip's files or folders, relative to ``out``. Each is written atomically."""

    @abstractmethod
    def write(self, clip: Clip, tick: Tick | None = None) -> None: ...

    @abstractmethod
    def write_index(self) -> None:
        """Write ``index_file``, once all clips are there."""

    def has(self, clip: Clip) -> bool:
        return all((self.out / name).exists() for name in self.names(clip))

    def _chunks(
        self, scenario: Scenario, clip: Clip, tick: Tick | None, right_eye: bool = False
    ) -> Iterator[Recording]:
        for chunk in stream(scenario, clip, self.renderer, right_eye):
            yield chunk
            if tick:
                tick(chunk.duration_us / 1e6 / len(self.names(clip)))


class DatasetLayout(Layout):
    """A dataset folder. A stereo pair's right camera is under ``right/``."""

    index_file = LABELS_FILE

    def names(self, clip: Clip) -> list[str]:
        right = [f"right/{clip.name}.npz"] if self.scenario.camera.stereo_baseline else []
        return [f"{clip.split}/{clip.name}.npz", *right]

    def write(self, clip: Clip, tick: Tick | None = None) -> None:
        for eye, name in enumerate(self.names(clip)):
            write(
                self.out / name,
                self._chunks(self.scenario, clip, tick, bool(eye)),
                force=True,
            )

    def write_index(self) -> None:
        labels, unseen = [], []
        for clip in (clip for clip in self.clips if clip.split != "train"):
            name = self.names(clip)[0]
            intervals = (open_events(self.out / name).truth or Truth()).intervals
            labels += [(name, interval) for interval in intervals]
            unseen += [name] * (clip.kind in self.scenario.anomalies and not intervals)
        write_labels(self.out / self.index_file, labels)
        if unseen:
            notify(
                f"{len(unseen)} clip(s), such as {unseen[0]}, count as normal: their anomalous "
                "agent never covers labels.min_visible_px pixels while it is labelled anomalous."
            )
