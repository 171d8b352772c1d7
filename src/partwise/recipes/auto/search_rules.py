"""When a search should try harder, set from the labels and from held-out images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise.detector.detector import Detector
from partwise.detector.position_prior import PositionPrior
from partwise.training.samples import Dataset
from partwise.training.validation import FoldModel, found_objects

#: The share of held-out objects whose score is low enough for other candidates to be tried.
_WEAKEST = 0.1
#: Fewer images than this may show one place only because they are one moment.
_LEAST_FOR_RIG = 30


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


def _fixed_rig(dataset: Dataset) -> PositionPrior | None:
    """The prior, if the images have one size and no object strays further than its own size."""
    samples, sides = dataset.samples, {sample.pyramid.size for sample in dataset.samples}
    if len(sides) > 1 or len(dataset.labels) < _LEAST_FOR_RIG:
        return None
    middles = np.array([sample.xy.mean(axis=0) for sample in samples])
    size, side = float(np.median([sample.alignment.size for sample in samples])), sides.pop()
    fixed = np.ptp(middles, axis=0).max() < size
    return PositionPrior.fitted(middles / side, np.divide(size, side)) if fixed else None
