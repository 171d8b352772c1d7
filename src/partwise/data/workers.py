"""Spreading independent jobs over this machine's cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol, TypeVar

from threadpoolctl import threadpool_limits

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


@contextmanager
def threads() -> Iterator[Mapper]:
    """A mapper with a thread per core, reading only a few items ahead so that memory stays flat.

    BLAS is held to one thread meanwhile: the jobs already fill the cores, and its results would
    otherwise depend on their number.
    """
    import scipy.linalg  # noqa: F401  (the kernels' BLAS must be loaded before it can be limited)

    cores = core_count()
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores) as pool:

        def run(function: Callable[[Item], Result], items: Iterable[Item], /) -> Iterator[Result]:
            pending: deque[Future[Result]] = deque()
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * cores:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

        yield run if cores > 1 else map
