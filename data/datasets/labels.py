"""labels.csv: one row for each anomalous stretch."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path

from oddspike.data.datasets.spreadsheet import DELIMITERS, encoding_of, rows
from oddspike.data.formats.containers.tables import split_unit
from oddspike.errors import OddspikeError
from oddspike.files import atomic
from oddspike.recording import Interval

COLUMNS = ("file", "start_s", "end_s", "kind")
DEFAULT_KIND = "anomaly"
MAX_BYTES = 1 << 26
_MAX_TITLE_ROWS = 50
_NAMES = {
    "file": r"(file|recording|clip)( ?name| path)?|name|path",
    "start": r"(t |time )?(start|begin|from|onset)( ?time)?",
    "end": r"(t |time )?(end|stop|to|offset)( ?time)?",
    "kind": r"(anomaly )?(kind|type|label|class|category)|anomaly",
}
_NUMBER = re.compile(r"[+-]?(\d{1,18}\.?\d*|\.\d+)(e[+-]?\d\d?)?", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:\.\d*)?)")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class Label:
    file: str
    interval: Interval | None
    """None for a row that only lists a normal file."""
    where: str | None
    """The file and row, for messages. None if no person wrote it."""


def write_labels(path: Path | str, labels: Iterable[tuple[str, Interval]]) -> None:
    """Write pairs of a file's name, such as 'test/0001.npz', and one of its intervals."""
    with atomic(Path(path)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for name, interval in labels:
            start_s, end_s = (f"{t_us / 1e6:.6f}" for t_us in (interval.start_us, interval.end_us))
            writer.writerow([_as_text(name), start_s, end_s, _as_text(interval.kind)])


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _from_text(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def read_labels(path: Path) -> list[Label]:
    """Read the rows, whatever their delimiter, decimal mark, column order and title."""
    if path.stat().st_size > MAX_BYTES:
        raise OddspikeError(f"{path} is larger than 64 MiB. Split the dataset.")
    content = path.read_bytes()
    encoding = encoding_of(content)
    if encoding is None or content.startswith(b"PK"):
        raise OddspikeError(f"{path} is not a text file. Save it as CSV.")
    try:
        return list(_labels(content.decode(encoding), path))
    except csv.Error as error:
        raise OddspikeError(f"{path} is not valid CSV ({error}). Save it again.") from error


def _labels(text: str, path: Path) -> Iterator[Label]:
    if not text.strip("\ufeff \t\r\n,;"):
        return
    delimiter, header_line, header = _find_header(text, path)
    places = _places(header)
    width = max(place for place, name in enumerate(header) if name) + 1
    units_us = {role: split_unit(header[places[role]])[1] or 1e6 for role in ("start", "end")}
    kinds: dict[str, str] = {}
    for line, cells in rows(text, delimiter):
        is_comment = cells[0].startswith("#") and not any(map(_NUMBER.fullmatch, cells))
        if line <= header_line or is_comment or _places(cells) == places:
            continue
        where = f"{path}, row {line}"
        if any(cells[width:]):
            raise OddspikeError(
                f"{where} has more cells than the header. Put quotes around a cell that holds "
                f"{delimiter!r}, such as a number with a decimal comma."
            )
        cell = {role: "".join(cells[place : place + 1]) for role, place in places.items()}
        stated_us = {role: split_unit(f"t {cell[role]}") for role in units_us}
        if all(name == "t" and unit_us for name, unit_us in stated_us.values()):  # a row of units
            units_us = {role: unit_us or 1e6 for role, (_, unit_us) in stated_us.items()}
            continue
        kind = " ".join(_CONTROLS.sub(" ", cell.get("kind", "")).split())
        cell["kind"] = kinds.setdefault(kind.casefold(), _from_text(kind))  # one kind, in any case
        yield Label(_from_text(cell["file"]), _interval(cell, units_us, where), where)


def _places(header: list[str]) -> dict[str, int]:
    """Where each column is. Of two names for one, the usual one wins."""
    places: dict[str, int] = {}
    for place, cell in enumerate(header):
        name = split_unit(cell)[0]
        for role, names in _NAMES.items():
            if re.fullmatch(names, name) and (role not in places or name == role):
                places[role] = place
    return places


def _find_header(text: str, path: Path) -> tuple[str, int, list[str]]:
    for delimiter in DELIMITERS:
        for line, cells in islice(rows(text, delimiter), _MAX_TITLE_ROWS):
            if {"file", "start", "end"} <= set(_places(cells)):
                return delimiter, line, cells
    raise OddspikeError(f"{path} has no header. Begin it with the row {','.join(COLUMNS)}.")


def _interval(cell: dict[str, str], units_us: dict[str, float], where: str) -> Interval | None:
    kind = cell["kind"]
    if kind.lower() == "normal" or not (cell["start"] or cell["end"] or kind):
        return None
    start_us, end_us = (_time_us(cell[role], units_us[role], role, where) for role in units_us)
    if end_us <= start_us:
        raise OddspikeError(
            f"{where}: the interval from {cell['start']} to {cell['end']} is reversed or empty. "
            "The end must come after the start."
        )
    return Interval(start_us, end_us, kind or DEFAULT_KIND)


def _time_us(cell: str, unit_us: float, role: str, where: str) -> int:
    """From 1.5, 1,5, 1.5 s, 1,234.5 or 0:01.5. Of two kinds of mark, the last is the decimal."""
    text = re.sub(r"[\s']", "", cell).replace("−", "-")
    if "," in text and "." in text:
        text = text.replace("," if text.rfind(",") < text.rfind(".") else ".", "")
    elif unit_us < 1e6 and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):
        raise OddspikeError(f"{where}: the comma in {cell!r} is ambiguous. Write no separators.")
    text = text.replace(",", ".")
    suffix = re.fullmatch(r"(.*\d)([^\W\d]+)", text)
    if suffix and (own_unit_us := split_unit(f"t {suffix[2]}")[1]):
        text, unit_us = suffix[1], own_unit_us
    if clock := _CLOCK.fullmatch(text):
        return round((int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + Decimal(clock[3])) * 10**6)
    if not _NUMBER.fullmatch(text):
        raise OddspikeError(
            f"{where}: the {role}, {cell!r}, is not a time. Give seconds from the recording's "
            "start, such as 12.5."
        )
    return round(Decimal(text) * Decimal(str(unit_us)))
