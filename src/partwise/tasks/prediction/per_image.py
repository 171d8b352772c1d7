"""What a locator makes of each picture on its own, whether on a local thread or a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from partwise.data.pose import Pose
from partwise.detector.detector import Detector
from partwise.detector.search import MOST_OBJECTS, ScoredImage
from partwise.evaluation.splits import thumbnail
from partwise.media.lazy_images import LazyImage
from partwise.support.errors import InputError
from partwise.support.limits import MAX_OBJECTS
from partwise.support.threads import Mapper
from partwise.tasks.prediction.inputs import Clip

#: How many poses of one object smoothing asks each pass for, and how many extra of several.
_ALTERNATIVES = 4
_SPARE_OBJECTS = 2
#: Smoothing may keep an object that falls this many units of log-odds below the threshold.
_LEEWAY = 5


@dataclass(frozen=True)
class Query:
    """How many objects to find in each picture, with None for all, and whether to smooth them."""

    instances: int | None = 1
    smooth: bool = False

    def __post_init__(self) -> None:
        if self.instances is not None and not 1 <= self.instances <= MAX_OBJECTS:
            raise InputError(
                f"Cannot look for {self.instances} objects. Ask for 1 to {MAX_OBJECTS:,}, or all."
            )


@dataclass(eq=False, slots=True)
class ImageResult:
    """One picture's poses, best first; for smoothing, the candidates and a thumbnail.

    Attributes
    ----------
    problem
        Why the picture could not be read, in which case it has no size or poses.
    time
        Seconds into its video or timed stack. None for a still, or if a whole video fails.
    identities
        A name for each pose, once they have been followed through time.
    """

    poses: list[Pose] = field(default_factory=list)
    size: tuple[int, int] | None = None
    time: float | None = None
    problem: str | None = None
    thumbnail: np.ndarray | None = None
    identities: list[str] | None = None


def observe(detector: Detector, query: Query, lazy: LazyImage) -> ImageResult:
    try:
        pixels = lazy.read()
    except InputError as error:
        return ImageResult(time=lazy.time, problem=str(error))
    scored = ScoredImage(detector, pixels)
    poses = _candidates(scored, query) if query.smooth else _objects(scored, query)
    glimpse = thumbnail(scored.pyramid) if query.smooth else None
    return ImageResult(poses, scored.size, lazy.time, thumbnail=glimpse)


def observe_clips(
    detector: Detector, query: Query, clips: Sequence[tuple[Clip, int]], mapper: Mapper
) -> Iterator[tuple[int, ImageResult]]:
    """Each clip from the given picture on, numbered by its place in ``clips``, on local threads."""
    lazy_images = (
        (number, lazy)
        for number, (clip, start) in enumerate(clips)
        for lazy in clip.lazy_images(detector.colour, start)
    )
    return mapper(partial(_numbered, detector, query), lazy_images)


def _numbered(
    detector: Detector, query: Query, job: tuple[int, LazyImage]
) -> tuple[int, ImageResult]:
    return job[0], observe(detector, query, job[1])


def _objects(scored: ScoredImage, query: Query) -> list[Pose]:
    return [scored.best()] if query.instances == 1 else scored.objects(query.instances)


def _candidates(scored: ScoredImage, query: Query) -> list[Pose]:
    calibration = scored.detector.calibration
    if query.instances is None and calibration.threshold is not None:
        lowest = calibration.threshold - _LEEWAY * calibration.softness
        return [scored.pose(detection) for detection in scored.detections(MOST_OBJECTS, lowest)]
    if query.instances in (None, 1):
        return [scored.pose(detection) for detection in scored.alternatives(_ALTERNATIVES)]
    return scored.objects((query.instances or 1) + _SPARE_OBJECTS)
