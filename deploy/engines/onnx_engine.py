"""Running networks in onnxruntime."""

import os

import numpy as np
import onnx
import onnxruntime

from oddspike.deploy.engines.stepwise import StepwiseEngine
from oddspike.deploy.export.onnx_graph import NEXT, to_onnx
from oddspike.network import INPUT, Network


def open_session(
    model: onnx.ModelProto, threads: int | None = None
) -> onnxruntime.InferenceSession:
    """A session on the CPU. By default it follows OMP_NUM_THREADS, as torch does."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or int(
        os.getenv("OMP_NUM_THREADS", "").split(",")[0] or 0
    )
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


class OnnxEngine(StepwiseEngine):
    """Runs the graph that ``to_onnx`` exports."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self._session = open_session(to_onnx(network))
        self._state = {
            slot.name: np.zeros(slot.shape, np.float32 if "float" in slot.type else np.int32)
            for slot in self._session.get_inputs()
            if slot.name != INPUT
        }
        self._wanted = [layer.name for layer in network.layers] + [NEXT + s for s in self._state]

    def _step(self, image: np.ndarray) -> list[np.ndarray]:
        results = self._session.run(self._wanted, {INPUT: image, **self._state})
        n_layers = len(self._network.layers)
        self._state = dict(zip(self._state, results[n_layers:], strict=True))
        return [_indices(fired[0]) for fired in results[:n_layers]]


def _indices(fired: np.ndarray) -> np.ndarray:
    """Reordering the few spikes is far cheaper than transposing the frame."""
    channel, site = np.divmod(np.flatnonzero(fired).astype(np.int32), np.int32(fired[0].size))
    return np.sort(site * len(fired) + channel)
