"""Ramanan and Sminchisescu's 2D model: an edge template on each point, joined by springs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from partwise.data.labels import Labels
from partwise.data.progress import Progress
from partwise.data.workers import Mapper
from partwise.evaluation.calibrate import Labelled
from partwise.features.edges import EdgePatches
from partwise.inference.tree import Tree
from partwise.learning.examples import Example
from partwise.learning.structure import offset_costs
from partwise.model.joints import Joint
from partwise.model.locator import Locator
from partwise.model.parts import PartModel
from partwise.model.springs import Springs
from partwise.model.stage import Stage
from partwise.model.states import Grid
from partwise.model.templates import Templates
from partwise.recipes.learners import Schedule
from partwise.recipes.options import Options
from partwise.recipes.shots import Shot, take_shots
from partwise.recipes.single_pass import Recipe, example, fit_single_pass, offset_moments

#: The points' span in view pixels.
_SIZE = 120.0
#: Pixels between positions in training. Searches use half of it, at four times the cost.
_STRIDE = 4
_PIXEL_BYTES = 2
_SHRINKAGE = 1.0
#: A few dozen images cannot fix 484 weights a part, so jittered copies bring them up to this many.
_VIEWS = 300
_SCHEDULE = Schedule(ridge=0.5, steps=15, rates=(0.4, 0.1))
#: A tilted spring is summed over this many of the labels' standard deviations.
_REACH = 6.0


def fit(labels: Labels, options: Options, mapper: Mapper, progress: Progress) -> Locator:
    design = partial(Patches, labels.skeleton.names, options)
    # Broad patches also match a little way off an object; a higher threshold rejects such echoes.
    recipe = Recipe(
        design, _SCHEDULE, _SIZE, _PIXEL_BYTES, uses_colour=False, for_search=_finer, caution=0.5
    )
    return fit_single_pass(recipe, labels, options, mapper, progress)


def _finer(model: PartModel) -> PartModel:
    assert isinstance(model.appearance, Templates)
    return replace(model, appearance=replace(model.appearance, features=EdgePatches(_STRIDE // 2)))


class Patches:
    """A part for each point."""

    def __init__(self, names: Sequence[str], options: Options, images: Sequence[Labelled]) -> None:
        count = len(names)
        self.names = names
        self._templates = Templates(
            EdgePatches(_STRIDE), (1,) * count, (False,) * count, _SHRINKAGE
        )
        rulers = np.transpose(np.triu_indices(count, 1))
        rulers = rulers[:: len(rulers) // 5000 + 1]
        self.shots = take_shots(images, rulers, _SIZE, self._templates.multiple)
        self.choices = [f"Objects are seen {self.shots.size:.0f} pixels across."]
        self._least = self.shots.least_spread(options.spread, _STRIDE)
        self.shots = self.shots.padded(_VIEWS, options.seed)
        self._full = options.covariance == "full"

    def costs(self) -> np.ndarray:
        return offset_costs(self.shots.xy, self._least)

    def build(self, tree: Tree, mapper: Mapper) -> tuple[Stage, list[Example]]:
        xy = self.shots.xy
        pairs = tuple(
            None if parent < 0 else self._spring(xy[:, part] - xy[:, parent])
            for part, parent in enumerate(tree.parents)
        )
        stage = Stage.of_points(
            PartModel(tree, self._templates, pairs), range(len(tree)), len(tree)
        )
        return stage, list(mapper(self._example, self.shots.all))

    def _spring(self, offsets: np.ndarray) -> Springs | Joint:
        offsets = offsets[np.isfinite(offsets[:, 0])]
        if len(offsets):
            rest, covariance = offset_moments(offsets, self._least, self._full)
        else:
            rest, covariance = np.zeros(2), np.eye(2) * (self.shots.size / 2) ** 2
        if not self._full:
            return Springs(rest[None], np.sqrt(np.diag(covariance))[None], np.zeros((1, 1)))
        # Each end of a label is shared among the cells around it.
        corners = 2 * _STRIDE * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
        return Joint(rest, covariance, _REACH).covering((offsets[:, None] + corners).reshape(-1, 2))

    def _example(self, shot: Shot) -> Example:
        scene = self._templates.observe(shot.pixels())
        grid = scene.states[0]
        assert isinstance(grid, Grid)
        marks = [grid.around(xy, 0) for xy in shot.xy]
        return example(scene, marks, shot, range(len(marks)), self.shots.size)
