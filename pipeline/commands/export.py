"""Writing a detector's network for other tools."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from oddspike import __version__, deploy
from oddspike.detector import Detector
from oddspike.errors import OddspikeError, unknown_choice
from oddspike.files import atomic, refuse_existing
from oddspike.model import SpikingModel
from oddspike.pipeline.detectors.loading import load


def export(
    model: Detector | Path | str, out: Path | str, *, format: str | None = None, force: bool = False
) -> dict[str, Any]:
    """Write a detector's network alone. Encoding and scoring stay with the model folder.

    Args:
        model: A detector, or its folder.
        out: The file to write.
        format: ``onnx`` or ``nir``. By default, the extension of ``out``.
        force: Replace ``out`` if it is named as that format, or is an earlier export.
    """
    out = Path(out)
    by_name = out.suffix.lower().lstrip(".")
    format = (format or by_name).lower()
    if format not in _ENCODERS:
        raise unknown_choice(f"format for {out}:", format, _ENCODERS)
    if by_name in _ENCODERS and by_name != format:
        raise OddspikeError(f"{out} is named as {by_name}, but the format is {format}. Change one.")
    refuse_existing(out, force)
    if out.is_file() and by_name != format and not _is_export(out):
        raise OddspikeError(
            f"{out} is not an exported network, so --force keeps it. Choose another name."
        )
    detector = model if isinstance(model, Detector) else load(model)
    # HDF5 does not survive a failed write, so the whole file is first made in memory.
    content = _ENCODERS[format](detector)
    with atomic(out, force) as draft:
        draft.write_bytes(content)
    return {"model": detector.name, "format": format, "out": str(out), "bytes": len(content)}


def _is_export(path: Path) -> bool:
    import h5py
    import onnx
    from google.protobuf.message import DecodeError

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return "node/metadata/oddspike" in file
    try:
        graph = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError:
        return False
    return bool(graph.producer_name == "oddspike")


def _onnx(detector: Detector) -> bytes:
    model = detector.model
    if isinstance(model, SpikingModel):
        graph = deploy.to_onnx(model.network)
        graph.metadata_props.add(key="step_us", value=str(model.step_us))
    elif plain := model.graph():
        graph = deploy.module_to_onnx(*plain)
        graph.producer_name, graph.producer_version = "oddspike", __version__
    else:
        raise OddspikeError(
            f"the model {detector.name!r} has no neural network to export. Its folder is all that "
            "`oddspike detect` needs."
        )
    return bytes(graph.SerializeToString())


def _nir(detector: Detector) -> bytes:
    import nir

    if not isinstance(detector.model, SpikingModel):
        raise OddspikeError(
            f"NIR describes spiking networks, and the model {detector.name!r} has none. Export it "
            "as ONNX."
        )
    file = io.BytesIO()
    nir.write(file, deploy.to_nir(detector.model.network, detector.model.step_us))
    return file.getvalue()


_ENCODERS: dict[str, Callable[[Detector], bytes]] = {"onnx": _onnx, "nir": _nir}
