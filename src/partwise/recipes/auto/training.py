"""Training from start to finish: plan, try on held-out images, choose, then fit everything."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from partwise.data.errors import InputError
from partwise.data.labels import Labels
from partwise.data.pose import TOLERANCE
from partwise.data.progress import Progress
from partwise.data.workers import Mapper
from partwise.evaluation.calibrate import calibrated, found_trials, run_trials
from partwise.evaluation.presence import with_threshold
from partwise.evaluation.splits import groups, held_out_folds
from partwise.features import dino
from partwise.model.closer import CloserLook
from partwise.model.locator import Locator
from partwise.recipes.auto import account
from partwise.recipes.auto.copies import AlignedViews
from partwise.recipes.auto.drafts import Draft, error, gain, misses, trials_of
from partwise.recipes.auto.passes import Trainer
from partwise.recipes.auto.plan import (
    SPARE_STEP,
    Plan,
    plan_closer,
    plan_network,
    plan_pyramid,
    plan_search,
)
from partwise.recipes.auto.polishing import Polisher
from partwise.recipes.auto.subjects import Collection, Subject, collect, usual_redness
from partwise.recipes.auto.survey import Survey, survey_labels
from partwise.recipes.decoys import DECOYS, decoy_scores
from partwise.recipes.options import Options

#: A draft gets this share of the work of the final fit.
_DRAFT_SHARE = 0.45
#: Folds are held out in turn until this many separate groups of images have been tried, since the
#: images of one recording or subject succeed or fail together.
_ENOUGH_GROUPS = 7
#: One choice is clearly better than another when its held-out error is below this share of it.
_CLEARLY = 0.85
#: The network is worth trying when more than this share of held-out points are wrong.
_STRUGGLING = 0.15
_PROBE_COPIES = 80
#: It makes prediction fifty times slower, so its gain must be this large, and this many standard
#: errors. The trial has fewer copies and the classic search, and so understates it.
_LEAST_GAIN, _LEAST_ERRORS = 0.08, 1.3


def fit(labels: Labels, options: Options, mapper: Mapper, progress: Progress) -> Locator:
    survey = survey_labels(labels, options.mirror)
    plans = _Plans.make(survey, options, deep=options.features == "deep")
    zooms = plans.search.views.zoom, plans.closer.views.zoom
    collection = collect(labels, survey, zooms, options.missing == "hidden", progress)
    run = _Run(Trainer(labels.skeleton.names, survey, options, mapper, progress), collection)

    folds = _folds(collection, options)
    drafts = run.drafts(plans, folds)

    if not plans.deep:
        doubt = _size_doubt(drafts) if drafts else np.inf
        drafts = [draft.having(_doubting(draft.locator, doubt)) for draft in drafts]

    struggling = bool(drafts) and np.mean(np.hypot(*misses(drafts).T) > TOLERANCE) > _STRUGGLING
    network_note = None
    if options.features == "auto" and struggling and options.effort >= 0.5 and dino.is_installed():
        deep_plans, network_note = run.probe_network(plans, drafts)
        if deep_plans:
            plans, drafts = deep_plans, run.drafts(deep_plans, folds)
    if plans.deep:
        # The network's features mind size little, and each further view costs much.
        doubt = _lowest_usual(drafts) if drafts else -np.inf

    # The search can stand alone only if it places every point.
    closer = not drafts or error(misses(drafts, 0)) > _CLEARLY * error(misses(drafts))
    locator = _doubting(run.locator(plans, collection.subjects, closer=closer), doubt)
    if not closer:
        drafts = [draft.having(replace(draft.locator, refiners=())) for draft in drafts]
    elif not plans.deep:
        locator, drafts = Polisher(run.trainer, plans.closer, collection).polish(locator, drafts)

    locator = run.calibrate(locator, drafts)
    summary = replace(
        locator.summary,
        choices=account.choices(locator, survey, labels, collection, network_note),
        advice=account.advice(locator, labels, struggling and not dino.is_installed()),
    )
    digests = np.unique(np.array([s.picture.digest for s in collection.subjects], np.uint64))
    redness = usual_redness(labels) if locator.colour else locator.redness
    return replace(locator, summary=summary, training_digests=digests, redness=redness)


def _folds(collection: Collection, options: Options) -> list[np.ndarray]:
    labels = collection.labels
    numbers = groups(labels, collection.thumbnails)
    folds = held_out_folds(labels, numbers, np.random.default_rng(options.seed))
    tried = np.cumsum([len(np.unique(numbers[fold])) for fold in folds])
    wanted = np.searchsorted(tried, _ENOUGH_GROUPS * min(options.effort, 1)) + 1
    # With many points, each draft costs more and tells more.
    return folds[: min(wanted, 3 if len(labels.skeleton) <= 25 else 1)]


def _lowest_usual(drafts: Sequence[Draft]) -> float:
    scores = [trial.search_score for trial in found_trials(trials_of(drafts))]
    return float(np.quantile(scores, 0.1) - 0.5)


def _size_doubt(drafts: Sequence[Draft]) -> float:
    """The search score below which the spare sizes are worth their time.

    It is found by searching the held-out images at the wrong size, and seeing which are harmed.
    """
    harmed, right = [], trials_of(drafts)
    for factor in (1 / SPARE_STEP, SPARE_STEP):
        wrong = []
        for draft in drafts:
            pyramid = draft.locator.pyramid
            shifted = replace(pyramid, zooms=tuple(z * factor for z in pyramid.zooms), spare=())
            wrong += draft.having(replace(draft.locator, pyramid=shifted)).trials
        harmed += [
            after.search_score
            for before, after in zip(right, wrong, strict=True)
            if np.nanmean(after.errors[-1]) > 1.3 * np.nanmean(before.errors[-1]) + after.size / 200
        ]
    if len(harmed) > 0.4 * len(right):
        return np.inf
    return max(_lowest_usual(drafts), float(np.median(harmed)) if harmed else -np.inf)


def _doubting(locator: Locator, doubt: float) -> Locator:
    return replace(locator, pyramid=replace(locator.pyramid, doubt=doubt))


@dataclass(frozen=True)
class _Plans:
    search: Plan
    closer: Plan

    @staticmethod
    def make(survey: Survey, options: Options, deep: bool) -> "_Plans":
        network = plan_network(options.backbone) if deep else None
        effort = options.effort
        return _Plans(plan_search(survey, effort, network), plan_closer(survey, effort, network))

    @property
    def deep(self) -> bool:
        return isinstance(self.closer.features, dino.Dino)


@dataclass(frozen=True)
class _Run:
    trainer: Trainer
    collection: Collection

    def locator(
        self, plans: _Plans, subjects: Sequence[Subject], closer: bool = True, draft: bool = False
    ) -> Locator:
        share, when = (_DRAFT_SHARE, ", with images held out") if draft else (1.0, "")
        stage, learned = self.trainer.train(plans.search, subjects, f"Search{when}", share)
        locator = Locator(
            self.collection.labels.skeleton,
            self.collection.colour,
            stage,
            plan_pyramid(self.trainer.survey, plans.search),
            estimator="median",
            summary=learned.summary(),
        )
        if not closer:
            return locator
        return self._looking_closer(locator, plans, subjects, f"Closer look{when}", share)

    def _looking_closer(
        self, locator: Locator, plans: _Plans, subjects: Sequence[Subject], title: str, share: float
    ) -> Locator:
        stage, learned = self.trainer.train(plans.closer, subjects, title, share)
        hidden = np.array([subject.hidden for subject in subjects])
        located = np.array([subject.located for subject in subjects])
        assert isinstance(plans.closer.views, AlignedViews)
        look = CloserLook(
            stage,
            self.trainer.survey.frame,
            plans.closer.views.window,
            plans.search.views.zoom,
            (hidden & located).sum(axis=0) / np.maximum(hidden.sum(axis=0), 1),
        )
        return replace(locator, refiners=(look,), summary=learned.summary())

    def drafts(self, plans: _Plans, folds: Sequence[np.ndarray]) -> list[Draft]:
        train = partial(self.locator, plans, draft=True)
        return [Draft.holding_out(f, train, self.collection, self.trainer.mapper) for f in folds]

    def probe_network(self, classic: _Plans, drafts: list[Draft]) -> tuple[_Plans | None, str]:
        """Swap a quick deep closer look into drafts. Gives deep plans if it is clearly better."""
        try:
            deep = _Plans.make(self.trainer.survey, self.trainer.options, deep=True)
        except InputError as problem:
            return None, f"DINOv2 was not tried. {problem}"
        quick = replace(classic, closer=replace(deep.closer, distinct=_PROBE_COPIES))
        tried = np.cumsum([len(draft.held) for draft in drafts])
        drafts = drafts[: np.searchsorted(tried, _ENOUGH_GROUPS) + 1]
        probes = [
            d.having(self._looking_closer(d.locator, quick, d.subjects, "Trying DINOv2", 0.35))
            for d in drafts
        ]
        share, standard_error = gain(drafts, probes)
        note = f"A quick trial of DINOv2 changed the held-out error by {-share:+.0%}"
        if share > max(_LEAST_GAIN, _LEAST_ERRORS * standard_error):
            return deep, f"{note}, so it is used."
        return None, f"{note}, too little or too uncertain for its cost."

    def calibrate(self, locator: Locator, drafts: Sequence[Draft]) -> Locator:
        """Set the confidence, and the threshold for "no object"."""
        trials, options = trials_of(drafts), self.trainer.options
        images = sum(len(draft.held) for draft in drafts)
        locator = calibrated(locator, trials, images, options.missing == "hidden")
        survey = self.trainer.survey
        size = np.minimum(survey.image_size, 6 * survey.size)
        decoys = decoy_scores(locator, size, options.seed, self.trainer.mapper)
        if trials:
            scores = np.array([trial.score for trial in found_trials(trials)])
        else:
            # With nothing held out, only the fitted images show what an object scores.
            pictures = self.collection.whole(range(min(len(self.collection.labels), 5)))
            found = [locator.look(picture).finding() for picture, _ in pictures]
            scores = np.array([finding.score for finding in found])
            scores -= (scores - np.median(decoys)) / 3
        # The best thing that is not an object, in a few of the user's own images.
        some = range(0, len(self.collection.labels), len(self.collection.labels) // DECOYS + 1)
        rivals = run_trials(locator, self.collection.whole(some), self.trainer.mapper)
        others, leeway = ([t.rival_score for t in rivals], decoys), 0.1 * abs(np.median(scores))
        return with_threshold(locator, scores, others, missed=0.05, leeway=leeway)
