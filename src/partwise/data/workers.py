"""Spreading independent jobs over this machine's cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from partwise.data.lazy import cached_property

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


class _OneBlasThread:
    """Holds BLAS to one thread while any thread is inside, then gives back the caller's setting.

    The products are too small to share out, its idle threads spin on cores that have other work,
    and its results would depend on their number.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0

    @cached_property
    def _controller(self) -> ThreadpoolController:
        import scipy.linalg  # noqa: F401  (the kernels' BLAS must be loaded to be found)

        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit = self._controller.limit(limits=1)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


@contextmanager
def threads() -> Iterator[Mapper]:
    """A mapper with a thread per core, reading only a few items ahead so that memory stays flat."""
    cores = core_count()
    with one_blas_thread, ThreadPoolExecutor(cores) as pool:

        def run(function: Callable[[Item], Result], items: Iterable[Item], /) -> Iterator[Result]:
            pending: deque[Future[Result]] = deque()
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * cores:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

        yield run if cores > 1 else map
