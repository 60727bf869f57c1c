"""Writing a detector's network for other tools."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from oddspike import deploy
from oddspike.detector import Detector
from oddspike.errors import OddspikeError, unknown_choice
from oddspike.files import atomic
from oddspike.model import SpikingModel
from oddspike.pipeline.detectors.loading import load


def export(
    model: Detector | Path | str, out: Path | str, *, format: str | None = None, force: bool = False
) -> dict[str, Any]:
    """Write the network as ONNX or NIR, by default as ``out``'s extension says.

    The file holds the network alone. Encoding and scoring stay with the model folder.
    """
    out = Path(out)
    by_name = out.suffix.lower().lstrip(".")
    format = (format or by_name).lower()
    if format not in _WRITERS:
        raise unknown_choice(f"format for {out}:", format, _WRITERS)
    if by_name in _WRITERS and by_name != format:
        raise OddspikeError(f"{out} is named as {by_name}, but the format is {format}. Change one.")
    detector = model if isinstance(model, Detector) else load(model)
    with atomic(out, force) as draft:
        _WRITERS[format](detector, draft)
    return {"model": detector.name, "format": format, "out": str(out), "bytes": out.stat().st_size}


def _write_onnx(detector: Detector, path: Path) -> None:
    model = detector.model
    if isinstance(model, SpikingModel):
        graph = deploy.to_onnx(model.network)
        graph.metadata_props.add(key="step_us", value=str(model.step_us))
    elif plain := model.graph():
        graph = deploy.module_to_onnx(*plain)
    else:
        raise OddspikeError(
            f"the model {detector.name!r} has no neural network to export. Its folder is all that "
            "`oddspike detect` needs."
        )
    path.write_bytes(graph.SerializeToString())


def _write_nir(detector: Detector, path: Path) -> None:
    import nir

    if not isinstance(detector.model, SpikingModel):
        raise OddspikeError(
            f"NIR describes spiking networks, and the model {detector.name!r} has none. Export it "
            "as ONNX."
        )
    nir.write(path, deploy.to_nir(detector.model.network, detector.model.step_us))


_WRITERS: dict[str, Callable[[Detector, Path], None]] = {"onnx": _write_onnx, "nir": _write_nir}
