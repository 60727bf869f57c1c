"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, cache on disk, and release the GIL while running."""
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
