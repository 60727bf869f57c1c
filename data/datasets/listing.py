"""Finding the recordings in a folder, among the other files that people keep there."""

import re
from pathlib import Path

from oddspike.data.formats.source import NoEventsError
from oddspike.data.reading import EventFile
from oddspike.errors import OddspikeError, notify

_IGNORED = re.compile(
    r"(\.|~\$|__macosx$|@eadir$|readme\b|licen[cs]e\b|notes?\.txt$|labels\.csv$|icon\r$).*"
    r"|.*(~|:zone\.identifier|\.(db|ini|cfg|lnk|bias|tmp_index|json|xml|ya?ml|toml|md|log|pdf|html"
    r"|xlsx?|ods|docx?|png|jpe?g|gif|bmp|tiff?|pgm|exr|mp4|avi|mov|mkv|wav|py|ipynb|sh|md5|sha256))",
    re.IGNORECASE | re.DOTALL,
)
_TABLE_SUFFIXES = (".txt", ".csv", ".tsv", ".npy", ".npz", ".h5", ".hdf5", ".mat", ".pkl")
_SIDECAR = re.compile(
    r"(?<![a-z])(labels?|b?box(es)?|annotations?|ground_?truth|gt|imu|calib(ration)?|intrinsics"
    r"|extrinsics|poses?|images|frames|depth(maps)?|flow|masks?|(time_?)?stamps|times|triggers?"
    r"|bias(es)?|meta(data)?|info|config|args|params|settings|rectify_map|hot_?pixels)(?![a-z])"
)
_MIN_EVENTS, _SMALL_BYTES = 200, 2000


def recordings_in(folder: Path) -> list[Path]:
    """The recordings in a folder and its sub-folders, in order of name.

    Tables that accompany recordings, such as IMU samples, are left out with a note. A damaged
    recording is kept, so that reading it gives an error.
    """
    files = _files_in(folder, ())
    sidecars = {path for path in files if _is_named_sidecar(path)}
    by_suffix: dict[str, list[Path]] = {}
    for path in files:
        if path not in sidecars:
            by_suffix.setdefault(path.suffix.lower(), []).append(path)
    if len(by_suffix) > 1:
        tables = (by_suffix.get(suffix, []) for suffix in _TABLE_SUFFIXES)
        others = {path for paths in tables if all(map(_has_no_events, paths)) for path in paths}
        if len(sidecars | others) < len(files):
            sidecars |= others
    if sidecars:
        names = [path.name for path in sorted(sidecars)]
        notify(
            f"{folder}: skipped {len(names):,} file(s) that hold no events: "
            f"{', '.join(names[:3])}{', …' if names[3:] else ''}."
        )
    return [path for path in files if path not in sidecars]


def _files_in(folder: Path, above: tuple[Path, ...]) -> list[Path]:
    """Follows links, as people link their recordings in, but not around a loop."""
    if folder.resolve() in above:
        return []
    found = []
    for item in sorted(folder.iterdir()):
        if not _IGNORED.fullmatch(item.name):
            found += _files_in(item, (*above, folder.resolve())) if item.is_dir() else [item]
    return found


def _is_named_sidecar(path: Path) -> bool:
    """Whether a table has a sidecar's name, and is not a recording that happens to have it."""
    if path.suffix.lower() not in _TABLE_SUFFIXES or not _SIDECAR.search(path.stem.lower()):
        return False
    try:
        file = EventFile(path)
        return file.stated_size is None and not file.has_events(_MIN_EVENTS)
    except OddspikeError as error:
        return isinstance(error.__cause__, NoEventsError) or path.stat().st_size < _SMALL_BYTES


def _has_no_events(path: Path) -> bool:
    try:
        return not EventFile(path).has_events(0)
    except OddspikeError as error:
        return isinstance(error.__cause__, NoEventsError)
