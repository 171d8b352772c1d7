"""partwise train"""

import time
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from partwise.cli.console import progress_bars, show, show_json
from partwise.cli.shared import AsJson, Category, Images, LabelFile, Overwrite, Scheduler, Seed
from partwise.data.errors import InputError
from partwise.recipes.options import (
    Covariance,
    FeatureChoice,
    Kernel,
    Learner,
    Missing,
    Optimiser,
    Options,
    Pairs,
    PointEstimate,
    Recipe,
    Rivals,
    Solver,
    Step,
    Structure,
)

_springs = partial(Option, rich_help_panel="For --recipe patches or limbs")
_margin = partial(Option, rich_help_panel="For --learner margin")
_rectangles = partial(Option, rich_help_panel="For --recipe rectangles")


def train(
    labels: LabelFile,
    out: Annotated[Path, Option("-o", "--out", metavar="MODEL", help="The model file to write.")],
    recipe: Annotated[Recipe, Option(help="The kind of model.")] = Options.recipe,
    learner: Annotated[Learner | None, Option(help="By default, the recipe's own.")] = None,
    features: Annotated[
        FeatureChoice, Option(help="'deep' adds a pretrained network and needs that extra.")
    ] = Options.features,
    effort: Annotated[
        float, Option(metavar="X", help="Scales the time that training may take.")
    ] = Options.effort,
    first: Annotated[
        int | None, Option(metavar="N", help="Use only the first N labelled images.")
    ] = None,
    seed: Seed = Options.seed,
    missing: Annotated[
        Missing, Option(help="Whether a point left out is hidden, or merely not labelled.")
    ] = Options.missing,
    tree: Annotated[
        str | None, Option(metavar="A:B,B:C", help="Join the parts so, rather than learn how.")
    ] = None,
    backbone: Annotated[
        str | None,
        Option(metavar="DIR", help="A folder of DINOv2 weights, in place of a download."),
    ] = None,
    accept_predictions: Annotated[
        bool, Option("--accept-predictions", help="Allow labels that a model made.")
    ] = False,
    optimiser: Annotated[
        Optimiser | None, _springs(help="For --learner conditional; by default, lbfgs.")
    ] = None,
    covariance: Annotated[
        Covariance | None, _springs(help="By default, diagonal for patches and full for limbs.")
    ] = None,
    structure: Annotated[
        Structure | None, _springs(help="The most rigid tree (the default), or the best star.")
    ] = None,
    estimate: Annotated[
        PointEstimate | None,
        _springs(help="The best pose (patches' default) or the posterior mean (limbs')."),
    ] = None,
    spread: Annotated[
        float | None, _springs(metavar="PIXELS", help="The springs' least standard deviation.")
    ] = None,
    mirror: Annotated[
        bool | None,
        Option(help="Also train on mirror images. By default, where they fit. Not for patches."),
    ] = None,
    solver: Annotated[Solver | None, _margin(help="By default, cutting-plane.")] = None,
    step: Annotated[Step | None, _margin(help="For decomposition; by default, admm.")] = None,
    penalty: Annotated[float | None, _margin(metavar="C", help="The cost of slack.")] = None,
    gap: Annotated[
        float | None, _margin(metavar="X", help="The certified gap to stop at; by default, 1e-3.")
    ] = None,
    budget: Annotated[
        float | None, _margin(metavar="SECONDS", help="The most time for each solve.")
    ] = None,
    negatives: Annotated[
        str | None, _margin(metavar="DIR", help="A folder of images without the object.")
    ] = None,
    rivals: Annotated[
        Rivals | None,
        _margin(help="The labelled images' poses that are negatives; chosen by default."),
    ] = None,
    candidates: Annotated[
        int | None, _rectangles(metavar="H", help="Poses per part in training; by default, 1500.")
    ] = None,
    pairs: Annotated[Pairs | None, _rectangles(help="The pair term; by default, potts.")] = None,
    kernel: Annotated[Kernel | None, _rectangles(help="By default, linear.")] = None,
    skin: Annotated[
        str | None, _rectangles(metavar="A,B", help="The parts that show skin; by default, head.")
    ] = None,
    skin_masks: Annotated[
        str | None, _rectangles(metavar="DIR", help="Masks of skin, named like the images.")
    ] = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    images: Images = None,
    category: Category = None,
    as_json: AsJson = False,
) -> None:
    """Learn a model from labelled images."""
    began = time.perf_counter()
    from partwise import api
    from partwise.data.outputs import Guard
    from partwise.formats import read_labels
    from partwise.storage.model_file import model_target
    from partwise.tasks.describing import model_facts

    examples = read_labels(labels, images=images, category=category)
    Guard(overwrite).check(model_target(out))
    with progress_bars() as progress:
        model = api.train(
            examples,
            scheduler=scheduler,
            progress=progress,
            recipe=recipe,
            learner=learner,
            features=features,
            effort=effort,
            first=first,
            seed=seed,
            missing=missing,
            tree=None if tree is None else _pairs(tree),
            backbone=backbone,
            accept_predictions=accept_predictions,
            optimiser=optimiser,
            covariance=covariance,
            structure=structure,
            estimate=estimate,
            spread=spread,
            mirror=mirror,
            solver=solver,
            step=step,
            penalty=penalty,
            gap=gap,
            budget=budget,
            negatives=negatives,
            rivals=rivals,
            candidates=candidates,
            pairs=pairs,
            kernel=kernel,
            skin=None if skin is None else tuple(name.strip() for name in skin.split(",")),
            skin_masks=skin_masks,
        )
    model.save(out, overwrite=overwrite)
    seconds = time.perf_counter() - began
    if as_json:
        show_json({"model": str(out), "seconds": round(seconds, 2)} | model_facts(model.locator))
    else:
        show(f"{model}\nWrote {out} in {seconds:.0f} s.")


def _pairs(tree: str) -> tuple[tuple[str, str], ...]:
    edges = [edge.partition(":") for edge in tree.split(",")]
    if not all(start.strip() and end.strip() for start, _, end in edges):
        raise InputError(f"Cannot read --tree {tree!r}. Write it as nose:neck,neck:tail.")
    return tuple((start.strip(), end.strip()) for start, _, end in edges)
