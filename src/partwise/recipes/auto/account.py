"""Telling the user, in plain sentences, what training chose and what would help."""

import numpy as np

from partwise.data.labels import Labels
from partwise.features.dino import Dino
from partwise.model.closer import CloserLook
from partwise.model.locator import Locator
from partwise.model.polish import Polish
from partwise.model.templates import Templates
from partwise.recipes.auto.subjects import Collection
from partwise.recipes.auto.survey import Survey
from partwise.recipes.reading import budget_note

_NAMED = 4


def choices(
    locator: Locator, survey: Survey, labels: Labels, collection: Collection, network: str | None
) -> tuple[str, ...]:
    templates = locator.search.model.appearance
    assert isinstance(templates, Templates)
    features = templates.features
    seen = "gradients and " + ("colour" if locator.colour else "brightness")
    if isinstance(features, Dino):
        seen = f"{features.backbone} (revision {features.revision[:7]}), {seen}"
    sizes = len(locator.pyramid.zooms)
    search = f"A search at {sizes} sizes" if sizes > 1 else "A search"
    search += " at any angle" if survey.any_angle else ""
    search += ", facing either way" if survey.frame.twins else ""
    passes = [search]
    for refiner in locator.refiners:
        if isinstance(refiner, CloserLook):
            zoom = refiner.window.zoom / survey.size
            passes.append(f"a closer look at {zoom:.0%} of full size")
            templates = refiner.stage.model.appearance
        elif isinstance(refiner, Polish):
            passes.append(f"a polish at {zoom * refiner.magnification:.0%}")
    lines = [f"{', then '.join(passes)}.", f"Features: {seen}."]
    if network:
        lines.append(network)
    if survey.symmetry:
        pairs = sum(twin > point for point, twin in enumerate(survey.symmetry))
        swapped = f", with {pairs} left-right pair{'s' * (pairs > 1)} swapped" if pairs else ""
        lines.append(f"Mirror images were learned too{swapped}.")
    assert isinstance(templates, Templates)
    if any(templates.hideable):
        lines.append(f"May be hidden: {_some(locator, np.flatnonzero(templates.hideable))}.")
    return (*lines, *budget_note(len(collection.labels), labels))


def advice(locator: Locator, labels: Labels, needs_network: bool) -> tuple[str, ...]:
    summary, lines = locator.summary, []
    if summary.heldout_error is None:
        lines.append(
            "Too few separate images to measure the error, so confidence is only a guess. "
            "Label five or more."
        )
    elif len(labels) < 50:
        lines.append("More labels would help most. `partwise suggest` picks the images to label.")
    if needs_network:
        lines.append("Many held-out points are wrong. The 'deep' extra helps most on such images.")
    errors = np.array(summary.part_errors, float)
    if np.isfinite(errors).sum() > 2:
        hard = np.flatnonzero(errors > 2.5 * np.nanmedian(errors))
        if len(hard):
            lines.append(
                f"Hardest: {_some(locator, hard[np.argsort(-errors[hard])])}. "
                "`partwise audit` checks whether the labels are at fault."
            )
    return tuple(lines)


def _some(locator: Locator, points: np.ndarray) -> str:
    names = ", ".join(locator.skeleton.names[point] for point in points[:_NAMED])
    return names if len(points) <= _NAMED else f"{names} and {len(points) - _NAMED} more"
