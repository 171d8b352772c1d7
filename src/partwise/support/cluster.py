"""Running the same jobs on a Dask scheduler's workers.

Everything that a job needs is held by the scheduler as a task, never scattered, so that the loss
of any worker only means doing its work again elsewhere.
"""

from __future__ import annotations

import hashlib
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import islice
from typing import Any

from partwise.support.errors import InputError, import_extra
from partwise.support.threads import Item, Result, one_blas_thread

_CONNECT_SECONDS = 10
#: Arrays from this size are sent once and then named by their content.
_SHARED_BYTES = 16_384
#: Calls for which an unused shared array is kept, since training alternates between a few jobs.
_KEPT_CALLS = 4
#: Items in one task, where there are enough to keep every worker busy.
_LARGEST_BATCH = 32


class ClusterMapper:
    """A `Mapper` on a Dask client. Results come in order, each exactly once."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._shared: dict[str, tuple[Any, int]] = {}
        self._calls = 0

    @property
    def slots(self) -> int:
        """How many jobs the workers can run at once. More may join at any time."""
        return max(sum(self._client.nthreads().values()), 1)

    def __call__(
        self, function: Callable[[Item], Result], items: Iterable[Item], /
    ) -> Iterator[Result]:
        self._calls += 1
        self._shared = {k: v for k, v in self._shared.items() if v[1] > self._calls - _KEPT_CALLS}
        slots = self.slots
        size = max(min(len(items) // slots, _LARGEST_BATCH), 1) if isinstance(items, Sized) else 1
        packed, stream = self._pack(function), iter(items)
        pending: deque[Any] = deque()
        while batch := list(islice(stream, size)):
            pending.append(self._client.submit(_run, *packed, *self._pack(batch), pure=False))
            while len(pending) > 3 * slots:
                yield from _result(pending.popleft())
                slots = self.slots
        while pending:
            yield from _result(pending.popleft())

    def _pack(self, value: object) -> tuple[bytes, list[Any]]:
        """A small pickle, and a future for each large array that was taken out of it."""
        import cloudpickle

        futures = []

        def in_band(buffer: pickle.PickleBuffer) -> bool:
            content = buffer.raw()
            if content.nbytes < _SHARED_BYTES:
                return True
            key = f"partwise-{hashlib.sha256(content).hexdigest()}"
            if key in self._shared:
                future = self._shared[key][0]
            else:
                future = self._client.submit(bytearray, bytes(content), key=key)
            self._shared[key] = future, self._calls
            futures.append(future)
            return False

        return cloudpickle.dumps(value, protocol=5, buffer_callback=in_band), futures


@contextmanager
def cluster(address: str) -> Iterator[ClusterMapper]:
    """Connect to a running scheduler."""
    distributed = import_extra("distributed", "cluster", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}. Check the address that it printed."
        ) from error
    with client:
        yield ClusterMapper(client)


def _run(function: bytes, held: list[bytearray], batch: bytes, more: list[bytearray]) -> list[Any]:
    with one_blas_thread():
        return list(map(pickle.loads(function, buffers=held), pickle.loads(batch, buffers=more)))


def _result(future: Any) -> list[Any]:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker as error:
        raise InputError(
            "One job ended several workers in turn. Give them more memory, and run again."
        ) from error
    except CancelledError as error:
        raise InputError("The Dask scheduler went away. Start it, and run again.") from error
