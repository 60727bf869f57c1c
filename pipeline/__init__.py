"""The product's verbs. Each command calls the function of its name."""

from oddspike.lazy import lazy_exports

# Each verb's module in ``verbs``, which is imported on first use.
_HOMES = {
    "convert": "files",
    "deploy": "deploy",
    "detect": "detect",
    "evaluate": "evaluate",
    "export": "export",
    "info": "files",
    "load": "load",
    "recalibrate": "recalibrate",
    "report": "report",
    "run": "run",
    "scenario": "simulate",
    "simulate": "simulate",
    "sweep": "sweep",
    "train": "train",
    "view": "view",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, {verb: f"verbs.{home}" for verb, home in _HOMES.items()})
