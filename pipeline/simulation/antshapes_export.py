"""A dataset in the export format of the ANTShapes program."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from oddspike.data.datasets.antshapes import ANOMALIES_FILE, EVENTS_FILE, SPLIT_FILE
from oddspike.data.formats.cameras.bare import ANOMALY_RECORD, CLOCK_PERIOD_US
from oddspike.errors import OddspikeError
from oddspike.files import atomic, write_json
from oddspike.pipeline.simulation.layouts import Layout, Tick
from oddspike.recording import Recording
from oddspike.simulator.clips import Clip
from oddspike.simulator.description.settings import Extras

_EVENT_RECORD = ANOMALY_RECORD.newbyteorder(">")
_PICTURES = ("label", "view_real", "view_spikes")


def _packed(record: np.dtype, x: np.ndarray, y: np.ndarray, word: np.ndarray | int) -> bytes:
    """``y`` goes last, as it overlaps the unused top byte of the word."""
    rows = np.zeros(len(x), record)
    rows["word"], rows["x"], rows["y"] = word, x, y
    return rows.tobytes()


@dataclass(frozen=True)
class AntShapesLayout(Layout):
    """A numbered folder for each clip. Pictures are kept every ``extras.every_us``."""

    index_file = SPLIT_FILE

    def __post_init__(self) -> None:
        if max(clip.duration_us(self.scenario) for clip in self.clips) > CLOCK_PERIOD_US:
            raise OddspikeError("the ANTShapes clock ends at 8.38 s. Shorten dataset.clip_s.")
        if self.scenario.camera.stereo_baseline or any(c.split == "val" for c in self.clips):
            raise OddspikeError(
                "the ANTShapes layout has no room for a second camera or a validation split. "
                "Leave them out, or use the default layout."
            )

    @cached_property
    def _numbers(self) -> dict[Clip, int]:
        return {clip: number for number, clip in enumerate(self.clips)}

    def names(self, clip: Clip) -> list[str]:
        return [str(self._numbers[clip])]

    def has(self, clip: Clip) -> bool:
        return (self.out / self.names(clip)[0] / EVENTS_FILE).exists()

    def write(self, clip: Clip, tick: Tick | None = None) -> None:
        every_frame = Extras(keep=("frames", "masks", "objects"), every_us=1)
        scenario = self.scenario.model_copy(update={"extras": every_frame})
        classes: dict[int, int] = {}
        with atomic(self.drafts / self.names(clip)[0]) as draft:
            for name in _PICTURES:
                (draft / name).mkdir(parents=True)
            for chunk in self._chunks(scenario, clip, tick):
                assert chunk.truth is not None
                classes |= dict(chunk.truth.extras["objects"][["id", "class_id"]].tolist())
                self._append(draft, chunk)
            (draft / "objects.bin").write_bytes(bytes(classes.values()))

    def write_index(self, path: Path) -> None:
        def numbers(split: str) -> Sequence[int]:
            return [number for clip, number in self._numbers.items() if clip.split == split]

        write_json(path, {"train": numbers("train"), "test": numbers("test")})

    def _append(self, folder: Path, chunk: Recording) -> None:
        assert chunk.truth is not None
        events, extras, scenario = chunk.events, chunk.truth.extras, self.scenario
        word = events["t"] + CLOCK_PERIOD_US * events["p"].astype(np.int64)
        with (folder / EVENTS_FILE).open("ab") as file:
            file.write(_packed(_EVENT_RECORD, events["x"], events["y"], word))
        starts_us = np.append(chunk.start_us, extras["frame_t_us"][:-1])
        frames = np.split(events, np.searchsorted(events["t"], starts_us[1:]))
        with (folder / ANOMALIES_FILE).open("ab") as file:
            for t_us, own, image, mask in zip(
                starts_us, frames, extras["frames"], extras["masks"], strict=True
            ):
                y, x = np.nonzero(mask)
                if len(x) >= scenario.labels.min_visible_px:
                    file.write(_packed(ANOMALY_RECORD, x, y, t_us | 1))
                if t_us % scenario.extras.every_us < scenario.camera.frame_us:
                    _save_pictures(folder, t_us // scenario.camera.frame_us, mask, image, own)


def _save_pictures(
    folder: Path, number: int, mask: np.ndarray, image: np.ndarray, events: np.ndarray
) -> None:
    spikes = np.full_like(image, 128)
    spikes[events["y"], events["x"]] = np.where(events["p"], 255, 0)
    for name, pixels in zip(_PICTURES, (mask * np.uint8(255), image, spikes), strict=True):
        Image.fromarray(pixels).save(folder / name / f"{number}.png", compress_level=1)
