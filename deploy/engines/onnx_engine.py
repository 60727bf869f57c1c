"""Running networks in onnxruntime."""

import os

import numpy as np
import onnx
import onnxruntime

from oddspike.deploy.engines.stepwise import StepwiseEngine
from oddspike.deploy.export.onnx_graph import NEXT, to_onnx
from oddspike.deploy.trains import Step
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

    def _step(self, image: np.ndarray) -> list[Step]:
        results = self._session.run(self._wanted, {INPUT: image, **self._state})
        n_layers = len(self._network.layers)
        self._state = dict(zip(self._state, results[n_layers:], strict=True))
        return [_spikes(fired[0]) for fired in results[:n_layers]]


def _spikes(fired: np.ndarray) -> Step:
    """Reordering the few spikes is far cheaper than transposing the frame."""
    found = np.flatnonzero(fired.astype(bool, copy=False)).astype(np.int32)
    channel, site = np.divmod(found, np.int32(fired[0].size))
    index = site * len(fired) + channel
    if fired.dtype == bool:
        return np.sort(index), np.ones_like(index)
    order = np.argsort(index)
    return index[order], fired.flat[found[order]]
