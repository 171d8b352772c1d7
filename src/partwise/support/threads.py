"""Spreading independent jobs over this machine's cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Protocol, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


class Mapper(Protocol):
    """Like the built-in ``map``: lazy and in order, wherever the calls run."""

    def __call__(
        self, function: Callable[[Item], Result], items: Iterable[Item], /
    ) -> Iterator[Result]: ...


def core_count() -> int:
    """The cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _blas_pools() -> tuple[ThreadpoolController, ThreadpoolController]:
    """The BLAS libraries whose limit holds for the whole process, and those with one per thread."""
    import scipy.linalg  # noqa: F401  (the kernels' BLAS must be loaded to be found)

    blas = ThreadpoolController().select(user_api="blas")
    per_thread = blas.select(internal_api="mkl", threading_layer="openmp")
    others = [
        pool.filepath for pool in blas.lib_controllers if pool not in per_thread.lib_controllers
    ]
    return blas.select(filepath=others), per_thread


class _OneBlasThread:
    """Holds BLAS to one thread while any thread is inside, then gives back the caller's setting.

    The products are too small to share out, its idle threads spin on cores that have other work,
    and its results would depend on their number.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        shared, per_thread = _blas_pools()
        with self._lock:
            if not self._inside:
                self._limit = shared.limit(limits=1)
                # threadpoolctl ignores all other threads until this one leaves a `with` block.
                with shared.limit():
                    pass
            self._inside += 1
        own = per_thread.limit(limits=1)
        try:
            yield
        finally:
            own.restore_original_limits()
            with self._lock:
                self._inside -= 1
                if not self._inside:
                    with self._limit:
                        pass


one_blas_thread = _OneBlasThread()


@contextmanager
def threads() -> Iterator[Mapper]:
    """A mapper with a thread per core, reading only a few items ahead so that memory stays flat."""
    cores = core_count()
    limit_worker = partial(_blas_pools()[1].limit, limits=1)
    with one_blas_thread(), ThreadPoolExecutor(cores, initializer=limit_worker) as pool:

        def run(function: Callable[[Item], Result], items: Iterable[Item], /) -> Iterator[Result]:
            pending: deque[Future[Result]] = deque()
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * cores:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

        yield run if cores > 1 else map
