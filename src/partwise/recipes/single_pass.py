"""What ``patches`` and ``limbs`` share: one tree, searched once over an image pyramid."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from partwise.data.labels import Labels
from partwise.data.pose import object_size
from partwise.data.progress import Progress
from partwise.data.transforms import View, similarity
from partwise.data.workers import Mapper
from partwise.evaluation.calibrate import Labelled, calibrated, found_trials, run_trials
from partwise.evaluation.duplicates import preview
from partwise.evaluation.presence import CAUTION, with_threshold
from partwise.evaluation.splits import groups, hold_out
from partwise.features.picture import Picture
from partwise.inference.tree import Tree
from partwise.learning.conditional import mean_loss
from partwise.learning.examples import Example, others_states
from partwise.learning.levels import conditional_lean, generative_lean
from partwise.learning.structure import given_tree, most_rigid_tree, star
from partwise.media.images import read_image
from partwise.model.locator import Locator
from partwise.model.parts import PartModel
from partwise.model.stage import Stage
from partwise.model.states import Mark
from partwise.model.terms import Scene
from partwise.recipes.decoys import decoy_scores
from partwise.recipes.learners import Learned, Schedule, learn
from partwise.recipes.margin import background_files, background_pixels
from partwise.recipes.options import Options, PointEstimate
from partwise.recipes.reading import budget_note, read_within
from partwise.recipes.shots import WIDEST, Shot, Shots

#: Bytes of pictures and features. Past it, images are left out.
MEMORY_BUDGET = 4e9
#: Another object's parts are neither right nor wrong within this share of an object's size.
_CLEARANCE = 0.15
_LEANING_IMAGES = 50


class Design(Protocol):
    """A recipe's parts, as one set of labelled images shows them."""

    #: The parts' names.
    names: Sequence[str]
    shots: Shots
    #: Sentences for the model's summary.
    choices: list[str]

    def costs(self) -> np.ndarray:
        """``(parts, parts)``: how loose the spring between each pair would be."""

    def build(self, tree: Tree, mapper: Mapper) -> tuple[Stage, list[Example]]:
        """An untrained model on this tree, and its examples."""


@runtime_checkable
class Shortlisting(Protocol):
    """A design that trains on only some of a scene's states."""

    def shortlist(self, scene: Scene) -> Scene:
        """Those states, for the model that was last built."""


class Recipe(NamedTuple):
    """A design, its learners' settings, and the view pixels across which it sees an object.

    Attributes
    ----------
    pixel_bytes
        The memory that training takes for each pixel of an object's view.
    estimate
        How points are read if the user does not say.
    leans
        Whether to learn how far to favour each level of the pyramid.
    for_search
        Turns the model that was trained into the one that searches images.
    caution
        Where to put the detection threshold, as for `with_threshold`.
    """

    design: Callable[[Sequence[Labelled]], Design]
    schedule: Schedule
    size: float
    pixel_bytes: float
    uses_colour: bool
    estimate: PointEstimate = "best"
    leans: bool = False
    for_search: Callable[[PartModel], PartModel] = lambda model: model
    caution: float = CAUTION


def fit_single_pass(
    recipe: Recipe,
    labels: Labels,
    options: Options,
    mapper: Mapper,
    progress: Progress,
    teaches: Callable[[Labels], bool] = lambda _: True,
) -> Locator:
    """Train on all the images, with the calibration of a model that had some held out.

    ``teaches`` says whether the images that are left show every part.
    """
    negatives = list(enumerate(background_files(options.negatives)))
    colour, kept = _load(recipe, labels, progress)
    notes, labels, images = budget_note(len(kept), labels), labels.subset(kept), list(kept.values())

    def train(some: Sequence[Labelled], title: str) -> Locator:
        design = recipe.design(some)

        def report(stage: str, done: float, total: float | None) -> None:
            progress(title + "".join(stage.partition(":")[1:]), done, total)

        def teach(model: PartModel, examples: Sequence[Example]) -> Learned:
            scenes = list(mapper(partial(_background, design, model, colour), negatives))
            return learn(model, examples, options, recipe.schedule, mapper, report, scenes)

        stage, learned, choice = _choose_tree(design, options, mapper, teach)
        locator = Locator(
            labels.skeleton,
            colour,
            replace(stage, model=recipe.for_search(learned.model)),
            design.shots.pyramid,
            estimator=options.estimate or recipe.estimate,
            summary=learned.summary([*design.choices, choice, *notes]),
            training_digests=np.array([picture.digest for picture, _ in some], np.uint64),
        )
        return _leaning(locator, design.shots, mapper) if recipe.leans else locator

    numbers = groups(labels, [preview(picture) for picture, _ in images])
    held = hold_out(labels, numbers, np.random.default_rng(options.seed))
    rest = np.delete(np.arange(len(images)), held)
    if not len(held) or not teaches(labels.subset(rest)):
        return train(images, "Fitting")
    draft = train([images[i] for i in rest], "Fitting with images held out")
    trials = run_trials(draft, [images[i] for i in held], mapper)
    locator = calibrated(train(images, "Fitting"), trials, len(held), options.missing == "hidden")

    size = np.median([picture.size for picture, _ in images], axis=0)
    others = [t.rival_score for t in trials], decoy_scores(draft, size, options.seed, mapper)
    scores = np.array([trial.score for trial in found_trials(trials)])
    # These features barely tell objects from clutter, so the weakest objects are given up.
    return with_threshold(
        locator, scores, others, missed=0.1, leeway=scores.std() / 2, caution=recipe.caution
    )


