"""From a model's own certainty to probabilities that hold on images it has not seen."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from partwise.data.pose import TOLERANCE, object_size
from partwise.detector.detection import Detection

#: Calibration weights before any held-out evidence, in the order of `Evidence.cues`.
PRIOR_WEIGHTS = np.array([0.0, 0.6, 0.0, 0.0])


def sigmoid(x: np.ndarray | float) -> np.ndarray:
    return (1 + np.tanh(np.asarray(x) / 2)) / 2


def logit(p: np.ndarray) -> np.ndarray:
    """Log-odds, no more extreme than a few hundred labels could confirm."""
    return np.log((p + 1e-3) / (1 - p + 1e-3))


class Evidence(NamedTuple):
    """What a detection says about each of its points.

    Attributes
    ----------
    visible
        The model's probability that the point is visible.
    cues : (points, 4) array
        A constant; the log-odds that the point is within tolerance; the log of its spread, and of
        how far the later passes moved it, each against the tolerance.
    moments : (points, 2, 2) array
    """

    visible: np.ndarray
    cues: np.ndarray
    moments: np.ndarray

    @staticmethod
    def of(detection: Detection, image_size: tuple[int, int]) -> "Evidence":
        radius = TOLERANCE * object_size(detection.xy, image_size)
        visible, near, moments = detection.certainty(radius)
        # The search leaves NaN for a point that it does not place.
        moved = np.fmax(np.hypot(*(detection.xy - detection.passes[0].xy).T), 0) / radius
        spread = np.sqrt(moments[:, 0, 0] + moments[:, 1, 1]) / radius
        cues = np.ones((len(near), 4))
        cues[:, 1], cues[:, 2], cues[:, 3] = logit(near), np.log(spread), np.log1p(moved)
        return Evidence(visible, cues, moments)


@dataclass(frozen=True, eq=False)
class Calibration:
    """Logistic maps fitted on held-out images.

    Attributes
    ----------
    weights, offsets
        The log-odds that a visible point is right: ``cues @ weights`` plus the point's offset.
    visibility
        The intercept and slope applied to the model's log-odds that a point is visible.
    inflation
        The factor from the model's second moments to real squared errors.
    threshold, softness
        The score at which an object is as likely there as not, and the change in score that
        multiplies those odds by e. None if unknown.
    presence_curve
        The same two for the question whether the image has any object. It is more lenient, since
        the best answer need not be told from pieces and reflections of other objects.
    """

    weights: np.ndarray = field(default_factory=lambda: PRIOR_WEIGHTS)
    offsets: np.ndarray = field(default_factory=lambda: np.zeros(1))
    visibility: tuple[float, float] = (0.0, 1.0)
    inflation: float = 1.0
    threshold: float | None = None
    softness: float = 1.0
    presence_curve: tuple[float, float] | None = None

    def presence(self, score: float) -> float:
        """The probability that a detection with this score is an object at all."""
        if self.presence_curve is None:
            return 1.0
        return float(sigmoid((score - self.presence_curve[0]) / self.presence_curve[1]))

    def least_score(self, probability: float | None = None) -> float | None:
        """The score at which a detection is an object with this probability, by default a half.

        None if no threshold was learned.
        """
        if self.threshold is None or probability is None:
            return self.threshold
        with np.errstate(divide="ignore"):
            log_odds = np.log(probability) - np.log1p(-probability)
        return float(self.threshold + self.softness * log_odds)

    def visible(self, evidence: Evidence) -> np.ndarray:
        intercept, slope = self.visibility
        calibrated = sigmoid(intercept + slope * logit(evidence.visible))
        return np.where(evidence.visible < 1, calibrated, 1.0)

    def right(self, evidence: Evidence) -> np.ndarray:
        """The probability that each point, if visible, is within tolerance."""
        return sigmoid(evidence.cues @ self.weights + self.offsets)
