"""One function for each command, which joins the other parts."""

from oddspike.lazy import lazy_exports

_HOMES = {
    "convert": "commands.files",
    "deploy": "commands.deploy",
    "detect": "commands.detect",
    "evaluate": "commands.evaluate",
    "export": "commands.export",
    "info": "commands.files",
    "load": "detectors.loading",
    "recalibrate": "commands.recalibrate",
    "report": "commands.report",
    "run": "commands.run",
    "scenario": "commands.simulate",
    "simulate": "commands.simulate",
    "sweep": "commands.sweep",
    "train": "detectors.training",
    "view": "commands.view",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
