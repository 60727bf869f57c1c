"""A simulated dataset's folder: what in it is ours, and which clips are still to be made."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oddspike.data.datasets.folder import MANIFEST_FILE
from oddspike.errors import OddspikeError
from oddspike.files import read_stamped, stamp, write_json
from oddspike.pipeline.simulation.layouts import Layout
from oddspike.pipeline.simulation.sources import scenario_key
from oddspike.pipeline.storage.workspace import discard, discard_drafts, key_of, locked
from oddspike.simulator.clips import Clip

_INSIDE = re.compile(r"(\w[\w.-]*/)*\w[\w.-]*")


def is_finished(folder: Path) -> bool:
    """Whether a simulation has run to its end in this folder."""
    path = folder / MANIFEST_FILE
    return path.is_file() and read_stamped(path, "dataset").get("complete", True)


@dataclass(frozen=True)
class Simulation:
    """The manifest is written first, and says ``complete`` last. Each clip appears whole."""

    layout: Layout

    @contextmanager
    def resumed(self, force: bool) -> Iterator[list[Clip]]:
        """Hold the folder and give the clips that it lacks. Leaving the block completes it."""
        out, manifest = self.layout.out, self._manifest()
        self._previous()
        with locked(out):
            self._make_room(manifest, force)
            write_json(out / MANIFEST_FILE, manifest)
            for folder in {out, *((out / name).parent for name in manifest["files"])}:
                discard_drafts(folder)
            yield [clip for clip in self.layout.clips if not self.layout.has(clip)]
            write_json(out / MANIFEST_FILE, manifest | {"complete": True})

    def _manifest(self) -> dict[str, Any]:
        layout, scenario = self.layout, self.layout.scenario
        meshes = {name: path.name for name, path in scenario.meshes.items()}
        return stamp("dataset") | {
            "complete": False,
            "key": key_of(
                of=scenario_key(scenario), by=layout.renderer, into=type(layout).__name__
            ),
            "seed": scenario.seed,
            "renderer": layout.renderer,
            "scenario": scenario.model_dump(mode="json") | {"meshes": meshes},
            "classes": scenario.class_names,
            "files": [
                layout.index_file,
                *(n for clip in self.layout.clips for n in layout.names(clip)),
            ],
        }

    def _previous(self) -> dict[str, Any] | None:
        """The manifest of an earlier simulation. Any other folder must be empty."""
        out = self.layout.out
        if out.exists() and not out.is_dir():
            raise OddspikeError(f"{out} is a file. Choose another name.")
        old = read_stamped(out / MANIFEST_FILE, "dataset") if (out / MANIFEST_FILE).exists() else {}
        names = old.get("files")
        if isinstance(names, list) and all(_INSIDE.fullmatch(str(name)) for name in names):
            return old
        if any(out.glob("[!.]*")):
            raise OddspikeError(
                f"{out} holds files that simulate did not make, which not even --force replaces. "
                "Choose another folder."
            )
        return None

    def _make_room(self, new: Mapping[str, Any], force: bool) -> None:
        """Keep the clips of the same simulation, if it is unfinished or is being added to."""
        out, old = self.layout.out, self._previous()
        if old is None:
            return
        theirs, ours = {str(name) for name in old["files"]}, set(new["files"])
        self._refuse_strangers(theirs, ours)
        same = old.get("key") == new["key"] and theirs <= ours
        if same and not (old.get("complete") and all((out / name).exists() for name in ours)):
            return
        if not force and any((out / name).exists() for name in theirs):
            what = "this dataset already" if same else "a dataset of other settings"
            raise OddspikeError(f"{out} holds {what}. Choose another folder, or add --force.")
        write_json(out / MANIFEST_FILE, old | {"complete": False, "key": None})
        for name in theirs:
            discard(out / name)
        for folder in sorted({(out / name).parent for name in theirs} - {out}):
            discard_drafts(folder)
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()

    def _refuse_strangers(self, theirs: set[str], ours: set[str]) -> None:
        """Recordings that the user has added would be overwritten, or lose their labels."""
        out = self.layout.out
        folders = {(out / name).parent for name in theirs | ours} - {out}
        present = [path for folder in folders for path in folder.glob("[!.]*")]
        present += [out / name for name in ours if (out / name).exists()]
        for path in sorted(present):
            if path.relative_to(out).as_posix() not in theirs:
                raise OddspikeError(
                    f"simulate did not make {path}. Move it away, or choose another folder."
                )
