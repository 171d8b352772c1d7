"""Choosing the features and the passes on held-out images, then fitting them to everything."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from partwise.data.labels import Labels
from partwise.data.pose import TOLERANCE
from partwise.detector.closer_look import CloserLook
from partwise.detector.detector import Detector
from partwise.features import dino
from partwise.recipes.auto.plan import (
    FALLBACK_STEP,
    Plan,
    plan_closer,
    plan_dino,
    plan_scales,
    plan_search,
)
from partwise.recipes.auto.polish import Polisher
from partwise.recipes.auto.stages import train_stage
from partwise.recipes.auto.summary import described
from partwise.support.errors import InputError
from partwise.training.augmentation import AlignedViews
from partwise.training.pipeline import TrainingRun
from partwise.training.samples import Dataset, Resolution, Sample
from partwise.training.threshold import ThresholdRule
from partwise.training.validation import (
    ENOUGH_GROUPS,
    FoldModel,
    cross_validate,
    error,
    found_objects,
    gain,
    offsets_of,
    results_of,
)

#: A fold's model gets this share of the work of the final fit.
_FOLD_SHARE = 0.45
#: One choice is clearly better than another when its held-out error is below this share of it.
_CLEARLY = 0.85
#: DINOv2 is worth trying when more than this share of held-out points are wrong.
_STRUGGLING = 0.15
_TRIAL_VIEWS = 80
#: It makes prediction fifty times slower, so its gain must be this large, and this many standard
#: errors. The trial has fewer views and the classic search, and so understates it.
_LEAST_GAIN, _LEAST_ERRORS = 0.08, 1.3


@dataclass(frozen=True)
class _Plans:
    search: Plan
    closer: Plan

    @staticmethod
    def make(run: TrainingRun, deep: bool) -> "_Plans":
        settings = (
            run.statistics,
            run.options.effort,
            plan_dino(run.options.backbone) if deep else None,
        )
        return _Plans(plan_search(*settings), plan_closer(*settings))

    @property
    def deep(self) -> bool:
        return isinstance(self.closer.features, dino.Dino)


class Auto:
    """Templates under heavy-tailed springs, trained by conditional likelihood."""

    threshold = ThresholdRule(0.05, lambda scores: 0.1 * abs(float(np.median(scores))))

    def __init__(self, run: TrainingRun) -> None:
        self._run, self._plans = run, _Plans.make(run, deep=run.options.features == "deep")
        self.resolution = Resolution(self._plans.search.views.zoom, self._plans.closer.views.zoom)
        # With many points, each fold costs more and tells more.
        self.most_folds = 3 if len(run.labels.skeleton) <= 25 else 1

    def can_learn(self, labels: Labels) -> bool:
        return True

    def fit(
        self, dataset: Dataset, folds: Sequence[np.ndarray]
    ) -> tuple[Detector, list[FoldModel]]:
        plans, options, note = self._plans, self._run.options, None
        models = self._cross_validate(dataset, plans, folds)
        if not plans.deep:
            fallback = _fallback_score(models) if models else np.inf
            models = [one.having(_falling_back(one.detector, fallback)) for one in models]

        struggling = bool(models) and _wrong_share(models) > _STRUGGLING
        if (
            options.features == "auto"
            and struggling
            and options.effort >= 0.5
            and dino.is_installed()
        ):
            deep, note = self._try_dino(plans, models)
            if deep:
                plans, models = deep, self._cross_validate(dataset, deep, folds)
        if plans.deep:
            # DINOv2's features mind size little, and each further view costs much.
            fallback = _lowest_usual(models) if models else -np.inf

        # The search can stand alone only if it places every point.
        closer = not models or error(offsets_of(models, 0)) > _CLEARLY * error(offsets_of(models))
        detector = _falling_back(self._train(dataset, plans, dataset.samples, closer), fallback)
        if not closer:
            models = [one.having(replace(one.detector, refiners=())) for one in models]
        elif not plans.deep:
            detector, models = Polisher(self._run, plans.closer, dataset).polish(detector, models)
        needs_extra = struggling and not dino.is_installed()
        return described(detector, self._run, models, note, needs_extra), models

    def _cross_validate(
        self, dataset: Dataset, plans: _Plans, folds: Sequence[np.ndarray]
    ) -> list[FoldModel]:
        train = partial(self._train, dataset, plans, fold=True)
        return cross_validate(train, dataset, folds, self._run.mapper)

    def _train(
        self,
        dataset: Dataset,
        plans: _Plans,
        samples: Sequence[Sample],
        closer: bool = True,
        fold: bool = False,
    ) -> Detector:
        share, when = (_FOLD_SHARE, ", with images held out") if fold else (1.0, "")
        run = self._run
        stage, learned = train_stage(run, dataset, plans.search, samples, f"Search{when}", share)
        detector = Detector(
            run.labels.skeleton,
            dataset.colour,
            stage,
            plan_scales(run.statistics, plans.search),
            estimator="median",
            summary=learned.summary(),
        )
        if not closer:
            return detector
        return self._add_closer(detector, dataset, plans, samples, f"Closer look{when}", share)

    def _add_closer(
        self,
        detector: Detector,
        dataset: Dataset,
        plans: _Plans,
        samples: Sequence[Sample],
        title: str,
        share: float,
    ) -> Detector:
        stage, learned = train_stage(self._run, dataset, plans.closer, samples, title, share)
        hidden = np.array([sample.hidden for sample in samples])
        located = np.array([sample.located for sample in samples])
        assert isinstance(plans.closer.views, AlignedViews)
        look = CloserLook(
            stage,
            self._run.statistics.mean_shape,
            plans.closer.views.window,
            plans.search.views.zoom,
            (hidden & located).sum(axis=0) / np.maximum(hidden.sum(axis=0), 1),
        )
        return replace(detector, refiners=(look,), summary=learned.summary())

    def _try_dino(self, classic: _Plans, models: list[FoldModel]) -> tuple[_Plans | None, str]:
        """Swap in a quick deep closer look. Gives the deep plans if it is clearly better."""
        try:
            deep = _Plans.make(self._run, deep=True)
        except InputError as problem:
            return None, f"DINOv2 was not tried. {problem}"
        quick = replace(classic, closer=replace(deep.closer, distinct=_TRIAL_VIEWS))
        tried = np.cumsum([len(model.held) for model in models])
        models = models[: np.searchsorted(tried, ENOUGH_GROUPS) + 1]
        trials = [
            m.having(
                self._add_closer(m.detector, m.dataset, quick, m.samples, "Trying DINOv2", 0.35)
            )
            for m in models
        ]
        share, standard_error = gain(models, trials)
        note = f"A quick trial of DINOv2 changed the held-out error by {-share:+.0%}"
        if share > max(_LEAST_GAIN, _LEAST_ERRORS * standard_error):
            return deep, f"{note}, so it is used."
        return None, f"{note}, too little or too uncertain for its cost."


def _wrong_share(models: Sequence[FoldModel]) -> float:
    return float(np.mean(np.hypot(*offsets_of(models).T) > TOLERANCE))


def _lowest_usual(models: Sequence[FoldModel]) -> float:
    return float(np.quantile([result.search_score for result in found_objects(models)], 0.1) - 0.5)


def _fallback_score(models: Sequence[FoldModel]) -> float:
    """The search score below which the fallback scales are worth their time.

    It is found by searching the held-out images at the wrong size, and seeing which are harmed.
    """
    harmed, right = [], results_of(models)
    for factor in (1 / FALLBACK_STEP, FALLBACK_STEP):
        wrong = []
        for model in models:
            zooms = tuple(zoom * factor for zoom in model.detector.scales.zooms)
            shifted = replace(model.detector.scales, zooms=zooms, fallback_zooms=())
            wrong += model.having(replace(model.detector, scales=shifted)).results
        harmed += [
            after.search_score
            for before, after in zip(right, wrong, strict=True)
            if np.nanmean(after.errors) > 1.3 * np.nanmean(before.errors) + after.size / 200
        ]
    if len(harmed) > 0.4 * len(right):
        return np.inf
    return max(_lowest_usual(models), float(np.median(harmed)) if harmed else -np.inf)


def _falling_back(detector: Detector, score: float) -> Detector:
    return replace(detector, scales=replace(detector.scales, fallback_below=score))
