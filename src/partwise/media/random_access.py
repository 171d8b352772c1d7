"""Random access to a video's frames, under the numbers that reading it in order gives them."""

from __future__ import annotations

import os
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from partwise.media.decoding import Decoder
from partwise.media.frames import Frame
from partwise.media.video import Video
from partwise.support.errors import InputError
from partwise.support.lazy import cached_property

if TYPE_CHECKING:
    from av import VideoFrame

#: The index is trusted if it gives this many first frames the timestamps that decoding does.
_CHECKED_FRAMES = 12
#: Frames just passed are kept, up to this many pixels, so that stepping back needs no decoding.
_KEPT_PIXELS = 80_000_000
#: Decoding this many frames costs about as much as a seek.
_SEEK_FRAMES = 16


class _Index(NamedTuple):
    """Each frame's timestamp, and the numbers of the frames that decoding can start at."""

    stamps: np.ndarray
    keys: list[int]


class SeekableVideo(Video):
    """A video whose packets are listed once, so that any frame is then found from its key frame.

    Where timestamps are absent or go back, frames are counted from the start. Threads may share
    one; `close` lets go of the file.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        self._lock = threading.Lock()
        self._kept: deque[Frame] = deque(maxlen=max(_KEPT_PIXELS // np.prod(self.size).item(), 1))
        self._reader: Generator[Frame, None, None] | None = None

    @cached_property
    def length(self) -> int:
        """How many frames it shows. The metadata also counts those that trimming has hidden."""
        with self._open() as (container, stream):
            entries = stream.index_entries
            if container.format.name.startswith("mov") and len(entries) == stream.frames:
                end = self.path.stat().st_size
                return sum(not one.is_discard and one.pos + one.size <= end for one in entries)
        if self._index is not None:
            return len(self._index.stamps)
        return sum(1 for _ in self.frames(colour=False))

    def frame(self, number: int) -> Frame:
        """One frame, in colour."""
        with self._lock:
            if self._kept and self._kept[0].index <= number <= self._kept[-1].index:
                return self._kept[number - self._kept[0].index]
            key = self._key_before(number)
            last = self._kept[-1].index if self._kept else np.inf
            if self._reader is None or not key - _SEEK_FRAMES <= last < number:
                self._stop()
                self._reader = self._from_key(key) if key else self._from_start(number)
            for frame in self._reader:
                self._kept.append(frame)
                if frame.index == number:
                    return frame
            # Seeking went wrong, or the frame does not exist.
            self._stop()
            return next(self.frames_at([number], colour=True))

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _stop(self) -> None:
        if self._reader is not None:
            self._reader.close()
        self._reader = None
        self._kept.clear()

    def _key_before(self, number: int) -> int:
        if number < _SEEK_FRAMES or self._index is None:
            return 0
        return self._index.keys[bisect_right(self._index.keys, number) - 1]

    def _from_start(self, number: int) -> Generator[Frame, None, None]:
        return self.frames(colour=True, start=max(number + 1 - (self._kept.maxlen or 1), 0))

    def _from_key(self, key: int) -> Generator[Frame, None, None]:
        """Frames from ``key`` on, for as long as each has the timestamp that the index expects."""
        assert self._index is not None
        stamps, keys = self._index
        depth_range = self._depth_range if self._deep else None
        # Some containers land after the place asked for, so the key frame before is tried too.
        for start in (key, keys[keys.index(key) - 1]):
            number = key
            for decoded in self._decoded_from(int(stamps[start])):
                if number == key and (decoded.pts or 0) < stamps[key]:
                    continue
                if number == len(stamps) or decoded.pts != stamps[number]:
                    break
                time = (decoded.time or 0) - self._first_time
                yield Frame(self.path, number, time, decoded, True, self._orientation, depth_range)
                number += 1
            if number > key:
                return

    def _decoded_from(self, stamp: int | None) -> Iterator[VideoFrame]:
        import av

        with self._open() as (container, stream), suppress(av.FFmpegError):
            stream.codec_context.thread_type = "AUTO"
            if stamp is not None:
                container.seek(stamp, stream=stream)
            yield from (frame for _, frame in Decoder(container, stream) if frame)

    @cached_property
    def _index(self) -> _Index | None:
        """None if the packets' timestamps do not tell the frames apart."""
        try:
            with self._open() as (container, stream):
                packets = list(Decoder(container, stream).timetable())
        except InputError:
            return None
        first = [frame.pts for frame in islice(self._decoded_from(None), _CHECKED_FRAMES)]
        timed = [(stamp, fresh) for stamp, fresh in packets if stamp is not None]
        if not first or None in first:
            return None
        stamps = np.unique([stamp for stamp, _ in timed])
        starts = [stamp for stamp, fresh in timed if fresh]
        if len(stamps) < len(packets) or starts != sorted(starts):
            return None
        stamps = stamps[stamps >= first[0]]
        if stamps[: len(first)].tolist() != first:
            return None
        return _Index(stamps, sorted({0, *np.searchsorted(stamps, starts).tolist()}))
