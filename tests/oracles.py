"""Slow, obviously right versions of what the library does quickly."""

import itertools

import numpy as np
from scipy.special import logsumexp


def enumerate_poses(tree, unaries, tables):
    """Every pose as ``(poses, parts)`` flat states, with its score.

    ``tables[child]`` is the dense ``[parent state, child state]`` pair score.
    """
    poses = np.array(list(itertools.product(*(range(unary.size) for unary in unaries))))
    scores = sum(unary.ravel().astype(float)[poses[:, p]] for p, unary in enumerate(unaries))
    for parent, child in tree.edges:
        scores = scores + tables[child][poses[:, parent], poses[:, child]]
    return poses, scores


def enumerated_marginals(poses, scores, unaries):
    """Log Z, each pose's probability and each part's marginal."""
    log_z = logsumexp(scores)
    shares = np.exp(scores - log_z)
    marginals = [
        np.bincount(poses[:, p], shares, unary.size).reshape(unary.shape)
        for p, unary in enumerate(unaries)
    ]
    return log_z, shares, marginals


def finite_differences(function, point, step):
    """The central-difference gradient of a scalar function."""
    steps = step * np.eye(len(point))
    return np.array([(function(point + s) - function(point - s)) / (2 * step) for s in steps])
