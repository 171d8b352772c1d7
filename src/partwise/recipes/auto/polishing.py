"""Fitting polishes, and keeping each only as far as it helps on held-out images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from partwise.model.locator import Locator
from partwise.model.polish import STRIP, Polish, describe_strip, draw_strip
from partwise.recipes.auto.copies import Copies
from partwise.recipes.auto.distortions import relit
from partwise.recipes.auto.drafts import Draft, error, misses, trials_of
from partwise.recipes.auto.passes import Trainer
from partwise.recipes.auto.plan import MOST_ZOOM, Plan
from partwise.recipes.auto.subjects import Collection, Subject

_RIDGE = 1.0
_COPIES = 1000
#: Patches are magnified until points are off by this many of their pixels. Past the second
#: figure, a patch is too small to show the way.
_BEST_SCATTER, _MOST_SCATTER = 2.5, 6.0
#: The share of each step that is taken, and how many held-out points that belief is worth.
_USUAL_SHARE, _USUAL_WEIGHT = 0.7, 30


@dataclass(frozen=True)
class Polisher:
    trainer: Trainer
    closer: Plan
    collection: Collection

    def polish(self, locator: Locator, drafts: list[Draft]) -> tuple[Locator, list[Draft]]:
        """Add ever sharper polishes to the locator and its drafts, while each gains much."""
        zoom, usual = self.closer.views.zoom, self.trainer.survey.size
        sharpest = max(min(MOST_ZOOM * usual, self.collection.sharpest), zoom)
        for _ in range(3):
            off = self._typical_miss(drafts) if drafts else 0.8 / zoom
            patch_zoom = float(np.clip(_BEST_SCATTER / (1.3 * off), zoom, sharpest))
            scatter = max(1.3 * off * patch_zoom, 1.0)
            if scatter > _MOST_SCATTER:
                break
            fit = partial(self._fit, patch_zoom / zoom, scatter)
            share, gain, polishes = _USUAL_SHARE, 0.0, [fit(d.subjects, 0.5) for d in drafts]
            if drafts:
                full = [
                    d.having(_then(d.locator, p, 1)) for d, p in zip(drafts, polishes, strict=True)
                ]
                share, gain = _best_share(misses(drafts), misses(full))
                if gain < 0.015:
                    break
            drafts = [
                d.having(_then(d.locator, p, share)) for d, p in zip(drafts, polishes, strict=True)
            ]
            locator = _then(locator, fit(self.collection.subjects, 1), share)
            if gain < 0.2:
                break
        return locator, drafts

    def _typical_miss(self, drafts: Sequence[Draft]) -> float:
        """The median held-out error, in the frame's units."""
        size = np.median([trial.size for trial in trials_of(drafts)]) / self.trainer.survey.size
        return max(float(np.median(np.hypot(*misses(drafts).T)) * size), 1e-6)

    def _fit(
        self, magnification: float, scatter: float, subjects: Sequence[Subject], share: float
    ) -> Polish:
        """Learn from points that are off by ``scatter`` patch pixels along each axis."""
        trainer, points = self.trainer, self.closer.points
        copies = trainer.copies(self.closer, subjects)
        thrift = min(1, np.sqrt(25 / len(points)))
        count = max(int(_COPIES * share * trainer.options.effort * thrift), 100)
        chunks = [range(start, min(start + 25, count)) for start in range(0, count, 25)]
        weights: list[np.ndarray] = []
        for start in range(0, len(points), STRIP):
            job = partial(_scattered, copies, points[start : start + STRIP], magnification, scatter)
            descriptors, steps = map(np.hstack, zip(*trainer.mapper(job, chunks), strict=True))
            weights += trainer.mapper(_regress, list(zip(descriptors, steps, strict=True)))
            trainer.progress("Polish", len(weights), len(points))
        return Polish(magnification, np.array(weights), 3 * scatter, trainer.survey.frame.twins)


def _then(locator: Locator, polish: Polish, share: float) -> Locator:
    partly = replace(polish, weights=polish.weights * np.float32(share), reach=polish.reach * share)
    return replace(locator, refiners=(*locator.refiners, partly))


def _best_share(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """The share of the step to take, and the share of the error that this removes."""
    best = min(np.linspace(0, 1.25, 11), key=lambda share: error(before + share * (after - before)))
    share = (len(before) * best + _USUAL_WEIGHT * _USUAL_SHARE) / (len(before) + _USUAL_WEIGHT)
    gain = 1 - error(before + share * (after - before)) / error(before)
    # A few points cannot show a gain of a tenth, which is what a polish usually brings.
    return float(share), (len(before) * gain + _USUAL_WEIGHT * 0.05) / (len(before) + _USUAL_WEIGHT)


def _scattered(
    copies: Copies, points: np.ndarray, magnification: float, scatter: float, numbers: range
) -> tuple[np.ndarray, np.ndarray]:
    """``[point, copy]`` descriptors and steps; a step is NaN where the point is not seen."""
    descriptors, steps = [], []
    for subject, view, order, _, rng in map(copies.copy, numbers):
        own = order[points]
        step = rng.normal(size=(len(own), 2)) * scatter * np.exp(0.3 * rng.normal())
        xy = subject.xy[own] - step @ view.inverse.T / magnification
        strip = relit(draw_strip(subject.picture, xy, view.linear * magnification), rng)
        descriptors.append(describe_strip(strip))
        steps.append(np.where((subject.located & ~subject.hidden)[own, None], step, np.nan))
    return np.stack(descriptors, axis=1), np.stack(steps, axis=1, dtype=np.float32)


def _regress(problem: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    from scipy.linalg import solve

    descriptors, steps = problem
    seen = np.isfinite(steps[:, 0])
    if seen.sum() < 20:
        return np.zeros((descriptors.shape[1], 2), np.float32)
    mean = descriptors[seen, :-1].mean(axis=0)
    centred = descriptors[seen, :-1] - mean
    gram = centred.T @ centred
    gram[np.diag_indices_from(gram)] += _RIDGE * np.trace(gram) / len(gram) + 1e-3
    weights = solve(gram, centred.T @ steps[seen], assume_a="pos")
    return np.vstack([weights, -mean @ weights])
