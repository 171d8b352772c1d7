"""Running a detector over labelled images and measuring its errors."""

import logging
from collections.abc import Sequence
from functools import partial

import numpy as np

from partwise.data.labels import LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.detector.detector import Detector
from partwise.detector.search import ScoredImage
from partwise.evaluation.metrics import Evaluation, Match, match_objects
from partwise.media.images import require_labelled_sizes
from partwise.media.lazy_images import LazyImage, lazy_stills
from partwise.support.errors import InputError, listing
from partwise.support.progress import Progress, silent
from partwise.support.threads import threads

log = logging.getLogger(__name__)


def evaluate(detector: Detector, labels: Labels, progress: Progress = silent) -> Evaluation:
    """Look for as many objects in each image as it has labelled, and compare them by point name."""
    check_labels(detector, labels)
    usable = labels.labelled()
    lazy_images = lazy_stills((image.source for image in usable), detector.colour)
    matches: list[Match] = []
    digests = []
    with threads() as mapper:
        found = mapper(
            partial(_matched, detector, labels.skeleton), zip(usable, lazy_images, strict=True)
        )
        for done, (some, digest) in enumerate(found, 1):
            matches += some
            digests.append(digest)
            progress("Evaluating", done, len(usable))
    return Evaluation(labels.skeleton, matches, count_trained_on(detector, digests))


def check_labels(detector: Detector, labels: Labels) -> None:
    """Raise ``InputError`` unless the detector's points can be compared with these."""
    if not (usable := labels.labelled()).images:
        raise InputError(f"{labels.origin} has no labelled points. Label at least one image.")
    _check_names(detector.skeleton, labels)
    require_labelled_sizes(usable)


def count_trained_on(detector: Detector, digests: Sequence[int]) -> int:
    """How many of the images with these digests the detector has seen."""
    return int(np.isin(np.array(digests, np.uint64), detector.training_digests).sum())


def _matched(
    detector: Detector, skeleton: Skeleton, job: tuple[LabelledImage, LazyImage]
) -> tuple[list[Match], int]:
    image, lazy_image = job
    scored_image, count = ScoredImage(detector, lazy_image.read()), len(image.objects)
    poses = [scored_image.best()] if count == 1 else scored_image.objects(count)
    matches = match_objects(skeleton, image, image.size or scored_image.size, poses)
    return matches, scored_image.pyramid.digest


def _check_names(known: Skeleton, labels: Labels) -> None:
    lacking = [name for name in labels.skeleton.names if name not in known.names]
    if len(lacking) == len(labels.skeleton):
        raise InputError(
            f"{labels.origin} labels {listing(lacking)}, but the model finds "
            f"{listing(known.names)}. Give labels with the same names."
        )
    if lacking:
        log.warning("The model has no %s; each such label counts as missed.", listing(lacking))
