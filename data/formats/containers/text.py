"""Text and CSV: one event a row, under any title, with or without a header.

As in faery's CSV files, a header such as ``x@346`` states the sensor's width. In the same way,
``t@0:5000000`` states the start and end.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from oddspike.data.datasets.spreadsheet import DELIMITERS, decimal_marks, encoding_of, rows
from oddspike.data.formats.containers.tables import (
    by_camera,
    role_of,
    roles_by_content,
    roles_by_name,
    time_unit_in,
)
from oddspike.data.formats.source import (
    BLOCK_EVENTS,
    Columns,
    CutShortError,
    EventSource,
    FormatError,
    Header,
    NoEventsError,
    is_text,
)
from oddspike.recording import Recording

_HEAD_BYTES, _BLOCK_CHARS = 1 << 16, 1 << 20
_SAMPLE_ROWS = 200
_NUMBER = re.compile(
    r"[+\-−]?(\d[\d.,\xa0\u202f]*|[.,]\d+)(e[+-]?\d+)?|true|false|on|off|left|right", re.IGNORECASE
)
_COMMENT = re.compile(r"%|#(?![A-Z/0]+[!?]|N/A)|```")  # but not a spreadsheet's #DIV/0!
_THIN_SPACES = {0xA0: "", 0x202F: ""}
_WORDS = {"true": "1", "on": "1", "false": "0", "off": "0", "left": "0", "right": "1"}


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    first_line: int
    """The number of the first line of events, from 1."""
    names: list[str]
    """The header's cells, if there is a header."""
    indices: list[int]
    """The columns that are read: four, or if they are named x, y, t, p and any camera in turn."""
    named: bool
    dtype: np.dtype
    marks: dict[int, str]
    """Turns decimal commas into points, and removes thousands separators."""


def recognise(path: Path, head: bytes) -> bool:
    return is_text(head) and not head.startswith(b"#!AER")


def open_cameras(path: Path) -> list[EventSource]:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    # Events are ASCII, so only a title or the header can hold anything else.
    encoding = "utf_8" if head.isascii() else encoding_of(head) or "utf_8"
    text = codecs.decode(head, encoding, "replace")
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
    layout = _find_layout(lines[:-1] if len(head) == _HEAD_BYTES else lines)

    def blocks() -> Iterator[Columns]:
        tables = _tables(path, encoding, layout)
        for first in tables:
            order = _roles(first, layout)
            for table in chain([first], tables):
                yield {role: table[str(index)].copy() for role, index in order.items()}

    header = _header(lines[: layout.first_line - 1], layout.names)
    names = [layout.names[index] for index in layout.indices if index < len(layout.names)]
    unit = time_unit_in(*(name.partition("@")[0] for name in names))
    rows_text = "".join(lines[layout.first_line - 1 :])
    if (
        not unit
        and any("@" in name for name in names)
        and "." not in rows_text
        and not layout.marks
    ):
        unit = "us"  # the header of faery and of oddspike
    source = EventSource("text", blocks, header, from_camera=False, time_unit=unit)
    return by_camera(source) if len(layout.indices) > 4 else [source]


def _is_event(cells: list[str], least: int = 4) -> bool:
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return numbers >= least and 2 * numbers > sum(map(bool, cells)) and not _COMMENT.match(cells[0])


def _names(line: str, delimiter: str) -> list[str]:
    line = re.sub(r" +(?=[(\[])", "", line.lstrip("#% "))
    return next((cells for _, cells in rows(line, delimiter)), [])


def _named_indices(names: list[str]) -> list[int] | None:
    plain = [name.partition("@")[0] for name in names]
    roles = roles_by_name(plain)
    return [plain.index(name) for name in roles.values()] if roles else None


