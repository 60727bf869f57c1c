"""The one way in which kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])


class _Cache(FunctionCache):
    """numba's cache on disk, made quicker to start and never the cause of a failure."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first load its whole compiler, and scipy.linalg, which is a third of the
        # start of a command. Stored machine code needs only the runtime.
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def kernel(function: F) -> F:
    """Compile on first use, cache on disk, and release the GIL while running.

    The cache is beside the source, or, if that is read-only, in the user's cache folder. Where
    neither can be written, each process compiles anew.
    """
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder for the cache
        compiled._cache = _Cache(function)
    return compiled
