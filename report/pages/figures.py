"""Stored figures, as the cells of tables."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from oddspike.report.pages.tables import Column, Ranged, fixed, percent, rough, si

AUROC = Column("AUROC", fixed)
OPS = Column("Operations per 50 ms", si)
RANKING_COLUMNS = [AUROC, Column("AP", fixed), Column("EER", fixed), Column("Best F1", fixed)]
RANKING_KEYS = ("auroc", "ap", "eer", "f1")
CAUGHT, DELAY = Column("Anomalies caught", percent), Column("Median delay", unit="s")
FALSE_ALARMS = Column("False alarms a minute", rough)
IN_ALARM = Column("Normal time in alarm", percent)
LOCALISATION = Column("Localisation AUROC", fixed)
INTERVAL_NOTE = "Intervals are 95%, by bootstrap over clips."


def picked(record: Mapping[str, Any], keys: Iterable[str]) -> list[Any]:
    """The values under these keys, for a row of a table. A missing one is None."""
    return [record.get(key) for key in keys]


def with_interval(metrics: Mapping[str, Any] | None, key: str) -> Ranged | float | None:
    """A metric of an evaluation or of one of its kinds, with its interval if it has one."""
    if metrics is None:
        return None
    return Ranged(metrics[key], *metrics["ci95"][key]) if metrics["ci95"] else metrics[key]


def scaled(figure: Any, factor: float) -> Any:
    """A stored number or ``Range``, times ``factor``. None stays None."""
    if isinstance(figure, dict):
        return Ranged(*(figure[key] * factor for key in Ranged._fields))
    return None if figure is None else figure * factor


def chip_name(text: str) -> str:
    """As in "Loihi 2". A user's own target keeps its name."""
    return re.sub(r"\bloihi(\d)\b", r"Loihi \1", text)


def counted(n: int, noun: str) -> str:
    """As in "1 clip" and "2,000 clips"."""
    return f"{n:,} {noun}" + ("" if n == 1 else "s")
