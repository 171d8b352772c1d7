"""Running the same jobs on a Dask scheduler's workers.

Everything that a job needs is held by the scheduler as a task, never scattered, so that the loss
of any worker only means doing its work again elsewhere.
"""

from __future__ import annotations

import hashlib
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import Any

from threadpoolctl import threadpool_limits

from partwise.data.errors import InputError, missing_extra
from partwise.data.workers import Item, Result
from partwise.model.locator import Locator
from partwise.tasks.clips import Clip
from partwise.tasks.observing import Observation, Question, observe

_CONNECT_SECONDS = 10
#: Arrays from this size are sent once and then named by their content.
_SHARED_BYTES = 16_384
#: Calls for which an unused shared array is kept, since training alternates between a few jobs.
_KEPT_CALLS = 4
#: Pictures in one job, which bound the memory of its results and the work lost with a worker.
_MOST_STILLS = 32
_FEWEST_FRAMES, _MOST_FRAMES = 16, 1000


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
        size = max(min(len(items) // slots, _MOST_STILLS), 1) if isinstance(items, Sized) else 1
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
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("cluster", "--scheduler") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}. Check the address that it printed."
        ) from error
    with client:
        yield ClusterMapper(client)


@dataclass(frozen=True)
class _Span:
    """Pictures ``start`` to ``stop - 1`` of the clip at ``place``."""

    place: int
    clip: Clip
    start: int = 0
    stop: int | None = None


def observe_on_cluster(
    locator: Locator, question: Question, clips: Sequence[tuple[Clip, int]], mapper: ClusterMapper
) -> Iterator[tuple[int, Observation]]:
    """As `observe_clips`, with the workers reading the pictures from the shared file system."""
    failed = None
    spans = _spans(clips, mapper.slots)
    for place, some in mapper(partial(_observe_span, locator, question), spans):
        for seen in some if place != failed else ():
            yield place, seen
            # A local run ends a video at its first failure; here each later span meets it too.
            if clips[place][0].video and seen.problem and seen.time is None:
                failed = place


def _spans(clips: Sequence[tuple[Clip, int]], slots: int) -> Iterator[_Span]:
    for place, (clip, first) in enumerate(clips):
        sources = [replace(s, path=s.path and s.path.absolute()) for s in clip.sources]
        length = clip.estimated_length()
        share = (length - first) // (4 * slots)
        if not clip.video:
            step = min(max(share, 1), _MOST_STILLS)
            for start in range(first, length, step):
                yield _Span(place, Clip(tuple(sources[start : start + step])))
            continue
        starts = range(first, max(length, first + 1), min(max(share, _FEWEST_FRAMES), _MOST_FRAMES))
        # The last runs to the real end, since the metadata may be wrong.
        for start, stop in zip(starts, [*starts[1:], None], strict=True):
            yield _Span(place, Clip(tuple(sources), video=True), start, stop)


def _observe_span(
    locator: Locator, question: Question, span: _Span
) -> tuple[int, list[Observation]]:
    shots = span.clip.shots(locator.colour, span.start, span.stop)
    return span.place, [observe(locator, question, shot) for shot in shots]


def _run(function: bytes, held: list[bytearray], batch: bytes, more: list[bytearray]) -> list[Any]:
    _one_blas_thread()
    return list(map(pickle.loads(function, buffers=held), pickle.loads(batch, buffers=more)))


@cache
def _one_blas_thread() -> None:
    """As in a local run, so that sums are added in the same order."""
    import scipy.linalg  # noqa: F401

    threadpool_limits(1, "blas")


def _result(future: Any) -> list[Any]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker as error:
        raise InputError(
            "One job ended several workers in turn. Give them more memory, and run again."
        ) from error
    except CancelledError as error:
        raise InputError("The Dask scheduler went away. Start it, and run again.") from error
