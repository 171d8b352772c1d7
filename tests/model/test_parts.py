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
    scene = toy_example(model, rng).scene
    beliefs = model.beliefs(scene, soft=False)
    features = model.features(scene, beliefs.decode())
    assert beliefs.total == pytest.approx(model.weights @ features, abs=1e-3)


@pytest.mark.parametrize("heavy", [False, True])
def test_expected_features_match_enumeration(heavy):
    rng = np.random.default_rng(0)
    model = toy_model(rng, heavy, types=(1, 2, 1))
    scene = toy_example(model, rng).scene
    poses = itertools.product(*(range(np.prod(grid.shape)) for grid in scene.states))
    features = np.array([model.features(scene, pose) for pose in poses])
    beliefs = model.beliefs(scene, soft=True)
    assert beliefs.total == pytest.approx(logsumexp(features @ model.weights), abs=1e-3)
    expected = softmax(features @ model.weights) @ features
    assert_allclose(model.expected(scene, *beliefs.expectations()), expected, atol=1e-3)


@given(st.floats(1.5, 17.5), st.floats(1.5, 9.5))
def test_a_mark_averages_to_its_point(x, y):
    grid = Grid(2, 3, 5, 4)
    mark = grid.around(np.array([x, y]), 1)
    assert_allclose(mark.shares @ grid.place(mark.states), [x, y], atol=1e-4)
    assert (mark.states >= 15).all()
