"""Fitting a detector's confidence to what happened on held-out images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise.data.pose import TOLERANCE
from partwise.detector.calibration import PRIOR_WEIGHTS, Calibration, logit, sigmoid
from partwise.detector.detector import Detector
from partwise.training.validation import FoldModel, HeldOutResult, part_errors, results_of

_MEDIAN_CHI_SQUARE = 1.386  # with two degrees of freedom


def calibrated(
    detector: Detector, fold_models: Sequence[FoldModel], missing_is_hidden: bool
) -> Detector:
    """The detector with its calibration and its held-out errors set, if any were held out."""
    if not (results := [result for result in results_of(fold_models) if not result.taken]):
        return detector
    by_part = part_errors(fold_models, len(detector.skeleton)).tolist()
    summary = replace(
        detector.summary,
        heldout_images=sum(len(model.held) for model in fold_models),
        heldout_error=float(np.nanmean([result.errors for result in results])),
        part_errors=tuple(None if np.isnan(error) else error for error in by_part),
    )
    calibration = fit_calibration(results, missing_is_hidden)
    return replace(detector, calibration=calibration, summary=summary)


def fit_calibration(results: Sequence[HeldOutResult], missing_is_hidden: bool) -> Calibration:
    """Logistic maps for "right" and for "visible", and the scale of the covariance."""
    seen = np.array([result.truth.visible & result.truth.located for result in results])
    right = np.array([result.errors <= TOLERANCE * result.size for result in results])
    cues = np.array([result.evidence.cues for result in results])
    points = seen.shape[1]
    which = np.broadcast_to(np.eye(points), (len(results), points, points))
    fitted = fit_logistic(
        np.concatenate([cues, which], axis=2)[seen],
        right[seen],
        centre=np.r_[PRIOR_WEIGHTS, np.zeros(points)],
        spread=np.r_[1.5, 0.3, 0.5, 0.7, np.full(points, 0.4)],
    )

    visible = np.array([result.evidence.visible for result in results])
    judged = (visible < 1) & np.array([r.truth.located | missing_is_hidden for r in results])
    odds = np.column_stack([np.ones(judged.sum()), logit(visible[judged])])
    intercept, slope = fit_logistic(odds, seen[judged], np.array([0, 0.7]), np.array([0.7, 0.25]))

    misses = np.array([result.path[-1] - result.truth.xy for result in results])[seen]
    moments = np.array([result.evidence.moments for result in results])[seen]
    squares = (misses * np.linalg.solve(moments, misses[..., None])[..., 0]).sum(axis=1)
    inflation = np.median(np.r_[squares, _MEDIAN_CHI_SQUARE]) / _MEDIAN_CHI_SQUARE

    return Calibration(
        fitted[:-points], fitted[-points:], (float(intercept), float(slope)), float(inflation)
    )


def fit_logistic(
    cues: np.ndarray, outcomes: np.ndarray, centre: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """Logistic regression under a Gaussian prior, which carries it when outcomes are few."""
    from scipy.optimize import minimize

    def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
        odds = cues @ (centre + spread * z)
        loss = (np.logaddexp(0, odds) - outcomes * odds).sum() + z @ z / 2
        return loss, spread * ((sigmoid(odds) - outcomes) @ cues) + z

    return centre + spread * minimize(objective, 0 * centre, jac=True, method="L-BFGS-B").x
