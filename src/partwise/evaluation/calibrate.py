"""Measuring a locator on held-out images, and fitting its confidence to what happened."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from partwise.data.labels import Instance
from partwise.data.pose import TOLERANCE, object_size
from partwise.data.workers import Mapper
from partwise.features.picture import Picture
from partwise.model.calibration import PRIOR_WEIGHTS, Calibration, Evidence, logit, sigmoid
from partwise.model.locator import Locator

#: A picture and the objects labelled in it.
Labelled = tuple[Picture, Sequence[Instance]]

_MEDIAN_CHI_SQUARE = 1.386  # with two degrees of freedom


@dataclass(eq=False)
class Trial:
    """One held-out object, and what the locator made of it.

    Attributes
    ----------
    path : (passes, points, 2) array
        The points after the search and after each further pass.
    rival_score
        The score of the best finding in the same image that matches no label.
    """

    truth: Instance
    size: float
    path: np.ndarray
    evidence: Evidence
    score: float
    search_score: float
    rival_score: float

    @property
    def found(self) -> bool:
        """Whether the object itself was found, however well its parts were."""
        return bool(np.nanmedian(self.errors[-1]) < 4 * TOLERANCE * self.size)

    @property
    def errors(self) -> np.ndarray:
        """``(passes, points)`` distances in pixels; NaN where unlabelled."""
        return np.linalg.norm(self.path - self.truth.xy, axis=2)


def run_trials(
    locator: Locator, images: Iterable[Labelled], mapper: Mapper = map, rivals: bool = True
) -> list[Trial]:
    """One trial for each object. Looking for ``rivals`` takes a few times as long."""
    tried = mapper(partial(_try_image, locator, rivals), images)
    return [trial for some in tried for trial in some]


def _try_image(locator: Locator, rivals: bool, image: Labelled) -> list[Trial]:
    picture, objects = image
    sighting = locator.look(picture)
    findings = sighting.findings(len(objects) + 1) if rivals or len(objects) > 1 else []
    rival = findings[-1].score if len(findings) > len(objects) else -np.inf
    # As in real use, the best few are taken without knowing which are right.
    taken = findings[: len(objects)] if len(objects) > 1 else [sighting.finding()]
    trials, found = [], np.array([finding.xy for finding in taken])
    for truth in objects:
        finding = taken[np.nanmean(np.linalg.norm(found - truth.xy, axis=2), axis=1).argmin()]
        passes = finding.passes
        trials.append(
            Trial(
                truth,
                object_size(truth.xy, picture.size),
                np.array([one.xy for one in passes]),
                Evidence.of(finding, picture.size),
                finding.score,
                passes[0].score,
                rival,
            )
        )
    return trials


def calibrated(
    locator: Locator, trials: Sequence[Trial], images: int, missing_is_hidden: bool = True
) -> Locator:
    """The locator with its calibration and held-out errors set from trials on ``images`` images."""
    if not trials:
        return locator
    errors = np.array([trial.errors[-1] for trial in trials])
    counts = np.isfinite(errors).sum(axis=0)
    by_part = np.nansum(errors, axis=0) / np.maximum(counts, 1)
    summary = replace(
        locator.summary,
        heldout_images=images,
        heldout_error=float(np.nanmean(errors)),
        part_errors=tuple(float(e) if n else None for e, n in zip(by_part, counts, strict=True)),
    )
    calibration = _fit_calibration(trials, missing_is_hidden)
    return replace(locator, calibration=calibration, summary=summary)


def _fit_calibration(trials: Sequence[Trial], missing_is_hidden: bool) -> Calibration:
    seen = np.array([trial.truth.visible & trial.truth.located for trial in trials])
    right = np.array([trial.errors[-1] <= TOLERANCE * trial.size for trial in trials])
    cues = np.array([trial.evidence.cues for trial in trials])
    points = seen.shape[1]
    which = np.broadcast_to(np.eye(points), (len(trials), points, points))
    fitted = _logistic(
        np.concatenate([cues, which], axis=2)[seen],
        right[seen],
        centre=np.r_[PRIOR_WEIGHTS, np.zeros(points)],
        spread=np.r_[1.5, 0.3, 0.5, 0.7, np.full(points, 0.4)],
    )

    visible = np.array([trial.evidence.visible for trial in trials])
    judged = (visible < 1) & np.array([t.truth.located | missing_is_hidden for t in trials])
    odds = np.column_stack([np.ones(judged.sum()), logit(visible[judged])])
    intercept, slope = _logistic(odds, seen[judged], np.array([0, 0.7]), np.array([0.7, 0.25]))

    misses = np.array([trial.path[-1] - trial.truth.xy for trial in trials])[seen]
    moments = np.array([trial.evidence.moments for trial in trials])[seen]
    squares = (misses * np.linalg.solve(moments, misses[..., None])[..., 0]).sum(axis=1)
    inflation = np.median(np.r_[squares, _MEDIAN_CHI_SQUARE]) / _MEDIAN_CHI_SQUARE

    return Calibration(
        fitted[:-points], fitted[-points:], (float(intercept), float(slope)), float(inflation)
    )


def found_trials(trials: Sequence[Trial]) -> Sequence[Trial]:
    """The trials whose scores are those of real objects; all of them, if none is."""
    return [trial for trial in trials if trial.found] or trials


def _logistic(
    cues: np.ndarray, outcomes: np.ndarray, centre: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """Logistic regression under a Gaussian prior, which carries it when outcomes are few."""
    from scipy.optimize import minimize

    def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
        odds = cues @ (centre + spread * z)
        loss = (np.logaddexp(0, odds) - outcomes * odds).sum() + z @ z / 2
        return loss, spread * ((sigmoid(odds) - outcomes) @ cues) + z

    return centre + spread * minimize(objective, 0 * centre, jac=True, method="L-BFGS-B").x
