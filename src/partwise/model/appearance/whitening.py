"""The closed-form template: a linear discriminant between a part and the background."""

import numpy as np


class Background:
    """A Gaussian over the descriptors of arbitrary places.

    Parameters
    ----------
    samples : (n, length) array
    shrinkage
        The share of the mean variance that is added to the covariance before inverting it.

    Attributes
    ----------
    whitening : (length, length) array
        The covariance's symmetric inverse square root.
    """

    def __init__(self, samples: np.ndarray, shrinkage: float = 0.0) -> None:
        self.mean = samples.mean(axis=0)
        centred = samples - self.mean
        variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        floor = shrinkage * variances.mean() + 1e-6
        self.whitening = (axes / np.sqrt(np.maximum(variances, 0) + floor)) @ axes.T

    @property
    def basis(self) -> np.ndarray:
        """Takes a template and bias over whitened descriptors to one over the descriptors."""
        basis = np.eye(len(self.mean) + 1, dtype=np.float32)
        basis[:-1, :-1], basis[:-1, -1] = self.whitening, -self.whitening @ self.mean
        return basis

    def templates(self, sums: np.ndarray) -> np.ndarray:
        """``w = covariance^-1 (part mean - background mean)``, equation (10) of the 2006 paper.

        Each row of ``sums`` is a part's summed descriptors, then their count. Each row of the
        result is w, then the bias that makes the score a log-likelihood ratio; zero if unseen.
        """
        seen = sums[:, -1:] > 0
        white = (sums[:, :-1] / np.where(seen, sums[:, -1:], 1) - self.mean) @ self.whitening * seen
        return np.column_stack([white, -(white**2).sum(axis=1) / 2]) @ self.basis
