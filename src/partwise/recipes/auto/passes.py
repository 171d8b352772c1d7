"""Training one tree pass to its plan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from partwise.data.progress import Progress
from partwise.data.workers import Mapper
from partwise.features.dino import Dino
from partwise.learning.examples import Example, others_states
from partwise.learning.generative import estimate
from partwise.learning.stochastic import fit_stochastic
from partwise.learning.structure import given_tree, most_rigid_tree, offset_costs
from partwise.model.stage import Stage
from partwise.model.states import Grid
from partwise.model.templates import Templates
from partwise.recipes.auto.copies import CLEARANCE, AlignedViews, Copies
from partwise.recipes.auto.layout import Layout, build_model, lay_out
from partwise.recipes.auto.plan import Plan
from partwise.recipes.auto.subjects import Subject
from partwise.recipes.auto.survey import Survey
from partwise.recipes.learners import Learned, Schedule, learn
from partwise.recipes.options import Options

_NETWORK_BATCH = 4
#: Copies for the closed form, and for the learners that need all their examples at once.
_FIXED_COPIES = 120


@dataclass(frozen=True, eq=False)
class Examples:
    """Copies as a learner takes them, by number."""

    copies: Copies
    layout: Layout
    templates: Templates
    maps: dict[tuple[int, int], list[np.ndarray]]

    def __call__(self, number: int) -> Example:
        copy = self.copies.copy(number)
        maps = self.maps.get(copy.key) or self.templates.features.extract(self.copies.pixels(copy))
        scene, subject = self.templates.scene(maps), copy.subject
        points = copy.order[self.layout.points]
        xy, hidden = copy.xy[self.layout.points], subject.hidden[points]
        types = self.layout.types(xy, hidden)
        marks = []
        for part, grid in enumerate(scene.states):
            assert isinstance(grid, Grid)
            located = subject.located[points[part]]
            marks.append(grid.around(xy[part], types[part]) if located else None)
        theirs = copy.view.from_image(subject.others[:, points])
        excluded = others_states(scene, marks, xy, theirs, CLEARANCE * self.copies.views.zoom)
        return Example(scene, marks, frozenset(np.flatnonzero(hidden).tolist()), excluded)


@dataclass(frozen=True, eq=False)
class Trainer:
    """What all the passes of one training run share."""

    names: Sequence[str]
    survey: Survey
    options: Options
    mapper: Mapper
    progress: Progress

    def copies(self, plan: Plan, subjects: Sequence[Subject]) -> Copies:
        survey, variants = self.survey, None
        if plan.distinct:
            variants = max(round(plan.distinct / len(survey.shapes)), 1)
            # An even share of the objects, the same ones whichever are held out.
            count, wanted = len(survey.shapes), plan.distinct
            subjects = [s for s in subjects if s.number * wanted % count < wanted] or subjects
        seed = 2 * self.options.seed + isinstance(plan.views, AlignedViews)
        return Copies(subjects, plan.views, survey.symmetry or survey.frame.twins, seed, variants)

    def train(
        self, plan: Plan, subjects: Sequence[Subject], title: str, share: float = 1.0
    ) -> tuple[Stage, Learned]:
        """Fit a pass to some of the subjects, with a ``share`` of the planned examples."""
        copies = self.copies(plan, subjects)
        if isinstance(plan.features, Dino):
            self._fill_maps(plan, plan.features, copies)
        rng = np.random.default_rng(copies.seed)
        planned = int(plan.examples * share)
        everyone = int(np.clip(len(subjects), 300, 2000))
        xy, located, hidden = (array[:, plan.points] for array in copies.points(everyone))
        stride = plan.features.levels[0].stride
        if self.options.tree is not None and len(plan.points) == len(self.names):
            tree = given_tree(self.names, self.options.tree)
        else:
            tree = most_rigid_tree(
                offset_costs(np.where(located[..., None], xy, np.nan), stride / 2)
            )
        layout = lay_out(plan.points, tree, xy, hidden, plan.most_types, stride, rng)
        templates = Templates(plan.features, layout.counts, layout.hideable, plan.shrinkage)
        model = build_model(layout, templates, xy, hidden, isinstance(plan.views, AlignedViews))
        supply = Examples(copies, layout, templates, plan.maps)

        def report(_: str, done: float, total: float | None) -> None:
            self.progress(title, done, total)

        if self.options.learner in (None, "conditional") and not self.options.optimiser:
            first = list(self.mapper(supply, range(int(np.clip(planned / 12, 12, _FIXED_COPIES)))))
            coordinates = estimate(model, first, rng, self.mapper)
            del first
            # The closed form takes every tap for independent evidence, and so is far too sure.
            start = coordinates.generative.copy()
            start[: templates.size] *= 0.1
            model, objective = fit_stochastic(
                model.with_weights(start),
                supply,
                coordinates,
                ridge=plan.ridge,
                examples=planned,
                mapper=self.mapper,
                progress=report,
            )
            learned = Learned(model, "conditional", objective)
        else:
            fixed = list(self.mapper(supply, range(int(np.clip(planned / 8, 8, _FIXED_COPIES)))))
            schedule = Schedule(ridge=plan.ridge, steps=30)
            learned = learn(model, fixed, self.options, schedule, self.mapper, report)
        stage = Stage.of_points(learned.model, plan.points.tolist(), len(self.names))
        return replace(stage, twins=self.survey.frame.twins), learned

    def _fill_maps(self, plan: Plan, network: Dino, copies: Copies) -> None:
        numbers = range(len(copies.subjects) * (copies.variants or 1))
        needed = [number for number in numbers if copies.copy(number).key not in plan.maps]
        batches = [needed[i : i + _NETWORK_BATCH] for i in range(0, len(needed), _NETWORK_BATCH)]
        for done, maps in enumerate(self.mapper(partial(_maps, network, copies), batches), 1):
            plan.maps.update(maps)
            self.progress("Running the network", done, len(batches))


def _maps(
    network: Dino, copies: Copies, numbers: Sequence[int]
) -> dict[tuple[int, int], list[np.ndarray]]:
    batch = [copies.copy(number) for number in numbers]
    maps = network.extract_batch([copies.pixels(copy) for copy in batch])
    return {copy.key: own for copy, own in zip(batch, maps, strict=True)}
