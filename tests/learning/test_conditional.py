import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import finite_differences
from scipy.special import logsumexp
from toys import toy_example, toy_model

from partwise.learning.conditional import example_loss, fit_conditional, mean_loss
from partwise.learning.generative import estimate
from partwise.learning.stochastic import fit_stochastic
from partwise.model.states import Target


@pytest.mark.parametrize("heavy", [False, True])
@pytest.mark.parametrize(("unmarked", "hidden"), [((), ()), ((1,), ()), ((0, 2), (2,))])
def test_gradient_matches_finite_differences(heavy, unmarked, hidden):
    rng = np.random.default_rng(1)
    model = toy_model(rng, heavy)
    example = toy_example(model, rng, unmarked, hidden)
    example.excluded = {1: np.array([9, 10])}
    numeric = finite_differences(
        lambda weights: example_loss(model.with_weights(weights), example)[0], model.weights, 5e-3
    )
    assert_allclose(example_loss(model, example)[1], numeric, atol=5e-3, rtol=5e-3)


def test_an_unlabelled_part_is_summed_out():
    rng = np.random.default_rng(2)
    model = toy_model(rng)
    example = toy_example(model, rng)
    ends = [Target(np.array([state]), np.ones(1, np.float32)) for state in (3, 5)]
    example.targets = [ends[0], None, ends[1]]
    scores = [model.weights @ model.features(example.encoded, [3, state, 5]) for state in range(16)]
    expected = model.beliefs(example.encoded, soft=True).total - logsumexp(scores)
    assert example_loss(model, example)[0] == pytest.approx(expected, abs=1e-3)


def test_different_starts_reach_one_optimum():
    rng = np.random.default_rng(3)
    model = toy_model(rng)
    examples = [toy_example(model, rng) for _ in range(4)]
    coordinates = estimate(model, examples, rng)
    starts = coordinates.generative, coordinates.to_weights(np.zeros(model.size))
    (one, low), (other, also_low) = (
        fit_conditional(model.with_weights(start), examples, coordinates, ridge=0.3, steps=300)
        for start in starts
    )
    assert low == pytest.approx(also_low, rel=1e-3)
    assert_allclose(one.weights, other.weights, atol=0.1)


def test_stochastic_steps_approach_the_same_optimum():
    rng = np.random.default_rng(4)
    model = toy_model(rng, heavy=True)
    examples = [toy_example(model, rng) for _ in range(6)]
    coordinates = estimate(model, examples, rng)
    start = model.with_weights(coordinates.generative)
    _, optimum = fit_conditional(start, examples, coordinates, ridge=0.3, steps=200)
    fitted, reported = fit_stochastic(
        start, lambda number: examples[number % 6], coordinates, ridge=0.3, examples=2400
    )
    z = coordinates.from_weights(fitted.weights)
    reached = mean_loss(fitted, examples)[0] + 0.3 * (z @ z) / 2
    assert reached == pytest.approx(optimum, rel=0.01)
    assert reported == pytest.approx(reached, rel=0.05)