def _find_layout(lines: list[str]) -> _Layout:
    """The delimiter is the one that gives the most rows of events."""
    text = "\n".join(lines)
    found = {
        delimiter: [row for row in islice(rows(text, delimiter), _SAMPLE_ROWS) if _is_event(row[1])]
        for delimiter in DELIMITERS
    }
    delimiter = max(found, key=lambda delimiter: len(found[delimiter]))
    if not found[delimiter]:
        return _layout_without_events(lines)
    first_line, sample = found[delimiter][0][0], [cells for _, cells in found[delimiter]]
    above = {n: _names(line, delimiter) for n, line in enumerate(lines[: first_line - 1], 1)}
    above = {n: cells for n, cells in above.items() if cells}
    names = next((names for names in reversed(above.values()) if _named_indices(names)), [])
    named = _named_indices(names)
    for n in reversed(above):  # a faulty first event must be refused, and not taken for a title
        if not _is_event(above[n], least=2) or len(above[n]) < 3 or _COMMENT.match(lines[n - 1]):
            break
        first_line = n
    last_title = [*above.values()][-1] if above else []
    indices = named or [index for index, cell in enumerate(sample[0]) if cell]
    if named and not _NUMBER.fullmatch("".join(sample[0][named[-1] :][:1])):
        indices = named[:4]  # a column that gives the camera's model
    elif not named and "signal/noise" in "".join(lines[: first_line - 1]):
        indices = indices[:4]  # v2e's fifth column marks the noise that it added
    if not named and len(indices) != 4:
        raise NoEventsError(
            f"it has {len(indices)} unnamed columns. Name four of them t, x, y and p"
        )
    if not named and len(last_title) == len(sample[0]):
        names = last_title
    # Unix times in ns have more digits than a float holds.
    exact = [bool(re.fullmatch(r"\d{17,}", "".join(sample[0][p : p + 1]))) for p in indices]
    dtype = np.dtype([(str(i), np.int64 if whole else np.float64) for i, whole in enumerate(exact)])
    marks = _marks(
        [cell for cells in sample for cell in filter(_NUMBER.fullmatch, cells)], delimiter
    )
    return _Layout(delimiter, first_line, names, indices, bool(named), dtype, marks)


def _layout_without_events(lines: list[str]) -> _Layout:
    filled = [line for line in lines if line.strip(" \t,;")]
    for delimiter in DELIMITERS:
        if filled and (indices := _named_indices(names := _names(filled[-1], delimiter))):
            return _Layout(delimiter, len(lines) + 1, names, indices, True, np.dtype("f8"), {})
    raise NoEventsError("it is text, but has no rows of four numbers. Give each row t, x, y and p")


def _marks(numbers: list[str], delimiter: str) -> dict[int, str]:
    """The translation that makes numbers plain. Ambiguous separators are refused."""
    marked = {mark: [number for number in numbers if mark in number] for mark in ",."}
    decimal = decimal_marks(numbers)
    marks = {ord(","): "."} if "," in decimal else {}
    for mark, cells in marked.items():
        if not cells or mark in decimal:
            continue
        if decimal or any(cell.count(mark) > 1 for cell in cells):
            marks[ord(mark)] = ""
        elif mark == "," or delimiter == ";":
            raise FormatError(
                f"the mark in {cells[0]!r} may separate decimals or thousands. "
                "Save it with commas between columns, and no thousands separators"
            )
    return marks


def _header(title: list[str], names: list[str]) -> Header:
    """From the columns' names, or a title such as '240 180' or '# width: 240, height: 180'."""
    text = "\n".join(title).lower()
    found = dict(re.findall(r"\b(width|height)\b[\s:=,;]*(\d+)", text))
    if pair := re.search(r"^(\d+)[ \t,;]+(\d+)[ \t,;]*$", text, re.MULTILINE):
        found = {"width": pair[1], "height": pair[2]}
    for name, _, stated in (name.partition("@") for name in names):
        keys = {"x": ["width"], "y": ["height"], "t": ["start_us", "end_us"]}
        values = zip(keys.get(role_of(name) or "", []), stated.split(":"), strict=False)
        found |= {key: value for key, value in values if value}
    return Header.pick(found)


