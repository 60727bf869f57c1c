"""A simulated dataset's folder: what in it is ours, and which clips are still to be made."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from oddspike.data.datasets.folder import LABELS_FILE, MANIFEST_FILE
from oddspike.errors import OddspikeError
from oddspike.files import read_stamped, sha256_of, stamp
from oddspike.ledger import UNKNOWN, Ledger
from oddspike.pipeline.simulation.layouts import Layout, write_clip_labels
from oddspike.pipeline.simulation.sources import scenario_key
from oddspike.pipeline.storage.workspace import LOCK_FILE, discard, discard_drafts, key_of, locked
from oddspike.simulator.clips import Clip

_LEDGER_FILE = "dataset.sha256"
_INSIDE = re.compile(r"(\w[\w.-]*/)*\w[\w.-]*")
_ANTSHAPES_FILE = re.compile(r"(events|anomalies|objects)\.bin|\d+\.png")


def is_finished(folder: Path) -> bool:
    """Whether a simulation has run to its end in this folder."""
    path = folder / MANIFEST_FILE
    return path.is_file() and read_stamped(path, "dataset").get("complete", True)


@contextmanager
def resumed(layout: Layout, force: bool) -> Iterator[tuple[list[Clip], Ledger]]:
    """Lock the layout's folder; give the clips that it lacks, and the ledger to publish them in.

    The manifest is written first. Leaving the block writes the index, and marks it ``complete``.
    """
    out, manifest = layout.out, _manifest(layout)
    _previous(out)  # so that no lock file is left in a folder of another kind
    with locked(out):
        folder = SimulatedFolder(out, manifest)
        folder.make_room(manifest, force)
        ledger, missing = folder.ledger, [clip for clip in layout.clips if not layout.has(clip)]
        needed = [name for clip in missing for name in layout.names(clip) if Path(name).suffix]
        ledger.require_replaceable([layout.index_file, *needed])
        ledger.write_json(MANIFEST_FILE, manifest)
        for each in {out, *((out / name).parent for name in manifest["files"])}:
            discard_drafts(each)
        try:
            yield missing, ledger
        finally:
            discard_drafts(out)
        with ledger.writing(layout.index_file) as draft:
            layout.write_index(draft)
        ledger.write_json(MANIFEST_FILE, manifest | {"complete": True})
        ledger.save()


class SimulatedFolder:
    """What an earlier simulation, if any, left in the folder ``out``.

    ``wanted`` is the manifest of the simulation that is to follow, if that is known.
    """

    def __init__(self, out: Path, wanted: Mapping[str, Any] | None = None) -> None:
        self._out, self._old, self._wanted = out, _previous(out), wanted or {}
        self._names = [str(name) for name in self._old.get("files", ())]
        self.ledger = Ledger(out / _LEDGER_FILE, self._unrecorded)

    def make_room(self, new: Mapping[str, Any], force: bool) -> None:
        """Keep the clips of the same simulation, if it is unfinished or is being added to."""
        if not self._old:
            return
        self._refuse_added_files(new["files"])
        same = self._old.get("key") == new["key"] and {*self._names} <= {*new["files"]}
        whole = all((self._out / name).exists() for name in new["files"])
        if same and not (self._old.get("complete") and whole):
            return
        if not force and any((self._out / name).exists() for name in self._names):
            what = "this dataset already" if same else "a dataset of other settings"
            raise OddspikeError(f"{self._out} holds {what}. Choose another folder, or add --force.")
        self.ledger.require_replaceable(self.ledger.outputs())
        self.remove(keep_manifest=True)

    def require_removable(self) -> None:
        """Refuse if the user has changed a file of the dataset, or added a recording to it."""
        self._refuse_added_files()
        self.ledger.require_replaceable(self.ledger.outputs())

    def remove(self, keep_manifest: bool) -> None:
        """Remove the dataset. A manifest that is kept lets the next simulation use the folder."""
        self.ledger.write_json(MANIFEST_FILE, self._old | {"complete": False, "key": None})
        for folder in {self._out, *((self._out / name).parent for name in self._names)}:
            discard_drafts(folder)
        self.ledger.remove(name for name in self.ledger.outputs() if name != MANIFEST_FILE)
        self.ledger.save()
        if not keep_manifest:
            for name in (MANIFEST_FILE, _LEDGER_FILE, LOCK_FILE):
                discard(self._out / name)
            with suppress(OSError):  # it holds files of the user's
                self._out.rmdir()

    def _refuse_added_files(self, wanted: Iterable[str] = ()) -> None:
        """A recording that the user has added would be overwritten, or would lose its labels."""
        out, ours = self._out, set(self.ledger.outputs())
        for top in sorted({name.split("/")[0] for name in (*self._names, *wanted)}):
            for path in sorted([out / top, *(out / top).rglob("[!.]*")]):
                name = path.relative_to(out).as_posix()
                added = path.is_file() and "/." not in name and name not in ours
                if added or path.is_symlink():
                    raise OddspikeError(
                        f"simulate did not make {path}. Move it away, or choose another folder."
                    )

    def _unrecorded(self) -> dict[str, str]:
        """Release 0.1.0 listed its files without checksums. Two can be checked by remaking them."""
        out, found = self._out, {}
        for name in self._names:
            inside = (
                path for path in (out / name).rglob("*") if _ANTSHAPES_FILE.fullmatch(path.name)
            )
            for path in filter(Path.is_file, [out / name, *inside]):
                found[path.relative_to(out).as_posix()] = UNKNOWN
        if LABELS_FILE in found:
            found[LABELS_FILE] = self._labels_checksum()
        if self._old:
            varying = {key: self._old.get(key) for key in ("complete", "files")}
            plain = self._old == {**self._wanted, **varying}
            found[MANIFEST_FILE] = sha256_of(out / MANIFEST_FILE) if plain else UNKNOWN
        return found

    def _labels_checksum(self) -> str:
        """That of the labels which the clips give, without val/ if that was being added."""
        listed = b"\nval/" in (self._out / LABELS_FILE).read_bytes()
        splits = ("test/", "val/") if listed or self._old.get("complete") else ("test/",)
        names = [n for n in self._names if n.startswith(splits) and (self._out / n).exists()]
        with tempfile.TemporaryDirectory() as scratch:
            write_clip_labels(path := Path(scratch, LABELS_FILE), self._out, names)
            return sha256_of(path)


def _manifest(layout: Layout) -> dict[str, Any]:
    scenario = layout.scenario
    meshes = {name: path.name for name, path in scenario.meshes.items()}
    return stamp("dataset") | {
        "complete": False,
        "key": key_of(of=scenario_key(scenario), by=layout.renderer, into=type(layout).__name__),
        "seed": scenario.seed,
        "renderer": layout.renderer,
        "scenario": scenario.model_dump(mode="json") | {"meshes": meshes},
        "classes": scenario.class_names,
        "files": [layout.index_file, *(n for clip in layout.clips for n in layout.names(clip))],
    }


def _previous(out: Path) -> dict[str, Any]:
    """The manifest of an earlier simulation, if there is one. Any other folder must be empty."""
    if out.exists() and not out.is_dir():
        raise OddspikeError(f"{out} is a file. Choose another name.")
    old = read_stamped(out / MANIFEST_FILE, "dataset") if (out / MANIFEST_FILE).exists() else {}
    names = old.get("files")
    if isinstance(names, list) and all(_INSIDE.fullmatch(str(name)) for name in names):
        return old
    if any(path.name != _LEDGER_FILE for path in out.glob("[!.]*")):
        raise OddspikeError(
            f"{out} holds files that simulate did not make, which not even --force replaces. "
            "Choose another folder."
        )
    return {}
