import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from toys import toy_example, toy_model

from partwise.model.states import Grid


@given(st.integers(0, 10**6), st.booleans())
def test_best_score_is_weights_times_features(seed, heavy):
    rng = np.random.default_rng(seed)
    model = toy_model(rng, heavy)
    encoded = toy_example(model, rng).encoded
    beliefs = model.beliefs(encoded, soft=False)
    features = model.features(encoded, beliefs.decode())
    assert beliefs.total == pytest.approx(model.weights @ features, abs=1e-3)


@pytest.mark.parametrize("heavy", [False, True])
def test_expected_features_match_enumeration(heavy):
    rng = np.random.default_rng(0)
    model = toy_model(rng, heavy, types=(1, 2, 1))
    encoded = toy_example(model, rng).encoded
    poses = itertools.product(*(range(np.prod(grid.shape)) for grid in encoded.states))
    features = np.array([model.features(encoded, pose) for pose in poses])
    beliefs = model.beliefs(encoded, soft=True)
    assert beliefs.total == pytest.approx(logsumexp(features @ model.weights), abs=1e-3)
    expected = softmax(features @ model.weights) @ features
    assert_allclose(model.expected(encoded, *beliefs.expectations()), expected, atol=1e-3)


@given(st.floats(1.5, 17.5), st.floats(1.5, 9.5))
def test_a_mark_averages_to_its_point(x, y):
    grid = Grid(2, 3, 5, 4)
    target = grid.around(np.array([x, y]), 1)
    assert_allclose(target.shares @ grid.place(target.states), [x, y], atol=1e-4)
    assert (target.states >= 15).all()
