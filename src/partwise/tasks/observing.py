"""What a locator makes of each picture on its own, whether on a local thread or a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from partwise.data.errors import InputError
from partwise.data.limits import MAX_OBJECTS
from partwise.data.pose import Pose
from partwise.data.workers import Mapper
from partwise.evaluation.splits import thumbnail
from partwise.media.shots import Shot
from partwise.model.locator import MOST_OBJECTS, Locator, Sighting
from partwise.tasks.clips import Clip

#: How many poses of one object smoothing asks each pass for, and how many extra of several.
_ALTERNATIVES = 4
_SPARE_OBJECTS = 2
#: Smoothing may keep an object that falls this many units of log-odds below the threshold.
_LEEWAY = 5


@dataclass(frozen=True)
class Question:
    """How many objects to find in each picture, with None for all, and whether to smooth them."""

    instances: int | None = 1
    smooth: bool = False

    def __post_init__(self) -> None:
        if self.instances is not None and not 1 <= self.instances <= MAX_OBJECTS:
            raise InputError(
                f"Cannot look for {self.instances} objects. Ask for 1 to {MAX_OBJECTS:,}, or all."
            )


@dataclass(eq=False, slots=True)
class Observation:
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


def observe(locator: Locator, question: Question, shot: Shot) -> Observation:
    try:
        pixels = shot.read()
    except InputError as error:
        return Observation(time=shot.time, problem=str(error))
    sighting = locator.look(pixels)
    poses = _candidates(sighting, question) if question.smooth else _objects(sighting, question)
    glimpse = thumbnail(sighting.picture) if question.smooth else None
    return Observation(poses, sighting.picture.size, shot.time, thumbnail=glimpse)


def observe_clips(
    locator: Locator, question: Question, clips: Sequence[tuple[Clip, int]], mapper: Mapper
) -> Iterator[tuple[int, Observation]]:
    """Each clip from the given picture on, numbered by its place in ``clips``, on local threads."""
    shots = (
        (number, shot)
        for number, (clip, start) in enumerate(clips)
        for shot in clip.shots(locator.colour, start)
    )
    return mapper(partial(_numbered, locator, question), shots)


def _numbered(
    locator: Locator, question: Question, job: tuple[int, Shot]
) -> tuple[int, Observation]:
    return job[0], observe(locator, question, job[1])


def _objects(sighting: Sighting, question: Question) -> list[Pose]:
    return [sighting.best()] if question.instances == 1 else sighting.objects(question.instances)


def _candidates(sighting: Sighting, question: Question) -> list[Pose]:
    calibration = sighting.locator.calibration
    if question.instances is None and calibration.threshold is not None:
        lowest = calibration.threshold - _LEEWAY * calibration.softness
        return [sighting.pose(finding) for finding in sighting.findings(MOST_OBJECTS, lowest)]
    if question.instances in (None, 1):
        return [sighting.pose(finding) for finding in sighting.alternatives(_ALTERNATIVES)]
    return sighting.objects((question.instances or 1) + _SPARE_OBJECTS)
