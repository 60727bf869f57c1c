"""Keeping torch and BLAS to one thread."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def one_thread() -> Iterator[None]:
    """For sums that must not depend on the threads, and for steps too small to share.

    The two libraries' idle threads spin. Where small calls of each alternate, they take the cores
    from each other, and the work runs many times slower than on one thread.
    """
    import torch

    usual = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(usual)
