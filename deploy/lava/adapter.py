"""Imports Lava 0.10, which was written for Python 3.10 and numpy 1, on later versions too."""

import dataclasses
import functools
import importlib.util
import multiprocessing
import os
from importlib import import_module
from operator import methodcaller
from typing import Any
from unittest.mock import patch

import numpy as np

from oddspike.errors import OddspikeError

INSTALL_COMMAND = "python -m pip install --no-deps --ignore-requires-python lava-nc==0.10.0"


def lava_can_run() -> bool:
    return hasattr(os, "fork") and all(
        importlib.util.find_spec(name) for name in ("lava", "lava.magma")
    )


def require_lava() -> None:
    if not hasattr(os, "fork"):
        raise OddspikeError("oddspike runs Lava on Linux and macOS only. On Windows, use WSL.")
    if not lava_can_run():
        raise OddspikeError(f"Lava is not installed. Install it with: {INSTALL_COMMAND}")


def import_lava(conv: bool = True) -> None:
    """Call this before importing anything from ``lava``. No arithmetic of Lava's is changed.

    Lava's ``Conv`` takes longer to import than all the rest, and ``conv=False`` leaves it out.
    """
    require_lava()
    _import_runtime()
    _mend_reshaping()
    if conv:
        _mend_convolution()


@functools.cache
def _import_runtime() -> None:
    dataclass = dataclasses.dataclass

    def hashable_encoder(cls: Any = None, **options: Any) -> Any:
        # Python 3.11 refuses a default value that has no hash, and Lava's ByteEncoder is one.
        if getattr(cls, "__name__", "") == "ByteEncoder":
            options["unsafe_hash"] = True
        return dataclass(cls, **options)

    with (
        patch.object(dataclasses, "dataclass", hashable_encoder),
        patch.object(multiprocessing, "set_start_method"),
    ):
        import_module("lava.magma.compiler.var_model")
        actors = import_module("lava.magma.runtime.message_infrastructure.multiprocessing")
    # Lava needs to fork, and would otherwise impose that on the whole program.
    actors.SystemProcess._Popen = staticmethod(multiprocessing.get_context("fork").Process._Popen)


@functools.cache
def _mend_convolution() -> None:
    """Lava holds a kernel's geometry as int8, which numpy 2 no longer widens to hold a size.

    It also casts its float sums to the type of the weights, which is undefined beyond that type's
    range. With wide weights they wrap at the port instead, as those of ``Sparse`` do.
    """
    utils: Any = import_module("lava.proc.conv.utils")
    convolve = utils.conv
    utils.conv = lambda image, weight, *geometry: convolve(
        image,
        weight.astype(np.int64) if weight.dtype == np.int32 else weight,
        *(np.asarray(numbers).tolist() for numbers in geometry),
    )


def _mend_reshaping() -> None:
    """Lava passes ``newshape`` to ``np.reshape``, which numpy 2.4 no longer takes."""
    port = import_module("lava.magma.core.process.ports.ports").ReshapePort
    port.get_transform_func_fwd = lambda self: methodcaller("reshape", self.shape)
    port.get_transform_func_bwd = lambda self: methodcaller("reshape", self.old_shape)
