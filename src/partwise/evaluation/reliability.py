"""Whether points are right as often as their confidence says."""

from typing import NamedTuple

import numpy as np

_BINS = 10


class Reliability(NamedTuple):
    """For each band of confidence that holds points: its mean, the share right, and the count."""

    stated: np.ndarray
    observed: np.ndarray
    counts: np.ndarray

    @staticmethod
    def of(confidence: np.ndarray, right: np.ndarray) -> "Reliability":
        bands = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
        counts = np.bincount(bands)
        used = counts > 0
        stated, observed = (np.bincount(bands, v)[used] / counts[used] for v in (confidence, right))
        return Reliability(stated, observed, counts[used])

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.abs(self.stated - self.observed) @ self.counts / max(self.counts.sum(), 1))
