"""The search and the closer look of one choice of features, trained together as a detector."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from partwise.detector.closer_look import CloserLook
from partwise.detector.detector import Detector
from partwise.features.dino import Dino
from partwise.recipes.auto.plan import Plan, plan_scales
from partwise.recipes.auto.stages import StageTrainer
from partwise.training.augmentation import AlignedViews
from partwise.training.pipeline import TrainingRun
from partwise.training.samples import Dataset, Sample
from partwise.training.validation import FoldModel, cross_validate

#: A fold's model gets this share of the work of the final fit.
_FOLD_SHARE = 0.45


class Passes:
    def __init__(self, run: TrainingRun, dataset: Dataset, search: Plan, closer: Plan) -> None:
        self.run, self.dataset, self.deep = run, dataset, isinstance(closer.features, Dino)
        self.search, self.closer = (StageTrainer(run, dataset, plan) for plan in (search, closer))

    def cross_validate(self, folds: Sequence[np.ndarray]) -> list[FoldModel]:
        return cross_validate(partial(self.train, fold=True), self.dataset, folds, self.run.mapper)

    def train(self, samples: Sequence[Sample], closer: bool = True, fold: bool = False) -> Detector:
        """A detector with templates, and with no closer look unless ``closer``."""
        share, when = (_FOLD_SHARE, ", with images held out") if fold else (1.0, "")
        stage, learned = self.search.fit(samples, f"Search{when}", share)
        detector = Detector(
            self.run.labels.skeleton,
            self.dataset.colour,
            stage,
            plan_scales(self.run.statistics, self.search.plan),
            estimator="median",
            summary=learned.summary(),
        )
        return (
            self.with_closer(detector, samples, f"Closer look{when}", share) if closer else detector
        )

    def with_closer(
        self,
        detector: Detector,
        samples: Sequence[Sample],
        title: str,
        share: float,
        distinct: int | None = None,
    ) -> Detector:
        """The detector with a newly trained closer look in place of its refiners."""
        stage, learned = self.closer.fit(samples, title, share, distinct)
        hidden = np.array([sample.hidden for sample in samples])
        located = np.array([sample.located for sample in samples])
        views = self.closer.plan.views
        assert isinstance(views, AlignedViews)
        look = CloserLook(
            stage,
            self.run.statistics.mean_shape,
            views.window,
            self.search.plan.views.zoom,
            (hidden & located).sum(axis=0) / np.maximum(hidden.sum(axis=0), 1),
        )
        return replace(detector, refiners=(look,), summary=learned.summary())
