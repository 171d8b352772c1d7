"""Following objects through a video: each frame on its own, or smoothed and named."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from partwise.data.errors import InputError
from partwise.data.pose import Pose
from partwise.data.skeleton import Skeleton
from partwise.data.workers import threads
from partwise.model.locator import Locator
from partwise.tasks.clips import PathLike, gather
from partwise.tasks.identities import Identities
from partwise.tasks.observing import Observation, Question, observe_clips
from partwise.tasks.smoothing import smoothed

log = logging.getLogger(__name__)


def followed(
    observations: Iterable[Observation], locator: Locator, question: Question
) -> Iterator[Observation]:
    """One clip's answers: the observations themselves, unless the question asks for smoothing."""
    if not question.smooth:
        yield from observations
        return
    threshold = locator.calibration.threshold if question.instances is None else None
    count = (question.instances or 1) if threshold is None else None
    identities = Identities(count)
    for seen, cut in smoothed(observations, count, threshold or 0.0):
        if question.instances != 1:
            seen.identities = identities.name(seen.poses, cut)
        yield seen


def track(locator: Locator, video: PathLike, question: Question) -> Iterator[Observation]:
    """An observation for each frame of a video, page of a stack or image of a folder.

    One that is damaged has no poses, and is logged.
    """
    gathered = gather(Path(video))
    for problem in gathered.problems:
        log.warning("%s", problem)
    with threads() as mapper:
        for clip in gathered.clips:
            stream = (seen for _, seen in observe_clips(locator, question, [(clip, 0)], mapper))
            for seen in followed(stream, locator, question):
                if seen.problem is not None:
                    if len(clip.sources) == 1 and seen.time is None:
                        raise InputError(seen.problem)
                    log.warning("%s", seen.problem)
                yield seen


def no_pose(skeleton: Skeleton) -> Pose:
    """What stands for a frame that could not be read."""
    count = len(skeleton)
    xy, covariance = np.full((count, 2), np.nan), np.full((count, 2, 2), np.nan)
    return Pose(skeleton, xy, np.zeros(count), covariance, np.zeros(count, bool), -np.inf)
