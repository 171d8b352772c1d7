"""Further figures for training's summary: real units, shape, and how well objects are counted."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from partwise.data.pose import Pose
from partwise.detector.detector import Detector
from partwise.detector.search import ScoredImage
from partwise.evaluation.counting import Counting, PredictedImage
from partwise.evaluation.shapes import shape_agreement
from partwise.evaluation.units import millimetres_per_pixel, real_errors, unit_notes, with_scales
from partwise.training.samples import Dataset, LabelledPyramid
from partwise.training.validation import FoldModel, results_of


def with_heldout_measures(
    detector: Detector, fold_models: Sequence[FoldModel], dataset: Dataset
) -> Detector:
    """The detector with the measures that its labels allow. Its threshold must be set."""
    if not (results := results_of(fold_models)):
        return detector
    held = with_scales(dataset.labels.images[i] for model in fold_models for i in model.held)
    scales = [millimetres_per_pixel(image) for image in held for _ in image.objects]
    errors = np.array([result.errors for result in results])
    measures = real_errors(errors, np.array(scales))
    bias: tuple[float | None, ...] = ()
    if any(len(image.objects) > 1 for image in dataset.labels):
        measures |= _counted(detector, fold_models, dataset)
    elif shape := shape_agreement(*np.stack([(r.truth.xy, r.path[-1]) for r in results], axis=1)):
        measures |= shape.measures
        bias = tuple(None if np.isnan(one) else one for one in np.hypot(*shape.bias.T).tolist())
    advice = *unit_notes(dataset.labels), *detector.summary.advice
    summary = replace(
        detector.summary, heldout_measures=tuple(measures.items()), part_bias=bias, advice=advice
    )
    return replace(detector, summary=summary)


def _counted(
    detector: Detector, fold_models: Sequence[FoldModel], dataset: Dataset
) -> dict[str, float]:
    images = []
    for model in (model for model in fold_models if not model.stand_in):
        calibrated = replace(model.detector, calibration=detector.calibration)
        search = partial(_objects, replace(calibrated, propose_above=detector.propose_above))
        found = model.mapper(search, dataset.whole(model.held))
        for index, (size, poses) in zip(model.held, found, strict=True):
            images.append(PredictedImage(dataset.labels.images[index], size, poses))
    return Counting(images).measures


def _objects(detector: Detector, image: LabelledPyramid) -> tuple[tuple[int, int], list[Pose]]:
    scored_image = ScoredImage(detector, image[0])
    return scored_image.size, scored_image.objects()
