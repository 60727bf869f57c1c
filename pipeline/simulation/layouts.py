"""The forms in which ``simulate`` writes its clips."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from oddspike.data import open_events, write, write_labels
from oddspike.data.datasets.folder import LABELS_FILE
from oddspike.errors import notify
from oddspike.files import DRAFT_PREFIX
from oddspike.recording import Recording, Truth
from oddspike.simulator.clips import Clip
from oddspike.simulator.description.scenario import Scenario
from oddspike.simulator.recorder import stream

Tick = Callable[[float], object]
"""Called with the length, in seconds, of each stretch of a clip that has been simulated."""


@dataclass(frozen=True)
class Layout(ABC):
    """How the ``clips`` of a scenario are named and written in the folder ``out``."""

    scenario: Scenario
    clips: Sequence[Clip]
    out: Path
    renderer: str
    index_file: ClassVar[str]

    @abstractmethod
    def names(self, clip: Clip) -> list[str]:
        """A clip's files or folders, relative to ``out``."""

    @abstractmethod
    def write(self, clip: Clip, tick: Tick | None = None) -> None:
        """Simulate a clip, and write it under its ``names`` in ``drafts``."""

    @abstractmethod
    def write_index(self, path: Path) -> None:
        """Write the contents of ``index_file`` to ``path``, once all clips are in ``out``."""

    @property
    def drafts(self) -> Path:
        """Where workers leave clips, which the process that holds the folder moves into place."""
        return self.out / f"{DRAFT_PREFIX}clips"

    def has(self, clip: Clip) -> bool:
        """Whether a clip is in ``out``."""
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
                self.drafts / name,
                self._chunks(self.scenario, clip, tick, bool(eye)),
                force=True,
            )

    def write_index(self, path: Path) -> None:
        clips = {self.names(clip)[0]: clip for clip in self.clips if clip.split != "train"}
        labelled = write_clip_labels(path, self.out, clips)
        anomalous = (name for name, clip in clips.items() if clip.kind in self.scenario.anomalies)
        unseen = [name for name in anomalous if name not in labelled]
        if unseen:
            notify(
                f"{len(unseen)} clip(s), such as {unseen[0]}, count as normal: their anomalous "
                "agent never covers labels.min_visible_px pixels while it is labelled anomalous."
            )


def write_clip_labels(path: Path, folder: Path, names: Iterable[str]) -> set[str]:
    """Write the truth of the named clips in ``folder`` to ``path``; give the anomalous ones."""
    truths = ((name, open_events(folder / name).truth or Truth()) for name in names)
    labels = [(name, interval) for name, truth in truths for interval in truth.intervals]
    write_labels(path, labels)
    return {name for name, _ in labels}