def _tables(path: Path, encoding: str, layout: _Layout) -> Iterator[np.ndarray]:
    """Blocks of rows. A last line that has no line break and is not whole was cut short."""
    with path.open(encoding=encoding, errors="replace") as file:
        for _ in range(layout.first_line - 1):
            file.readline(_HEAD_BYTES)
        number, rest, latest = layout.first_line, "", np.empty(0, layout.dtype)
        while block := file.read(_BLOCK_CHARS):
            text, _, rest = (rest + block.removeprefix("\ufeff")).rpartition("\n")
            if len(rest) > _BLOCK_CHARS:
                raise FormatError("it has a line of over a million characters. Copy it again")
            if len(table := _parse(text, number, layout)):
                yield (latest := table)
            number += text.count("\n") + 1
    try:
        last = _parse(rest, number, layout)
    except FormatError:
        raise CutShortError from None
    if len(last) and len(latest):
        time = str(_roles(latest, layout)["t"])
        if (
            layout.indices[int(time)] == max(layout.indices)
            and last[time][0] < latest[time][-1] / 5
        ):
            raise CutShortError  # the line ends within its time, which has lost digits
    if len(last):
        yield last


def _parse(text: str, first_line: int, layout: _Layout) -> np.ndarray:
    if not text.strip():
        return np.empty(0, layout.dtype)
    with suppress(ValueError):
        plain = text.translate(layout.marks) if layout.marks and layout.delimiter != "," else text
        delimiter = layout.delimiter.strip(" ") or None
        return np.loadtxt(
            plain.split("\n"), layout.dtype, None, delimiter, usecols=layout.indices, ndmin=1
        )
    return np.array(list(_parse_untidy(text, first_line, layout)), layout.dtype)


def _parse_untidy(text: str, first_line: int, layout: _Layout) -> Iterator[tuple]:
    """Parse row by row, allowing quotes, comments, blank rows, repeated headers and words."""
    marks = layout.marks | _THIN_SPACES | {ord("−"): "-"}
    casts = [layout.dtype[i].type for i in range(len(layout.indices))]
    for line, cells in rows(text, layout.delimiter):
        if _COMMENT.match(cells[0]) or cells == layout.names or cells == ["\x1a"]:
            continue
        try:
            chosen = (cells[index].lower() for index in layout.indices)
            numbers = (_WORDS.get(cell, cell.translate(marks)) for cell in chosen)
            yield tuple(cast(number) for cast, number in zip(casts, numbers, strict=True))
        except (ValueError, IndexError):
            shown = layout.delimiter.join(cells)[:60]
            raise FormatError(
                f"line {first_line + line - 1}, {shown!r}, is not an event. Correct or remove it"
            ) from None


def _roles(table: np.ndarray, layout: _Layout) -> dict[str, int]:
    if layout.named:
        return {role: i for i, role in enumerate([*"xytp", "camera"][: len(layout.indices)])}
    order = roles_by_content([table[str(i)] for i in range(4)])
    if layout.names and role_of(layout.names[layout.indices[order["x"]]]) == "y":
        order["x"], order["y"] = order["y"], order["x"]
    return order


def write(path: Path, pieces: Iterable[Recording], header: Header) -> None:
    """Whole microseconds, under one header row."""
    span = ":".join("" if t_us is None else str(t_us) for t_us in (header.start_us, header.end_us))
    with path.open("w", encoding="ascii", newline="") as file:
        file.write(f"t{'' if span == ':' else '@' + span},x@{header.width},y@{header.height},p\n")
        for piece in pieces:
            for start in range(0, len(piece.events), BLOCK_EVENTS):
                block = piece.events[start : start + BLOCK_EVENTS]
                numbers = np.stack([block[name] for name in "txyp"], axis=1)
                file.write("%d,%d,%d,%d\n" * len(block) % tuple(numbers.ravel().tolist()))
