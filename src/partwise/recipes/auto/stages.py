"""Training one tree pass to its plan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from partwise.detector.stage import Stage
from partwise.features.dino import Dino
from partwise.learning.examples import Example, others_states
from partwise.learning.structure import given_tree, most_rigid_tree, offset_costs
from partwise.model.appearance.templates import Templates
from partwise.model.states import Grid
from partwise.recipes.auto.part_types import PartTypes, build_model, cluster_types
from partwise.recipes.auto.plan import Plan, plan_scales
from partwise.support.progress import retitled
from partwise.training.augmentation import CLEARANCE, AlignedViews, Augmenter
from partwise.training.learners import Learned, Schedule, learn
from partwise.training.negatives import encode_backgrounds
from partwise.training.pipeline import TrainingRun
from partwise.training.samples import Dataset, Sample

_DINO_BATCH = 4


@dataclass(frozen=True, eq=False)
class ExampleSupply:
    """Augmented views as a learner takes them, by number."""

    augmenter: Augmenter
    part_types: PartTypes
    templates: Templates
    maps: dict[tuple[int, int], list[np.ndarray]]

    def __call__(self, number: int) -> Example:
        one, points, features = (
            self.augmenter[number],
            self.part_types.points,
            self.templates.features,
        )
        maps = self.maps.get(one.key) or features.extract(self.augmenter.pixels(one))
        encoded, xy, hidden = self.templates.from_maps(maps), one.xy[points], one.hidden[points]
        types, located = self.part_types.types(xy, hidden), one.sample.located[one.order[points]]
        targets = []
        for part, grid in enumerate(encoded.states):
            assert isinstance(grid, Grid)
            targets.append(grid.around(xy[part], types[part]) if located[part] else None)
        reach = CLEARANCE * self.augmenter.views.zoom
        excluded = others_states(encoded, targets, xy, one.others[:, points], reach)
        return Example(encoded, targets, frozenset(np.flatnonzero(hidden).tolist()), excluded)


def augmenter_for(run: TrainingRun, plan: Plan, samples: Sequence[Sample]) -> Augmenter:
    statistics, variants = run.statistics, None
    if plan.distinct:
        count = len(statistics.shapes)
        variants = max(round(plan.distinct / count), 1)
        # An even share of the objects, the same ones whichever are held out.
        samples = [
            s for s in samples if s.number * plan.distinct % count < plan.distinct
        ] or samples
    seed = 2 * run.options.seed + isinstance(plan.views, AlignedViews)
    mirror = bool(statistics.symmetry)
    return Augmenter(samples, plan.views, statistics.flip_indices, mirror, seed, variants)


def train_stage(
    run: TrainingRun,
    dataset: Dataset,
    plan: Plan,
    samples: Sequence[Sample],
    title: str,
    share: float = 1.0,
) -> tuple[Stage, Learned]:
    """Fit a pass to some of the samples, with a ``share`` of the planned examples."""
    augmenter, names = augmenter_for(run, plan, samples), run.labels.skeleton.names
    if isinstance(plan.features, Dino):
        _store_maps(run, plan, plan.features, augmenter)
    rng = np.random.default_rng(augmenter.seed)
    views = [augmenter[number] for number in range(int(np.clip(len(samples), 300, 2000)))]
    xy, labelled, hidden = (
        np.array([getattr(one, name) for one in views])[:, plan.points]
        for name in ("xy", "labelled", "hidden")
    )
    stride = plan.features.levels[0].stride
    if run.options.tree is not None and len(plan.points) == len(names):
        tree = given_tree(names, run.options.tree)
    else:
        tree = most_rigid_tree(offset_costs(labelled, stride / 2))
    part_types = cluster_types(plan.points, tree, xy, hidden, plan.most_types, stride, rng)
    templates = Templates(plan.features, part_types.counts, part_types.hideable, plan.shrinkage)
    model = build_model(part_types, templates, xy, hidden, isinstance(plan.views, AlignedViews))
    scales = plan_scales(run.statistics, plan)
    learned = learn(
        model,
        ExampleSupply(augmenter, part_types, templates, plan.maps),
        run.options,
        Schedule(ridge=plan.ridge, examples=int(plan.examples * share)),
        rng,
        run.mapper,
        retitled(run.progress, title),
        encode_backgrounds(run.backgrounds, model, scales, dataset.colour, run.mapper),
    )
    stage = Stage.of_points(learned.model, plan.points.tolist(), len(names))
    return replace(stage, flip_indices=run.statistics.mean_shape.flip_indices), learned


def _store_maps(run: TrainingRun, plan: Plan, dino: Dino, augmenter: Augmenter) -> None:
    numbers = range(len(augmenter.samples) * (augmenter.variants or 1))
    needed = [number for number in numbers if augmenter[number].key not in plan.maps]
    batches = [needed[i : i + _DINO_BATCH] for i in range(0, len(needed), _DINO_BATCH)]
    for done, maps in enumerate(run.mapper(partial(_maps, dino, augmenter), batches), 1):
        plan.maps.update(maps)
        run.progress("Running DINOv2", done, len(batches))


def _maps(
    dino: Dino, augmenter: Augmenter, numbers: Sequence[int]
) -> dict[tuple[int, int], list[np.ndarray]]:
    batch = [augmenter[number] for number in numbers]
    maps = dino.extract_batch([augmenter.pixels(one) for one in batch])
    return {one.key: own for one, own in zip(batch, maps, strict=True)}
