"""Predicting each image independently, on a local thread or a cluster worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from partwise.data.pose import Pose
from partwise.detector.detector import Detector
from partwise.detector.search import MOST_OBJECTS, ScoredImage
from partwise.evaluation.duplicates import preview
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
#: Pixels on a side: enough to find scene cuts.
_THUMBNAIL = 32


@dataclass(frozen=True)
class Query:
    """How many objects to find in each image, with None for all, and whether to smooth them."""

    instances: int | None = 1
    smooth: bool = False

    def __post_init__(self) -> None:
        if self.instances is not None and not 1 <= self.instances <= MAX_OBJECTS:
            raise InputError(
                f"Cannot look for {self.instances} objects. Ask for 1 to {MAX_OBJECTS:,}, or all."
            )


@dataclass(eq=False, slots=True)
class ImageResult:
    """One image's poses, best first; for smoothing, the candidates and a thumbnail.

    Attributes
    ----------
    problem
        Why the image could not be read, in which case it has no size or poses.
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


def predict_image(detector: Detector, query: Query, image: LazyImage) -> ImageResult:
    """One image's poses, or the reason that it could not be read."""
    try:
        pixels = image.read()
    except InputError as error:
        return ImageResult(time=image.time, problem=str(error))
    scored_image, count = ScoredImage(detector, pixels), query.instances
    if query.smooth:
        poses, thumbnail = (
            _candidates(scored_image, query),
            preview(scored_image.pyramid, _THUMBNAIL, 4),
        )
        return ImageResult(poses, scored_image.size, image.time, thumbnail=thumbnail)
    poses = [scored_image.best()] if count == 1 else scored_image.objects(count)
    return ImageResult(poses, scored_image.size, image.time)


def predict_clips(
    detector: Detector, query: Query, clips: Sequence[tuple[Clip, int]], mapper: Mapper
) -> Iterator[tuple[int, ImageResult]]:
    """Each clip from the given image on, numbered by its place in ``clips``, on local threads."""
    lazy_images = (
        (number, image)
        for number, (clip, start) in enumerate(clips)
        for image in clip.lazy_images(detector.colour, start)
    )
    return mapper(lambda job: (job[0], predict_image(detector, query, job[1])), lazy_images)


def _candidates(scored_image: ScoredImage, query: Query) -> list[Pose]:
    calibration = scored_image.detector.calibration
    if query.instances is None and calibration.threshold is not None:
        lowest = calibration.threshold - _LEEWAY * calibration.softness
        return list(map(scored_image.pose, scored_image.detections(MOST_OBJECTS, lowest)))
    if query.instances in (None, 1):
        return list(map(scored_image.pose, scored_image.alternatives(_ALTERNATIVES)))
    return scored_image.objects((query.instances or 1) + _SPARE_OBJECTS)
