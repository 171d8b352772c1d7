"""Cutting planes: cached and warm-started, and the paper's two iterated SVMs."""

from collections.abc import Sequence

import numpy as np

from partwise.data.workers import Mapper
from partwise.learning.margin.certificate import Certificate
from partwise.learning.margin.problem import Hardest, Problem
from partwise.learning.margin.working_set import WorkingSet

#: Solves for which a negative with no mass stays cached.
_PATIENCE = 4
_POSES_PER_IMAGE = 6
#: How far from the best weights towards the cached problem's the oracle looks.
_STEP = 0.4


def cutting_plane(problem: Problem, certificate: Certificate, mapper: Mapper = map) -> None:
    """Add each image's best negatives, then re-solve the cached dual from where it was."""
    cache = WorkingSet(problem.positive_features, problem.penalty)
    hardest = problem.hardest(problem.model, mapper, most=_POSES_PER_IMAGE)
    step = 1.0
    while not certificate.finished:
        _add(cache, hardest)
        cache.solve(max(certificate.gap, certificate.tolerance) / 20)
        cache.keep(cache.rows["idle"] < _PATIENCE)
        cached = cache.weights()
        # The cached optimum swings about. Planes found nearer the best weights cut deeper.
        z = certificate.weights + step * (cached - certificate.weights)
        scores = cache.features @ z.astype(np.float32) + cache.centre @ z
        floors = cache.tops(scores, len(problem.negatives)) + certificate.tolerance / 20
        hardest = problem.hardest(problem.model_at(z), mapper, floors, _POSES_PER_IMAGE)
        certificate.report(z, hardest, cache.dual(cached))
        step = _STEP if any(one.poses for one in hardest) else 1.0


def iterated_svm(
    problem: Problem, certificate: Certificate, mapper: Mapper = map, *, remember: bool
) -> None:
    """Train an SVM afresh on each image's hardest negative, find new ones, and repeat.

    That is ISVM-1, which need not converge. ISVM-2 also ``remember``s the support vectors. The
    paper keeps only negatives with a positive loss, which loses those on the margin.
    """
    chosen = WorkingSet(problem.positive_features, problem.penalty)
    hardest = problem.hardest(problem.model, mapper)
    while not certificate.finished:
        chosen.keep((chosen.rows["mass"] > 0) & remember)
        chosen.reset()
        _add(chosen, hardest)
        chosen.solve(certificate.tolerance / 4)
        z = chosen.weights()
        hardest = problem.hardest(problem.model_at(z), mapper)
        certificate.report(z, hardest, chosen.dual(z))


def _add(cache: WorkingSet, hardest: Sequence[Hardest]) -> None:
    features = [row for one in hardest for row in one.features]
    if features:
        counts = [len(one.features) for one in hardest]
        cache.add(np.array(features), np.repeat(np.arange(len(hardest)), counts))
