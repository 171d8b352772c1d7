"""The images of one labelling session, numbered from 0 without listing a video's frames."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate

from partwise.data.labels import ImageSource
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
        self._starts = [0, *accumulate(map(_length, self.clips))]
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

    def number(self, source: ImageSource) -> int | None:
        """Where ``source`` stands; None if it is not among these images."""
        if span := self._spans.get(image_key(source)):
            return span[0]
        span = self._spans.get(image_key(replace(source, frame=None)), range(0))
        return span[source.frame] if source.frame is not None and source.frame < len(span) else None


def _length(clip: Clip) -> int:
    """A video that does not state its length is counted; an unreadable one has a length of 1."""
    return clip.estimated_length() or sum(1 for _ in clip.lazy_images(colour=False))
