"""A plain torch module in ONNX."""

import io
import warnings
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import onnx
import torch

from oddspike.deploy.engines.onnx_engine import open_session
from oddspike.deploy.export.onnx_graph import OPSET
from oddspike.engine import ArrayFunction

_COMPILED: WeakKeyDictionary[Any, ArrayFunction] = WeakKeyDictionary()


def module_to_onnx(module: torch.nn.Module, examples: Sequence[np.ndarray]) -> onnx.ModelProto:
    """A graph for inputs of the examples' shapes."""
    file: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter is deprecated, but takes a fraction of the time of its successor.
        warnings.simplefilter("ignore")
        inputs = tuple(torch.tensor(example) for example in examples)
        names = [f"input{i}" for i in range(len(inputs))]
        torch.onnx.export(
            module, inputs, file, input_names=names, opset_version=OPSET, dynamo=False
        )
    return onnx.load_from_string(file.getvalue())


def compile_module(module: torch.nn.Module, examples: Sequence[np.ndarray]) -> ArrayFunction:
    """A function that stands in for a trained module, in onnxruntime."""
    if module not in _COMPILED:
        session = open_session(module_to_onnx(module, examples))
        used = {slot.name: int(slot.name.removeprefix("input")) for slot in session.get_inputs()}
        _COMPILED[module] = lambda *arrays: session.run(
            None, {k: arrays[i] for k, i in used.items()}
        )
    return _COMPILED[module]
