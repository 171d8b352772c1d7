"""Keeping only a range of each video's or stack's frames, under their own numbers."""

import math
import operator
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from partwise.support.errors import InputError, first_of
from partwise.tasks.prediction.inputs import GatheredInputs

Frames: TypeAlias = tuple[int | None, int | None] | range | slice


class FrameRange(NamedTuple):
    """Frames ``start`` to ``stop - 1``, counted from 0; to the end if ``stop`` is None."""

    start: int = 0
    stop: int | None = None

    @staticmethod
    def of(given: Frames | None) -> "FrameRange":
        try:
            if isinstance(given, range | slice) and given.step in (None, 1):
                given = given.start, given.stop
            start, stop = (None, None) if given is None else given  # type: ignore[misc]
            first = operator.index(start or 0)
            if first >= 0 and (stop is None or operator.index(stop) > first):
                return FrameRange(first, stop and int(stop))
            shown = f"{first}:{'' if stop is None else stop}"
        except (TypeError, ValueError):
            shown = repr(given)
        raise InputError(
            f"Cannot take the frames {shown}. Give the first, counted from 0, and the one after "
            "the last."
        )

    def select(self, gathered: GatheredInputs) -> GatheredInputs:
        """The inputs without their other frames. Still images are all kept."""
        if self == FrameRange():
            return gathered
        if all(clip.source(0).frame is None for clip in gathered.clips):
            raise InputError("--frames needs a video or a stack, and these are still images.")
        clips, problems = [], []
        for clip in gathered.clips:
            if clip.video:
                clips.append(replace(clip, start=self.start, stop=self.stop))
            elif kept := tuple(one for one in clip.sources if self._holds(one.frame)):
                clips.append(replace(clip, sources=kept))
            else:
                problems.append(f"{clip.sources[0].name} has none of these frames. Check --frames.")
        if not clips:
            raise first_of(problems)
        return replace(gathered, clips=clips, problems=[*gathered.problems, *problems])

    def _holds(self, frame: int | None) -> bool:
        return frame is None or self.start <= frame < (self.stop or math.inf)
