"""The one way in which kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload

F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS: Any = {"nogil": True, "error_model": "numpy"}


def kernel(function: F) -> F:
    """Compile on first use, cache on disk, and release the GIL while running.

    The result can be called from Python and from other kernels. The cache is beside the source,
    or, if that is read-only, in the user's cache folder. Where neither can be written, or the
    disk is full, each process compiles anew.
    """
    cached = uncached = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder for the cache
        cached = numba.njit(cache=True, **_OPTIONS)(function)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return cached(*args, **kwargs)
        except OSError:  # from the cache, before the kernel ran: a kernel touches no file
            return uncached(*args, **kwargs)

    # A calling kernel compiles this one into itself, so only the caller touches the cache.
    overload(call, jit_options=_OPTIONS, strict=False)(lambda *args, **kwargs: function)
    return cast(F, call)
