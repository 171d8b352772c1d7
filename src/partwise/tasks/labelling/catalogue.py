"""The images of one labelling session, numbered from 0 without listing a video's frames."""

import threading
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource
from partwise.media.folders import video_file
from partwise.media.images import read_image
from partwise.media.random_access import SeekableVideo
from partwise.support.errors import InputError
from partwise.tasks.prediction.inputs import Clip, clips_of, image_key


class Catalogue:
    """Each image once. A frame that is named beside its whole video counts as part of that."""

    def __init__(self, sources: Iterable[ImageSource]) -> None:
        unique = {image_key(source): source for source in sources}
        self.clips = clips_of(
            source
            for source in unique.values()
            if source.frame is None or image_key(replace(source, frame=None)) not in unique
        )
        self._videos: dict[Path, SeekableVideo] = {}
        self._latest: Path | None = None
        self._opening = threading.Lock()
        self._starts = [0, *accumulate(map(self._length, self.clips))]
        #: The numbers that each still, or each whole video, takes up.
        self._spans: dict[object, range] = {}
        for clip, start, stop in zip(self.clips, self._starts, self._starts[1:], strict=False):
            for number, source in enumerate(clip.sources, start):
                self._spans[image_key(source)] = range(number, stop if clip.video else number + 1)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, number: int) -> ImageSource:
        if not 0 <= number < len(self):
            raise IndexError(number)
        place = bisect_right(self._starts, number) - 1
        return self.clips[place].source(number - self._starts[place])

    def pixels(self, number: int) -> np.ndarray:
        """An image's pixels. The latest video stays open, so that its next frame comes quickly."""
        source = self[number]
        if (path := video_file(source)) is None:
            return read_image(source)
        return self.video(path).frame(source.frame or 0).pixels

    def video(self, path: Path) -> SeekableVideo:
        with self._opening:
            if path != self._latest:
                self.close()
                self._latest = path
            if path not in self._videos:
                self._videos[path] = SeekableVideo(path)
            return self._videos[path]

    def close(self) -> None:
        """Let go of the video that is open."""
        if self._latest in self._videos:
            self._videos[self._latest].close()

    def number(self, source: ImageSource) -> int | None:
        """Where ``source`` stands; None if it is not among these images."""
        if span := self._spans.get(image_key(source)):
            return span[0]
        span = self._spans.get(image_key(replace(source, frame=None)), range(0))
        return span[source.frame] if source.frame is not None and source.frame < len(span) else None

    def recording(self, number: int) -> range | None:
        """The numbers of the whole video or stack that image ``number`` is a frame of, if any."""
        place = bisect_right(self._starts, number) - 1
        clip, span = self.clips[place], range(*self._starts[place : place + 2])
        whole = clip.video or all(one.frame == index for index, one in enumerate(clip.sources))
        return span if whole else None

    def _length(self, clip: Clip) -> int:
        """An unreadable video has a length of 1, so that it is reported in its turn."""
        if clip.video:
            with suppress(InputError):
                return self.video(clip.sources[0].path or Path()).length
        return len(clip.sources)
