"""Tracking objects through a video: each frame on its own, or smoothed and named."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from partwise.data.pose import Pose
from partwise.data.skeleton import Skeleton
from partwise.detector.detector import Detector
from partwise.support.errors import InputError
from partwise.support.threads import threads
from partwise.tasks.prediction.inputs import PathLike, gather
from partwise.tasks.prediction.per_image import ImageResult, Query, predict_clips
from partwise.tasks.tracking.identities import IdentityTracker
from partwise.tasks.tracking.smoothing import smoothed

log = logging.getLogger(__name__)


def tracked(
    results: Iterable[ImageResult], detector: Detector, query: Query
) -> Iterator[ImageResult]:
    """One clip's results, smoothed and given identities if ``query`` asks, and else unchanged."""
    if not query.smooth:
        yield from results
        return
    threshold = detector.calibration.threshold if query.instances is None else None
    count = (query.instances or 1) if threshold is None else None
    identities = IdentityTracker(count)
    for result, cut in smoothed(results, count, threshold or 0.0):
        if query.instances != 1:
            result.identities = identities.name(result.poses, cut)
        yield result


def track(detector: Detector, video: PathLike, query: Query) -> Iterator[ImageResult]:
    """A result for each frame of a video, page of a stack or image of a folder.

    One that is damaged has no poses, and is logged.
    """
    gathered = gather(Path(video))
    for problem in gathered.problems:
        log.warning("%s", problem)
    with threads() as mapper:
        for clip in gathered.clips:
            stream = (result for _, result in predict_clips(detector, query, [(clip, 0)], mapper))
            for result in tracked(stream, detector, query):
                if result.problem is not None:
                    if len(clip.sources) == 1 and result.time is None:
                        raise InputError(result.problem)
                    log.warning("%s", result.problem)
                yield result


def no_pose(skeleton: Skeleton) -> Pose:
    """What stands for a frame that could not be read."""
    count = len(skeleton)
    xy, covariance = np.full((count, 2), np.nan), np.full((count, 2, 2), np.nan)
    return Pose(skeleton, xy, np.zeros(count), covariance, np.zeros(count, bool), -np.inf)
