"""Opening a stored model on an engine."""

from pathlib import Path

from oddspike.detector import HEADER_FILE, Detector
from oddspike.errors import OddspikeError
from oddspike.model import SpikingModel
from oddspike.models.registry import find_model
from oddspike.pipeline.backends import backend


def load(path: Path | str, engine: str | None = None) -> Detector:
    """Open a model folder, or the model of a run folder, by default on its fastest engine."""
    return Detector.open(model_folder(path), find_model, backend(engine or "fast"))


def engine_name(detector: Detector) -> str:
    """What really runs a model: one without a spiking network has no use for the fast engine."""
    if isinstance(detector.model, SpikingModel):
        return detector.backend.name
    if detector.model.graph() is None:
        return "numpy"
    return "torch" if detector.backend.compile is None else detector.backend.name


def model_folder(path: Path | str) -> Path:
    """The folder that a user means, who may name a file in it or the run around it."""
    path = Path(path)
    if not path.exists():
        raise OddspikeError(f"{path} does not exist. Give the folder that `oddspike train` made.")
    if path.is_file() and path.name != HEADER_FILE:
        raise OddspikeError(f"{path} is a file, but a model is the folder that `train` made.")
    if path.is_file():
        return path.parent
    return path / "model" if (path / "model" / HEADER_FILE).exists() else path
