"""Telling the user, in plain sentences, what training chose and what would help."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise.detector.closer_look import CloserLook
from partwise.detector.detector import Detector
from partwise.detector.polish import Polish
from partwise.features.dino import Dino
from partwise.model.appearance.network import LearnedAppearance
from partwise.model.appearance.templates import Templates
from partwise.training.pipeline import TrainingRun
from partwise.training.shape_statistics import ShapeStatistics
from partwise.training.validation import FoldModel, part_errors

_NAMED = 4


def described(
    detector: Detector,
    run: TrainingRun,
    models: Sequence[FoldModel],
    notes: Sequence[str],
    needs_extra: bool,
) -> Detector:
    """The detector with its choices and advice in its summary, before the learner's own."""
    summary = detector.summary
    choices = *_choices(detector, run.statistics), *notes, *summary.choices
    advice = *_advice(detector, len(run.labels), models, needs_extra), *summary.advice
    return replace(detector, summary=replace(summary, choices=choices, advice=advice))


def _choices(detector: Detector, statistics: ShapeStatistics) -> list[str]:
    looks = [refiner.stage for refiner in detector.refiners if isinstance(refiner, CloserLook)]
    appearance, seen = [detector.search, *looks][-1].model.appearance, []
    templates = getattr(appearance, "templates", appearance)
    if isinstance(appearance, LearnedAppearance):
        both = isinstance(detector.search.model.appearance, LearnedAppearance)
        seen.append("a network trained on the labels" + ("" if both else " (in the closer look)"))
    if isinstance(templates, Templates) and isinstance(features := templates.features, Dino):
        seen.append(f"{features.backbone} (revision {features.revision[:7]})")
    seen.append("gradients and " + ("colour" if detector.colour else "brightness"))
    sizes = len(detector.scales.zooms)
    search = f"A search at {sizes} sizes" if sizes > 1 else "A search"
    search += " at any angle" if statistics.any_angle else ""
    search += ", facing either way" if statistics.mean_shape.flip_indices else ""
    passes = [search]
    for refiner in detector.refiners:
        if isinstance(refiner, CloserLook):
            zoom = refiner.window.zoom / statistics.sizes.usual
            passes.append(f"a closer look at {zoom:.0%} of full size")
        elif isinstance(refiner, Polish):
            passes.append(f"a polish at {zoom * refiner.magnification:.0%}")
    lines = [f"{', then '.join(passes)}.", f"Features: {', '.join(seen)}."]
    if detector.position_prior:
        lines.append("The rig looks fixed, so close calls go to the usual place in the frame.")
    if statistics.symmetry:
        pairs = sum(other > point for point, other in enumerate(statistics.symmetry))
        swapped = f", with {pairs} left-right pair{'s' * (pairs > 1)} swapped" if pairs else ""
        lines.append(f"Mirror images were learned too{swapped}.")
    assert isinstance(appearance, Templates | LearnedAppearance)
    if any(appearance.hideable):
        lines.append(f"May be hidden: {_some(detector, np.flatnonzero(appearance.hideable))}.")
    return lines


def _advice(
    detector: Detector, images: int, models: Sequence[FoldModel], needs_extra: bool
) -> list[str]:
    lines = []
    if not models:
        lines.append(
            "Too few separate images to measure the error, so confidence is only a guess. "
            "Label five or more."
        )
    elif images < 50:
        lines.append("More labels would help most. `partwise suggest` picks the images to label.")
    if needs_extra:
        lines.append(
            "A network or DINOv2 would probably lower the error. "
            "Install the 'deep' extra, and train again."
        )
    errors = part_errors(models, len(detector.skeleton))
    if np.isfinite(errors).sum() > 2:
        hard = np.flatnonzero(errors > 2.5 * np.nanmedian(errors))
        if len(hard):
            lines.append(
                f"Hardest: {_some(detector, hard[np.argsort(-errors[hard])])}. "
                "`partwise audit` checks whether the labels are at fault."
            )
    return lines


def _some(detector: Detector, points: np.ndarray) -> str:
    names = ", ".join(detector.skeleton.names[point] for point in points[:_NAMED])
    return names if len(points) <= _NAMED else f"{names} and {len(points) - _NAMED} more"
