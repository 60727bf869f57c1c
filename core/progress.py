"""Progress bars on stderr. ``ODDSPIKE_PROGRESS=0`` turns them off."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(
    items: Iterable[Any] | None, label: str, total: float | None = None, unit: str = "it"
) -> tqdm:
    """A bar over ``items``, or one to ``update`` by hand. Short work shows none."""
    interval_s = 0.2 if sys.stderr.isatty() else 5.0
    return tqdm(
        items,
        desc=label,
        total=total,
        unit=unit,
        leave=False,
        delay=0.5,
        mininterval=interval_s,
        disable=os.environ.get("ODDSPIKE_PROGRESS") == "0",
    )
