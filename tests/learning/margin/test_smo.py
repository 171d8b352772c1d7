import numpy as np
import pytest
from candidate_toys import margin_optimum
from numpy.testing import assert_allclose

from partwise.learning.margin.working_set import WorkingSet, linear_svm


def overlapping(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(0.6, 1, (8, 5)), rng.normal(-0.6, 1, (6, 7, 5))


@pytest.mark.parametrize("seed", [0, 2, 3, 4])
def test_smo_matches_the_qp_when_images_are_at_their_bound(seed):
    positives, negatives = overlapping(seed)
    optimum, weights = margin_optimum(positives[:, None], negatives, 0.2)
    dual = WorkingSet(positives, 0.2)
    dual.add(negatives.reshape(-1, 5), np.repeat(np.arange(6), 7))
    dual.solve(1e-8)
    masses = dual.rows["mass"][8:].reshape(6, 7)
    full = np.isclose(masses.sum(axis=1), 0.2)
    assert ((masses[full] > 0).sum(axis=1) > 1).any(), "no full image shares its mass"
    assert masses.min() >= 0
    assert masses.sum(axis=1).max() <= 0.2 + 1e-12
    assert masses.sum() == pytest.approx(dual.rows["mass"][:8].sum())
    assert dual.dual(dual.weights()) == pytest.approx(optimum, rel=1e-6)
    assert_allclose(dual.weights(), weights, atol=1e-4)


def test_dropping_constraints_keeps_the_products():
    positives, negatives = overlapping(0)
    dual = WorkingSet(positives, 1.0)
    dual.add(negatives.reshape(-1, 5), np.arange(42))
    wanted = np.random.default_rng(0).random(50) < 0.5
    dual.keep(wanted)
    assert sorted(dual.rows["group"][8:]) == list(np.flatnonzero(wanted[8:]))
    kept = negatives.reshape(-1, 5)[dual.rows["group"][8:]]
    assert_allclose(dual.features[8:] + dual.centre, kept, atol=1e-6)
    assert_allclose(dual.gram, dual.features @ dual.features.T, atol=1e-5)


def test_an_ordinary_svm_has_the_widest_margin():
    weights, bias = linear_svm(np.array([[3.0, 0], [5, 1]]), np.array([[1.0, 0], [0, 4]]), 100)
    assert_allclose([*weights, bias], [1, 0, -2], atol=0.02)
