"""Running a locator over labelled images and measuring its errors."""

import logging
from functools import partial

import numpy as np

from partwise.data.errors import InputError
from partwise.data.labels import LabelledImage, Labels
from partwise.data.progress import Progress, silent
from partwise.data.skeleton import Skeleton
from partwise.data.workers import threads
from partwise.evaluation.measures import Evaluation, Match, match_objects
from partwise.formats.jobs import listing
from partwise.media.images import require_labelled_sizes
from partwise.media.shots import Shot, still_shots
from partwise.model.locator import Locator

log = logging.getLogger(__name__)


def evaluate(locator: Locator, labels: Labels, progress: Progress = silent) -> Evaluation:
    """Look for as many objects in each image as it has labelled, and compare them by point name."""
    usable = labels.labelled()
    if not usable.images:
        raise InputError(f"{labels.origin} has no labelled points. Label at least one image.")
    _check_names(locator.skeleton, labels)
    require_labelled_sizes(usable)
    shots = still_shots((image.source for image in usable), locator.colour)
    matches: list[Match] = []
    digests = []
    with threads() as mapper:
        found = mapper(partial(_matched, locator, labels.skeleton), zip(usable, shots, strict=True))
        for done, (some, digest) in enumerate(found, 1):
            matches += some
            digests.append(digest)
            progress("Evaluating", done, len(usable))
    trained_on = np.isin(np.array(digests, np.uint64), locator.training_digests)
    return Evaluation(labels.skeleton, matches, int(trained_on.sum()))


def _matched(
    locator: Locator, skeleton: Skeleton, job: tuple[LabelledImage, Shot]
) -> tuple[list[Match], int]:
    image, shot = job
    sighting = locator.look(shot.read())
    count, picture = len(image.objects), sighting.picture
    poses = [sighting.best()] if count == 1 else sighting.objects(count)
    return match_objects(skeleton, image, image.size or picture.size, poses), picture.digest


def _check_names(known: Skeleton, labels: Labels) -> None:
    lacking = [name for name in labels.skeleton.names if name not in known.names]
    if len(lacking) == len(labels.skeleton):
        raise InputError(
            f"{labels.origin} labels {listing(lacking)}, but the model finds "
            f"{listing(known.names)}. Give labels with the same names."
        )
    if lacking:
        log.warning("The model has no %s; each such label counts as missed.", listing(lacking))
