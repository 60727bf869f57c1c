"""Whether a row of labels.csv marks an anomaly, and of which kind."""

import re

from oddspike.errors import OddspikeError

DEFAULT_KIND = "anomaly"
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_YES = re.compile(r"1([.,]0*)?|y|yes|t|true|x|positive|wahr|ja|vrai|oui")
_NO = re.compile(r"0([.,]0*)?|n|no|f|false|negative|falsch|nein|faux|non")
_NORMAL = re.compile(
    r"normal|none|nothing|ok|okay|good|nominal|benign|background"
    r"|(no|not|non)[ _-]?(an )?(anomaly|anomalous|event)"
)


class Kinds:
    """Reads the columns that say what a row is.

    A column of yes and no decides. Without one, a kind such as "none" or 0 means normal.

    Args:
        header: The columns' names.
        columns: The columns that have each role.
        table: All rows, as long as the header.
        kinds_are_classes: Whether only the kind "normal" means normal.
    """

    def __init__(
        self,
        header: list[str],
        columns: dict[str, list[int]],
        table: list[list[str]],
        kinds_are_classes: bool,
    ) -> None:
        self._header, self._kinds_are_classes = header, kinds_are_classes
        self._flag = None if kinds_are_classes else _flag_column(header, columns, table)
        self._flag_means_normal = self._flag in columns.get("normal", [])
        self._kinds = [column for column in columns.get("kind", []) if column != self._flag]
        self._marks = [*self._kinds, *columns.get("target", [])]
        self._spellings: dict[str, str] = {}

    def of_row(self, cells: list[str], has_times: bool, where: str) -> str | None:
        """The kind of a row's anomaly, or None if the row is normal. Errors name ``where``."""
        kind = " ".join(_CONTROLS.sub(" ", cells[self._kinds[0]]).split()) if self._kinds else ""
        marks = [cells[column].lower() for column in self._marks]
        if self._flag is not None and (cells[self._flag] or has_times):
            anomalous = self._is_flagged(
                cells[self._flag].lower(), self._header[self._flag], marks, where
            )
        elif self._kinds_are_classes:
            anomalous = kind.lower() != "normal" and bool(has_times or kind)
        elif "-1" in marks:
            raise OddspikeError(
                f"{where}: -1 may mean normal or anomalous. Write 'normal', or the anomaly's kind."
            )
        else:
            anomalous = not any(map(_means_normal, marks)) and bool(has_times or kind)
        if not anomalous:
            return None
        return self._spellings.setdefault(kind.casefold(), kind) or DEFAULT_KIND

    def _is_flagged(self, value: str, name: str, marks: list[str], where: str) -> bool:
        if not value and any(map(_means_normal, marks)):
            return False
        if not _is_yes_or_no(value):
            raise OddspikeError(
                f"{where}: {name} is {repr(value) if value else 'empty'}. Write yes or no."
            )
        anomalous = bool(_YES.fullmatch(value)) != self._flag_means_normal
        if anomalous and "normal" in marks:
            raise OddspikeError(f"{where}: {name} is {value}, but its kind is normal. Correct one.")
        return anomalous


def _is_yes_or_no(value: str) -> bool:
    return bool(_YES.fullmatch(value) or _NO.fullmatch(value))


def _means_normal(mark: str) -> bool:
    """A single letter may name a kind."""
    return bool(_NORMAL.fullmatch(mark) or (_NO.fullmatch(mark) and mark not in ("n", "f")))


def _flag_column(
    header: list[str], columns: dict[str, list[int]], table: list[list[str]]
) -> int | None:
    """The column that says yes or no: by its name, such as is_anomaly, or else by its values."""
    kinds = columns.get("kind", [])
    named = [*columns.get("anomalous", []), *columns.get("normal", [])]
    others = sorted(kinds, key=lambda column: "label" not in header[column].lower())
    for column in (*named, *columns.get("target", []), *others):
        values = {row[column].lower() for row in table} - {""}
        if column not in named and values == {"x"}:
            continue  # a kind, and not a tick
        if values and (
            all(map(_is_yes_or_no, values)) or (column in named and column not in kinds)
        ):
            return column
    return None