def _load(recipe: Recipe, labels: Labels, progress: Progress) -> tuple[bool, dict[int, Labelled]]:
    """Whether the model will see colour, and the pictures that fit, only as sharp as it needs."""
    sources = [image.source for image in labels]
    few = sources[:: len(sources) // 5 + 1] if recipe.uses_colour else []
    colour = any(read_image(source).ndim == 3 for source in few)

    def keep(index: int, picture: Picture) -> tuple[Labelled, float]:
        objects = labels.images[index].objects
        zooms = np.array([recipe.size / object_size(one.xy, picture.size) for one in objects])
        picture.forget_detail(3 * zooms.max())
        views = np.minimum(np.outer(zooms, picture.size), WIDEST * recipe.size).prod(axis=1)
        return (picture, objects), picture.nbytes + recipe.pixel_bytes * views.sum()

    return colour, dict(sorted(read_within(MEMORY_BUDGET, labels, colour, keep, progress).items()))


def _leaning(locator: Locator, shots: Shots, mapper: Mapper) -> Locator:
    """The locator with its pyramid's levels weighed by the learner that fitted it."""
    pyramid, few = locator.pyramid, shots.originals(_LEANING_IMAGES)
    scales = np.array([pyramid.scale(shot.view, shot.picture.size) for shot in few])
    if locator.summary.learner == "generative":
        slope, curve = generative_lean(scales)
    else:
        totals = np.array(list(mapper(partial(_level_totals, locator), few)))
        levels = np.log(pyramid.zooms) - np.log(pyramid.zooms).mean()
        slope, curve = conditional_lean(scales, levels, totals)
    return replace(locator, pyramid=replace(pyramid, lean=(float(slope), float(curve))))


def _level_totals(locator: Locator, shot: Shot) -> list[float]:
    """The total of each level, over the part of the image that the shot shows."""
    pyramid, stage = locator.pyramid, locator.search
    own = pyramid.scale(shot.view, shot.picture.size) + np.log(pyramid.zooms).mean()
    centre = shot.view.to_image((np.array(shot.view.size) - 1) / 2)
    totals = []
    for factor in pyramid.zooms / np.exp(own):
        canvas = View.whole(shot.view.size, similarity(factor), stage.model.appearance.multiple)
        view = View.around(centre, factor * shot.view.linear, canvas.size)
        totals.append(
            stage.look(shot.picture, view).beliefs(soft=locator.estimator != "best").total
        )
    return totals


def _background(design: Design, model: PartModel, colour: bool, job: tuple[int, Path]) -> Scene:
    pixels = background_pixels(design.shots.pyramid, model.appearance.multiple, colour, job)
    scene = model.appearance.observe(pixels)
    return design.shortlist(scene) if isinstance(design, Shortlisting) else scene


def _choose_tree(
    design: Design,
    options: Options,
    mapper: Mapper,
    teach: Callable[[PartModel, Sequence[Example]], Learned],
) -> tuple[Stage, Learned, str]:
    """Train on the tree that the options ask for: section 4.2 of the 2006 paper."""
    names = design.names
    if options.structure == "star":

        def stars() -> Iterator[tuple[float, Stage, Learned, str]]:
            for centre, name in enumerate(names):
                stage, examples = design.build(star(len(names), centre), mapper)
                learned = teach(stage.model, examples)
                choice = f"The most likely of {len(names)} stars is centred on {name}."
                yield mean_loss(learned.model, examples, mapper)[0], stage, learned, choice

        return min(stars(), key=lambda fitted: fitted[0])[1:]
    if options.tree is None:
        tree, choice = most_rigid_tree(design.costs()), "The tree is the most rigid spanning one."
    else:
        tree, choice = given_tree(names, options.tree), "The tree was given."
    stage, examples = design.build(tree, mapper)
    return stage, teach(stage.model, examples), choice


def example(
    scene: Scene, marks: Sequence[Mark | None], shot: Shot, anchors: Sequence[int], size: float
) -> Example:
    """An example that bars each part from the other objects' points of index ``anchors``."""
    anchors = list(anchors)
    excluded = others_states(
        scene, marks, shot.xy[anchors], shot.others[:, anchors], _CLEARANCE * size
    )
    return Example(scene, marks, excluded=excluded)


def offset_moments(offsets: np.ndarray, least: float, full: bool) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of ``(n, 2)`` offsets, widened by ``least`` along each axis."""
    covariance = np.cov(offsets.T, bias=True) if len(offsets) > 1 else np.zeros((2, 2))
    return offsets.mean(axis=0), (
        covariance if full else covariance * np.eye(2)
    ) + least**2 * np.eye(2)
