"""A prior over the scales of the search.

A model is trained at the object's own scale, so nothing in it makes the levels' scores
comparable: a finer level holds more places, and more thin clutter, to match.
"""

import numpy as np

#: How far the conditional fit may stray from the generative one, as standard deviations.
_TRUST = np.array([10.0, 30.0])
#: Added to the variance of the labels' log scales, of which there may be just one.
_LEAST_VARIANCE = 0.15**2


def generative_scale_prior(scales: np.ndarray) -> np.ndarray:
    """`SearchScales.prior` for a Gaussian over the labels' log ``scales``, and any position."""
    precision = 1 / (scales.var() + _LEAST_VARIANCE)
    # A level's positions grow with the square of its zoom, and share one unit of probability.
    return np.array([scales.mean() * precision - 2, precision])


def conditional_scale_prior(
    scales: np.ndarray, levels: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """`SearchScales.prior` under which the labels' log ``scales`` are likeliest given their images.

    ``totals`` holds each image's score at each of the log scales ``levels``.
    """
    from scipy.optimize import minimize
    from scipy.special import logsumexp, softmax

    start, within = generative_scale_prior(scales), np.clip(scales, levels.min(), levels.max())
    features = np.column_stack([levels, -(levels**2) / 2])
    order = levels.argsort()
    observed = np.array([np.interp(within, levels[order], f[order]).sum() for f in features.T])

    def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
        prior = start + _TRUST * z
        scores = totals + features @ prior
        loss = logsumexp(scores, axis=1).sum() - observed @ prior + z @ z / 2
        return loss, _TRUST * (softmax(scores, axis=1).sum(axis=0) @ features - observed) + z

    return start + _TRUST * minimize(objective, np.zeros(2), jac=True, method="L-BFGS-B").x
