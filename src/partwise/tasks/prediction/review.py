"""Which predicted pictures need a person's look, and why."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage
from partwise.data.pose import DOUBTFUL, ORIENTATIONS, Pose
from partwise.support.errors import listing

#: The most that are named, so that memory does not grow with the length of a video.
MOST_DOUBTS = 1000
_NAMED_POINTS = 3
#: Frames in a stretch.
_STRETCH = 25


class Doubt(NamedTuple):
    """A picture that needs a look.

    Attributes
    ----------
    confidence
        The mean over the visible points of its weakest object, or that of a doubtful identity.
    """

    source: ImageSource
    confidence: float
    reason: str

    def __str__(self) -> str:
        return f"{self.source}: {self.reason}"


def doubt_in(image: LabelledImage, names: Sequence[str], expected: int = 0) -> Doubt | None:
    """What is worst in a picture that should hold ``expected`` objects, if anything is in doubt."""
    if (found := len(image.instances)) < expected:
        return Doubt(image.source, 0.0, f"{found} of {expected} objects found")
    doubts = [doubt for one in image.instances for doubt in _doubts(one, names)]
    return Doubt(image.source, *min(doubts)) if doubts else None


def unusual_way(image: LabelledImage, poses: Sequence[Pose]) -> Doubt | None:
    """A note on an object that lies unlike the labelled ones. It may be another side or kind."""
    ways = [pose.orientation for pose in poses if pose.orientation != ORIENTATIONS[0]]
    return Doubt(image.source, DOUBTFUL, f"found {ways[0]}") if ways else None


def _doubts(one: Instance, names: Sequence[str]) -> list[tuple[float, str]]:
    doubts = []
    if one.identity_confidence is not None and one.identity_confidence < DOUBTFUL:
        doubts.append((one.identity_confidence, f"unsure which is {one.identity}"))
    if one.confidence is None:
        return doubts
    unsure = np.flatnonzero(one.visible & (one.confidence < DOUBTFUL)).tolist()
    seen = int(one.visible.sum())
    mean = float(one.confidence[one.visible].mean()) if seen else 0.0
    if len(unsure) == seen:
        doubts.append((mean, "unsure of every point"))
    elif len(unsure) > _NAMED_POINTS:
        doubts.append((mean, f"unsure of {len(unsure)} points"))
    elif len(unsure):
        doubts.append((mean, f"unsure of {listing([names[point] for point in unsure])}"))
    return doubts


class ReviewList:
    """Counts doubtful pictures as they stream by, and keeps the worst.

    Of neighbouring frames it keeps only the worst in each stretch, since they fail together.
    """

    def __init__(self) -> None:
        self.count = 0
        self._worst: dict[object, Doubt] = {}

    def add(self, doubt: Doubt) -> None:
        self.count += 1
        source = doubt.source
        key = self.count if source.frame is None else (source.name, source.frame // _STRETCH)
        if key not in self._worst or doubt.confidence < self._worst[key].confidence:
            self._worst[key] = doubt
        if len(self._worst) > 2 * MOST_DOUBTS:
            kept = heapq.nsmallest(
                MOST_DOUBTS, self._worst.items(), lambda pair: pair[1].confidence
            )
            self._worst = dict(kept)

    def worst_first(self) -> list[Doubt]:
        return sorted(self._worst.values(), key=lambda doubt: doubt.confidence)[:MOST_DOUBTS]
