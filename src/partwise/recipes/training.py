"""The one way in to every recipe."""

from dataclasses import replace
from importlib import import_module
from typing import get_args

import numpy as np

from partwise.data.errors import InputError
from partwise.data.labels import Labels
from partwise.data.progress import Progress, silent
from partwise.data.workers import Mapper, threads
from partwise.media.images import require_labelled_sizes
from partwise.model.locator import Locator
from partwise.recipes.applicable import refuse_unused
from partwise.recipes.options import FeatureChoice, Learner, Missing, Options, Recipe


def fit(
    labels: Labels, options: Options, progress: Progress = silent, mapper: Mapper | None = None
) -> Locator:
    """Train a locator. The same labels and options give the same one.

    ``mapper`` runs the per-image statistics; by default they share this machine's cores.
    """
    _check_options(options)
    refuse_unused(options)
    usable = labels.labelled(options.first)
    _check_labels(usable, options)
    require_labelled_sizes(usable)
    recipe = import_module(f"partwise.recipes.{options.recipe}")
    with threads() as local:
        locator: Locator = recipe.fit(usable, options, mapper or local, progress)
    objects = sum(len(image.objects) for image in usable)
    summary = replace(locator.summary, recipe=options.recipe, images=len(usable), objects=objects)
    return replace(locator, summary=summary)


def _check_options(options: Options) -> None:
    kinds = {"recipe": Recipe, "learner": Learner, "features": FeatureChoice, "missing": Missing}
    for name, kind in kinds.items():
        value = getattr(options, name)
        if value is not None and value not in get_args(kind):
            raise InputError(f"There is no {name} {value!r}. Use {', '.join(get_args(kind))}.")
    if options.first is not None and options.first < 1:
        raise InputError(f"Cannot train on the first {options.first} images. Ask for 1 or more.")
    if not 0 < options.effort <= 100:
        raise InputError(f"The effort is {options.effort}. Use more than 0, up to 100.")
    if options.seed < 0:
        raise InputError(f"The seed is {options.seed}. Use 0 or more.")


def _check_labels(labels: Labels, options: Options) -> None:
    if labels.predicted and not options.accept_predictions:
        raise InputError(
            f"{labels.origin} holds a model's predictions, not labels. Correct them in a "
            "labelling tool, or pass --accept-predictions."
        )
    if not labels.images:
        raise InputError(f"{labels.origin} has no labelled points. Label at least one image.")
    seen = np.any([instance.located for image in labels for instance in image.objects], axis=0)
    never = [name for name, ok in zip(labels.skeleton.names, seen, strict=True) if not ok]
    if never:
        among = "No image" if options.first is None else f"None of the first {options.first} images"
        raise InputError(
            f"{among} in {labels.origin} labels {', '.join(never)}. "
            "Label each at least once, or remove it from the skeleton."
        )
