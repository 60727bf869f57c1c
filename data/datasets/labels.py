"""labels.csv: one row for each anomalous stretch."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from oddspike.data.datasets.label_kinds import Kinds
from oddspike.data.datasets.label_times import NUMBER, split_time_unit, time_us
from oddspike.data.datasets.spreadsheet import DELIMITERS, decimal_marks, encoding_of, rows
from oddspike.data.formats.containers.tables import words
from oddspike.errors import OddspikeError
from oddspike.files import atomic
from oddspike.recording import Interval

COLUMNS = ("file", "start_s", "end_s", "kind")
MAX_BYTES = 1 << 26
_MAX_TITLE_ROWS = 50
_TIME = r"( ?(time|timestamp|ts|t))?"
_NAMES = {
    "file": r"(file|recording|clip|video|sequence)( ?name| path)?|name|path",
    "start": rf"(t |time |anomaly )?(start|begin|from|onset){_TIME}|t ?(0|start)",
    "end": rf"(t |time |anomaly )?(end|stop|to|offset){_TIME}|t ?(1|end)",
    "duration": r"duration|length|dur",
    "kind": r"(anomaly )?(kind|type|labels?|class|category)( ?(id|name))?|anomaly",
    "anomalous": r"(is ?|has ?)?(anomaly|anomalous|abnormal|outlier)( flag| present)?",
    "normal": r"(is ?)?normal",
    "target": r"target|ground ?truth|gt|truth|status|y",
}
_TIME_ROLES = ("start", "end", "duration")
_ORIGINS = {"camera": r"\b(camera|abs|absolute|unix)\b", "start": r"\b(rel|relative|elapsed)\b"}
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class Label:
    file: str
    interval: Interval | None
    """None for a row that only lists a normal file."""
    where: str | None
    """The file and row, for messages. None if no person wrote it."""
    origin: str | None = None
    """What the header says that times count from: "start", or "camera" for its clock's zero."""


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


def read_labels(path: Path, kinds_are_classes: bool = False) -> list[Label]:
    """Read the rows, whatever their delimiter, decimal mark, column order and title.

    Args:
        path: The CSV file.
        kinds_are_classes: Whether kinds are the anomalous classes of a classification dataset, so
            that one such as "0" or "background" does not mean normal.
    """
    if path.stat().st_size > MAX_BYTES:
        raise OddspikeError(f"{path} is larger than 64 MiB. Split the dataset.")
    content = path.read_bytes()
    encoding = encoding_of(content)
    if encoding is None or content.startswith(b"PK"):
        raise OddspikeError(f"{path} is not a text file. Save it as CSV.")
    try:
        return list(_labels(content.decode(encoding), path, kinds_are_classes))
    except csv.Error as error:
        raise OddspikeError(f"{path} is not valid CSV ({error}). Save it again.") from error


def _labels(text: str, path: Path, kinds_are_classes: bool) -> Iterator[Label]:
    if not text.strip("\ufeff \t\r\n,;"):
        return
    delimiter, header_line, header = _find_header(text, path)
    columns = _columns(header)
    width = max(column for column, name in enumerate(header) if name) + 1
    times = {role: columns[role][0] for role in _TIME_ROLES if role in columns}
    units_us = {role: _parsed(header[column])[1] or 1e6 for role, column in times.items()}
    origin = _parsed(header[times["start"]])[2]
    table = []
    for line, cells in rows(text, delimiter):
        is_text = not any(map(NUMBER.fullmatch, cells))
        if (
            line <= header_line
            or cells == header
            or (is_text and (cells[0][:1] == "#" or _columns(cells) == columns))
        ):
            continue
        if any(cells[width:]):
            raise OddspikeError(
                f"{path}, row {line} has more cells than the header. Put quotes around a cell that "
                f"holds {delimiter!r}, such as a number with a decimal comma."
            )
        cells += [""] * (len(header) - len(cells))
        stated = {role: split_time_unit(f"t {cells[column]}") for role, column in times.items()}
        if all(name == "t" and unit_us for name, unit_us in stated.values()):  # a row of units
            units_us = {role: unit_us or 1e6 for role, (_, unit_us) in stated.items()}
        else:
            table.append((f"{path}, row {line}", cells, units_us))
    decimal = decimal_marks([cells[column] for _, cells, _ in table for column in times.values()])
    thousands = {".": ",", ",": "."}.get("".join(decimal), "")
    kinds = Kinds(header, columns, [cells for _, cells, _ in table], kinds_are_classes)
    for where, cells, units_us in table:
        cell = {role: cells[column] for role, column in times.items()}
        kind = kinds.of_row(cells, any(cell.values()), where)
        interval = (
            None
            if kind is None
            else Interval(*_span_us(cell, units_us, thousands, where), _from_text(kind))
        )
        yield Label(_from_text(cells[columns["file"][0]]), interval, where, origin)


def _parsed(name: str) -> tuple[str, float | None, str | None]:
    """A column's plain name, its unit in µs, and the origin of its times."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()
    origin = next((key for key, pattern in _ORIGINS.items() if re.search(pattern, spaced)), None)
    plain, unit_us = split_time_unit(re.sub(_ORIGINS[origin], "", spaced) if origin else spaced)
    if any(re.fullmatch(_NAMES[role], plain) for role in _TIME_ROLES):
        return plain, unit_us, origin
    # A remark in brackets, as in 'anomaly (0/1)', is dropped. After a time it is an unknown unit.
    bare = " ".join(words(re.sub(r"[(\[].*", "", spaced)))
    is_time = any(re.fullmatch(_NAMES[role], bare) for role in _TIME_ROLES)
    return "" if is_time else bare, None, None


def _columns(header: list[str]) -> dict[str, list[int]]:
    """The columns that have each role. Of several, the one with the usual name comes first."""
    names = [_parsed(cell)[0] for cell in header]
    columns = {}
    for role, pattern in _NAMES.items():
        ranked = sorted((n != role, i) for i, n in enumerate(names) if re.fullmatch(pattern, n))
        if ranked:
            columns[role] = [column for _, column in ranked]
    return columns


def _find_header(text: str, path: Path) -> tuple[str, int, list[str]]:
    nearest: list[str] = ["file", "start", "end"]
    for delimiter in DELIMITERS:
        for line, cells in islice(rows(text, delimiter), _MAX_TITLE_ROWS):
            roles = {"end" if role == "duration" else role for role in _columns(cells)}
            if not (missing := [role for role in ("file", "start", "end") if role not in roles]):
                return delimiter, line, cells
            nearest = min(nearest, missing, key=len)
    cause = "has no header" if len(nearest) == 3 else f"names no {' or '.join(nearest)} column"
    raise OddspikeError(f"{path} {cause}. Begin it with the row {','.join(COLUMNS)}.")


def _span_us(
    cell: dict[str, str], units_us: dict[str, float], thousands: str, where: str
) -> tuple[int, int]:
    last = "end" if "duration" not in cell or cell.get("end") else "duration"
    start_us, last_us = (
        time_us(cell[r], units_us[r], thousands, r, where) for r in ("start", last)
    )
    end_us = last_us if last == "end" else start_us + last_us
    if end_us <= start_us:
        raise OddspikeError(
            f"{where}: the interval from {cell['start']} {'to' if last == 'end' else 'lasting'} "
            f"{cell[last]} is reversed or empty. The end must come after the start."
        )
    return start_us, end_us
