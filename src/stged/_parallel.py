"""Compiled kernels, and the threads that run them.

A kernel is serial and releases the GIL. Work is cut into pieces whose bounds depend on the data alone and whose
results are combined in order, so no result depends on the number of threads, and Dask can run the same kernels.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from numbers import Integral
from typing import Any, TypeVar

import numba
from threadpoolctl import threadpool_limits

from ._logging import progress

T = TypeVar("T")
R = TypeVar("R")


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile for SIMD, with a cache on disk. NaN and infinity must not reach a kernel."""
    return numba.njit(function, cache=True, nogil=True, fastmath=True, error_model="numpy", no_cfunc_wrapper=True)


def thread_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``: ``None`` and -1 are all cores that this process may use, -2 all but one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is None:
        return cores
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a positive integer, or None or -1 for all cores, not {n_jobs!r}.")
    return min(n_jobs, cores) if n_jobs > 0 else max(cores + 1 + n_jobs, 1)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread, also as a decorator. NumPy's and SciPy's pools otherwise spin against each other."""
    import scipy.linalg  # noqa: F401  (only a library that is loaded can be limited)

    with threadpool_limits(1, "blas"):
        yield


def pieces(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into slices of at most ``size``."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def thread_imap(
    function: Callable[[T], R], items: Iterable[T], n_jobs: int | None, description: str | None = None
) -> Iterator[R]:
    """Apply a function on threads and yield its results in order. With a description, long work shows a bar."""
    items = list(items)
    threads = min(thread_count(n_jobs), len(items))
    pool = ThreadPoolExecutor(max(threads, 1))
    try:
        results = pool.map(function, items) if threads > 1 else map(function, items)
        yield from progress(results, description, len(items)) if description else results
    finally:
        pool.shutdown(cancel_futures=True)


def thread_map(
    function: Callable[[T], R], items: Iterable[T], n_jobs: int | None, description: str | None = None
) -> list[R]:
    """Collect the results of :func:`thread_imap`."""
    return list(thread_imap(function, items, n_jobs, description))
