"""Fitting polishes, and keeping each only as far as it helps on held-out images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from partwise.detector.detector import Detector
from partwise.detector.polish import STRIP, Polish, describe_strip, draw_strip
from partwise.recipes.auto.plan import MOST_ZOOM
from partwise.recipes.auto.stages import StageTrainer
from partwise.training.augmentation import Augmenter
from partwise.training.photometric import relit
from partwise.training.samples import Sample
from partwise.training.validation import FoldModel, error, offsets_of, results_of

_RIDGE = 1.0
_VIEWS = 1000
#: Patches are magnified until points are off by this many of their pixels. Past the second
#: figure, a patch is too small to show the way.
_BEST_SCATTER, _MOST_SCATTER = 2.5, 6.0
#: The share of each step that is taken, and how many held-out points that belief is worth.
_USUAL_SHARE, _USUAL_WEIGHT = 0.7, 30


@dataclass(frozen=True)
class Polisher:
    closer: StageTrainer

    def polish(
        self, detector: Detector, fold_models: list[FoldModel]
    ) -> tuple[Detector, list[FoldModel]]:
        """Add ever sharper polishes to the detector and the folds', while each gains much."""
        zoom, usual = self.closer.plan.views.zoom, self.closer.run.statistics.sizes.usual
        sharpest = max(min(MOST_ZOOM * usual, self.closer.dataset.sharpest), zoom)
        for _ in range(3):
            off = self._typical_miss(fold_models) if fold_models else 0.8 / zoom
            patch_zoom = float(np.clip(_BEST_SCATTER / (1.3 * off), zoom, sharpest))
            scatter = max(1.3 * off * patch_zoom, 1.0)
            if scatter > _MOST_SCATTER:
                break
            fit = partial(self._fit, patch_zoom / zoom, scatter)
            share, gain, polishes = _USUAL_SHARE, 0.0, [fit(m.samples, 0.5) for m in fold_models]
            if fold_models:
                full = [
                    m.having(_then(m.detector, p, 1))
                    for m, p in zip(fold_models, polishes, strict=True)
                ]
                share, gain = _best_share(offsets_of(fold_models), offsets_of(full))
                if gain < 0.015:
                    break
            fold_models = [
                m.having(_then(m.detector, p, share))
                for m, p in zip(fold_models, polishes, strict=True)
            ]
            detector = _then(detector, fit(self.closer.dataset.samples, 1), share)
            if gain < 0.2:
                break
        return detector, fold_models

    def _typical_miss(self, fold_models: Sequence[FoldModel]) -> float:
        """The median held-out error, in the mean shape's units."""
        size = (
            np.median([result.size for result in results_of(fold_models)])
            / self.closer.run.statistics.sizes.usual
        )
        return max(float(np.median(np.hypot(*offsets_of(fold_models).T)) * size), 1e-6)

    def _fit(
        self, magnification: float, scatter: float, samples: Sequence[Sample], share: float
    ) -> Polish:
        """Learn from points that are off by ``scatter`` patch pixels along each axis."""
        run, points = self.closer.run, self.closer.plan.points
        augmenter = self.closer.augmenter(samples)
        thrift = min(1, np.sqrt(25 / len(points)))
        count = max(int(_VIEWS * share * run.options.effort * thrift), 100)
        chunks = [range(start, min(start + 25, count)) for start in range(0, count, 25)]
        weights: list[np.ndarray] = []
        for start in range(0, len(points), STRIP):
            job = partial(
                _scattered, augmenter, points[start : start + STRIP], magnification, scatter
            )
            descriptors, steps = map(np.hstack, zip(*run.mapper(job, chunks), strict=True))
            weights += run.mapper(_regress, list(zip(descriptors, steps, strict=True)))
            run.progress("Polish", len(weights), len(points))
        return Polish(
            magnification, np.array(weights), 3 * scatter, run.statistics.mean_shape.flip_indices
        )


def _then(detector: Detector, polish: Polish, share: float) -> Detector:
    partly = replace(polish, weights=polish.weights * np.float32(share), reach=polish.reach * share)
    return replace(detector, refiners=(*detector.refiners, partly))


def _best_share(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """The share of the step to take, and the share of the error that this removes."""
    best = min(np.linspace(0, 1.25, 11), key=lambda share: error(before + share * (after - before)))
    share = (len(before) * best + _USUAL_WEIGHT * _USUAL_SHARE) / (len(before) + _USUAL_WEIGHT)
    gain = 1 - error(before + share * (after - before)) / error(before)
    # A few points cannot show a gain of a tenth, which is what a polish usually brings.
    return float(share), (len(before) * gain + _USUAL_WEIGHT * 0.05) / (len(before) + _USUAL_WEIGHT)


def _scattered(
    augmenter: Augmenter, points: np.ndarray, magnification: float, scatter: float, numbers: range
) -> tuple[np.ndarray, np.ndarray]:
    """``[point, view]`` descriptors and steps; a step is NaN where the point is not seen."""
    descriptors, steps = [], []
    for sample, view, order, _, rng, _ in (augmenter[number] for number in numbers):
        own = order[points]
        step = rng.normal(size=(len(own), 2)) * scatter * np.exp(0.3 * rng.normal())
        xy = sample.xy[own] - step @ view.inverse.T / magnification
        strip = relit(draw_strip(sample.pyramid, xy, view.linear * magnification), rng)
        descriptors.append(describe_strip(strip))
        steps.append(np.where((sample.located & ~sample.hidden)[own, None], step, np.nan))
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
