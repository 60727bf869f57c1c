"""Delimited text as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

DELIMITERS = ("\t", ";", ",", "|", " ")


def encoding_of(content: bytes) -> str | None:
    """The encoding of text as Unix, Windows or Excel saves it, or None if it is not text."""
    from charset_normalizer import from_bytes

    best = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    return best.encoding if best else None


def decimal_marks(numbers: Sequence[str]) -> set[str]:
    """Which of the comma and the point stand where no thousands separator could."""
    grouped = r"[1-9]\d?\d?(\{}\d{{3}})+([.,]\d+)?"
    return {
        mark
        for mark in ",."
        if any(mark in n and not re.fullmatch(grouped.format(mark), n) for n in numbers)
    }


def rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the number of its line, and its cells trimmed."""
    lines = io.StringIO(text.removeprefix("\ufeff"), newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells
