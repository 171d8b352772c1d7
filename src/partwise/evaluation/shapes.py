"""How well predictions keep the variation in shape, by generalised Procrustes analysis."""

from typing import NamedTuple

import numpy as np

from partwise.evaluation.counting import FOUND_WITHIN

FEWEST_OBJECTS = 5
_AXES = 3
_ROUNDS = 5
#: An object faces the other way if its mirror image leaves less than this share of the misfit.
_MIRRORED = 0.25


class ShapeAgreement(NamedTuple):
    """Predicted shapes against labelled ones.

    Attributes
    ----------
    variance_kept
        The predictions' Procrustes variance over the labels'. Noise raises it, and a pull towards
        the mean shape lowers it.
    slopes
        Of predicted on true scores, along the labels' first principal axes.
    mean, bias : (points, 2) arrays
        The labels' mean shape and the mean error, in pixels, with each object turned the way that
        they usually lie. NaN for a point that is never labelled.
    """

    objects: int
    variance_kept: float
    slopes: tuple[float, ...]
    mean: np.ndarray
    bias: np.ndarray

    @property
    def measures(self) -> dict[str, float]:
        slopes = {f"slope{axis}": slope for axis, slope in enumerate(self.slopes, 1)}
        return {"variance_kept": self.variance_kept} | slopes


def shape_agreement(truth: np.ndarray, predicted: np.ndarray) -> ShapeAgreement | None:
    """From ``(objects, points, 2)`` arrays, using the objects that are complete and were found.

    None if those are too few, or have no shape that varies.
    """
    labelled = np.isfinite(truth).all(axis=2).any(axis=0)
    if labelled.sum() < 3:
        return None
    true, guess = (xy[:, labelled] @ np.array([1, 1j]) for xy in (truth, predicted))
    sizes = np.ptp(truth[:, labelled], axis=1).max(axis=1)
    used = np.median(np.abs(guess - true), axis=1) < FOUND_WITHIN * sizes
    if used.sum() < FEWEST_OBJECTS:
        return None
    true, guess = true[used], guess[used]
    mirrored = _mirrored(_normalised(true))[:, None]
    true, guess = (np.where(mirrored, -points.conj(), points) for points in (true, guess))
    mean = _mean_shape(_normalised(true))
    true_residuals, residuals = _residuals(true, mean), _residuals(guess, mean)
    _, spreads, axes = np.linalg.svd(true_residuals, full_matrices=False)
    if not (count := min(int((spreads > 1e-3).sum()), _AXES)):
        return None
    covariances = ((residuals @ axes[:count].T) * (true_residuals @ axes[:count].T)).sum(axis=0)
    turns, centred = _turns(_normalised(true), mean), true - true.mean(axis=1, keepdims=True)
    averages = np.full((2, len(labelled)), complex(np.nan, np.nan))
    averages[:, labelled] = (np.array([centred, guess - true]) * turns).mean(axis=1)
    mean_xy, bias = np.stack([averages.real, averages.imag], axis=2)
    kept = float((residuals**2).sum() / (true_residuals**2).sum())
    slopes = tuple((covariances / spreads[:count] ** 2).tolist())
    return ShapeAgreement(len(true), kept, slopes, mean_xy, bias)


def _normalised(points: np.ndarray) -> np.ndarray:
    """Complex points about their centroid, at a centroid size of 1."""
    centred = points - points.mean(axis=-1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-12)


def _mirrored(shapes: np.ndarray) -> np.ndarray:
    """Which face the other way from most."""
    plain, flipped = (1 - np.abs(some @ shapes[0].conj()) ** 2 for some in (shapes, shapes.conj()))
    others = flipped < _MIRRORED * plain
    return ~others if others.mean() > 0.5 else others


def _turns(shapes: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The unit factor that turns each shape onto ``mean``."""
    return np.exp(1j * np.angle(shapes.conj() @ mean))[:, None]


def _mean_shape(shapes: np.ndarray) -> np.ndarray:
    mean = shapes[0]
    for _ in range(_ROUNDS):
        mean = _normalised((shapes * _turns(shapes, mean)).mean(axis=0))
    return mean * np.exp(-1j * np.angle(_turns(shapes, mean).sum()))


def _residuals(points: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Procrustes coordinates about their own average, as real rows."""
    shapes = _normalised(points)
    aligned = shapes * _turns(shapes, mean)
    return np.ascontiguousarray(aligned - aligned.mean(axis=0)).view(float)
