"""The times in labels.csv: their spellings and their units."""

import re
from decimal import Decimal

from oddspike.data.formats import TIME_UNITS
from oddspike.data.formats.containers.tables import split_unit
from oddspike.errors import OddspikeError

NUMBER = re.compile(r"[+-]?(\d{1,18}\.?\d*|\.\d+)(e[+-]?\d\d?)?", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:\.\d*)?)")
_LONG_UNITS_US = {r"min|mins|minutes?": 6e7, r"h|hrs?|hours?": 3.6e9}
_CLOCK_UNITS = re.compile(r"[(\[]\s*(h+:)?(m+|min):(s+|sec)(\.\w+)?\s*[)\]]", re.IGNORECASE)


def split_time_unit(name: str) -> tuple[str, float | None]:
    """A column's name without its unit, and the unit in µs: 'Start (min)' gives 'start' and 6e7."""
    plain, unit = split_unit(_CLOCK_UNITS.sub(" s", name))
    rest, _, last = plain.rpartition(" ")
    for pattern, unit_us in _LONG_UNITS_US.items():
        if rest and not unit and re.fullmatch(pattern, last):
            return rest, unit_us
    return plain, TIME_UNITS[unit] if unit else None


def time_us(cell: str, unit_us: float, thousands: str, role: str, where: str) -> int:
    """Parse 1.5, 1,5, 1.5 s, 1,234.5 or 0:01.5. Of two kinds of mark, the last is the decimal.

    Args:
        cell: The text.
        unit_us: The column's unit, which a unit in the cell overrides.
        thousands: The mark that separates thousands in this file, if that is known.
        role: The column, for messages.
        where: The file and row, for messages.
    """
    text = re.sub(r"[\s']", "", cell).replace("−", "-")
    if "," in text and "." in text:
        text = text.replace("," if text.rfind(",") < text.rfind(".") else ".", "")
    elif grouped := re.fullmatch(r"[1-9]\d{0,2}([,.])\d{3}(\1\d{3})*", text):
        if grouped[2] or grouped[1] == thousands:
            text = text.replace(grouped[1], "")
        elif grouped[1] == "," and unit_us < 1e6 and not thousands:
            raise OddspikeError(
                f"{where}: the comma in {cell!r} is ambiguous. Write no separators."
            )
    text = text.replace(",", ".")
    suffix = re.fullmatch(r"(.*\d)([^\W\d]+)", text)
    if suffix and (own_unit_us := split_time_unit(f"t {suffix[2]}")[1]):
        text, unit_us = suffix[1], own_unit_us
    if clock := _CLOCK.fullmatch(text):
        seconds = int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + Decimal(clock[3])
        in_hours = unit_us > 6e7 and not clock[1]
        return round(seconds * (60 if in_hours else 1) * 10**6)
    if not NUMBER.fullmatch(text):
        raise OddspikeError(
            f"{where}: the {role}, {cell!r}, is not a time. Give seconds from the recording's "
            "start, such as 12.5."
        )
    return round(Decimal(text) * Decimal(str(unit_us)))
