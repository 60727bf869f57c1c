"""The forms in which ``simulate`` writes its clips."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from oddspike.data import open_events, write, write_labels
from oddspike.data.folder import LABELS_FILE
from oddspike.recording import Recording
from oddspike.simulator.clips import Clip
from oddspike.simulator.recorder import joined, stream
from oddspike.simulator.scenario import Scenario

Tick = Callable[[float], object]
"""Told of each stretch of a clip that has been made, in seconds."""


@dataclass(frozen=True)
class Layout(ABC):
    scenario: Scenario
    out: Path
    renderer: str
    index_file: ClassVar[str]

    @abstractmethod
    def names(self, clip: Clip) -> list[str]:
        """A clip's files or folders, relative to ``out``. Each is written atomically."""

    @abstractmethod
    def write(self, clip: Clip, tick: Tick | None = None) -> None: ...

    @abstractmethod
    def write_index(self, clips: Sequence[Clip]) -> None:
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
                joined(self._chunks(self.scenario, clip, tick, bool(eye))),
                force=True,
            )

    def write_index(self, clips: Sequence[Clip]) -> None:
        names = [self.names(clip)[0] for clip in clips if clip.split != "train"]
        truths = ((name, open_events(self.out / name).truth) for name in names)
        labels = [(name, each) for name, truth in truths if truth for each in truth.intervals]
        write_labels(self.out / self.index_file, labels)
