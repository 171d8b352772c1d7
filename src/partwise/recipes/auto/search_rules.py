"""When a search should try harder, set from the labels and from held-out images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from partwise.detector.detector import Detector
from partwise.detector.orientations import OtherOrientations
from partwise.detector.position_prior import PositionPrior
from partwise.detector.search import ScoredImage
from partwise.training.pipeline import TrainingRun
from partwise.training.samples import Dataset, LabelledPyramid
from partwise.training.validation import FoldModel, found_objects

#: The share of held-out objects whose score is low enough for other candidates to be tried.
_WEAKEST = 0.1
#: Fewer images than this may show one place only because they are one moment.
_LEAST_FOR_RIG = 30
#: How many images show what an answer the wrong way up can score.
_TURNED_IMAGES = 8
#: A smaller difference in score than this does not tell two orientations apart.
_LEAST_LEAD = 0.05


def with_search_rules(detector: Detector, models: Sequence[FoldModel]) -> Detector:
    """The detector trying harder wherever it scores as low as the folds' weakest objects did."""
    found = found_objects(models)
    if not found:
        return replace(detector, scales=replace(detector.scales, fallback_below=np.inf))
    search, final = np.quantile([(one.search_score, one.score) for one in found], _WEAKEST, axis=0)
    detector = replace(
        detector, scales=replace(detector.scales, fallback_below=float(search - 0.5))
    )
    if not detector.refiners:
        return detector
    return replace(detector, retry_below=float(final), position_prior=_fixed_rig(models[0].dataset))


def with_other_orientations(detector: Detector, run: TrainingRun, dataset: Dataset) -> Detector:
    """The detector trying, where it is in doubt, the orientations that it has not learned."""
    statistics = run.statistics
    if statistics.any_angle or run.options.rotation is False or not detector.refiners:
        return detector
    # With nothing held out, no score is known to be good enough.
    below = np.inf if detector.retry_below == -np.inf else detector.retry_below
    others = OtherOrientations(not statistics.flip_indices, below)
    # Faces and bodies get no further leeway: they are seldom upside down, and another subject's
    # often fit well that way.
    if others.mirror and below < np.inf:
        count = len(dataset.labels)
        some = dataset.whole(range(0, count, count // _TURNED_IMAGES + 1))
        usual, turned = np.array(list(run.mapper(partial(_both_ways, detector, others), some))).T
        cost = min(others.cost, float((usual - turned).min()) / 2)
        # An object that looks much the same another way up can be wrong without scoring low. If it
        # looks just the same, nothing can be done.
        if cost > _LEAST_LEAD:
            others = replace(others, below=max(below, float(turned.max()) + cost / 2), cost=cost)
    return replace(detector, other_orientations=others)


def _both_ways(
    detector: Detector, others: OtherOrientations, image: LabelledPyramid
) -> tuple[float, float]:
    scored = ScoredImage(detector, image[0])
    return scored.detection().score, turned.score if (turned := scored.turned(others)) else -np.inf


def _fixed_rig(dataset: Dataset) -> PositionPrior | None:
    """The prior, if the images have one size and no object strays further than its own size."""
    samples, sides = dataset.samples, {sample.pyramid.size for sample in dataset.samples}
    if len(sides) > 1 or len(dataset.labels) < _LEAST_FOR_RIG:
        return None
    middles = np.array([sample.xy.mean(axis=0) for sample in samples])
    size, side = float(np.median([sample.alignment.size for sample in samples])), sides.pop()
    fixed = np.ptp(middles, axis=0).max() < size
    return PositionPrior.fitted(middles / side, np.divide(size, side)) if fixed else None
