"""The software and machine on which a result was made."""

import platform
import re
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

_PACKAGES = {"numpy", "numba", "scipy", "torch", "snntorch", "lava-nc", "tonic", "onnxruntime"}


def environment() -> dict[str, Any]:
    """As JSON, with no name of a user, host or folder."""
    installed = {(d.name or "").lower().replace("_", "-"): d for d in distributions()}
    return {
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "cpu": _processor(),
        "packages": {name: installed[name].version for name in sorted(_PACKAGES & set(installed))},
    }


def _processor() -> str:
    # On Linux, ``platform`` knows only the architecture.
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()
