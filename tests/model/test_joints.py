"""Turning and tilted springs, against sums over every pose."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import enumerate_poses, enumerated_marginals
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal, vonmises
from toys import toy_joint

from partwise.inference.tree import Beliefs, Tree
from partwise.model.pairwise.joints import Bend, Joint
from partwise.model.states import Grid

CHAIN = Tree((-1, 0, 1))
GRIDS = [Grid(3, 4, 5, 2, turning=True), Grid(5, 3, 3, 2, turning=True), Grid(1, 6, 9, 2)]


def all_pairs(grid):
    return np.indices((np.prod(grid.shape),) * 2).reshape(2, -1)


def dense(joint, weights, grid):
    """``[parent, child]`` scores and features, worked out with complex numbers and no windows."""
    parents, children = all_pairs(grid)
    (s, y, x), (_, v, u) = (np.unravel_index(states, grid.shape) for states in (parents, children))
    offsets = ((u - x) + 1j * (v - y)) * grid.stride / np.exp(2j * np.pi * s / grid.types)
    gaps = np.column_stack([offsets.real, offsets.imag]) - joint.rest
    near = (gaps * np.linalg.solve(joint.covariance, gaps.T).T).sum(axis=1) <= joint.reach**2
    features = joint.features(grid, grid, parents, children).astype(float)
    scores = np.where(near | (offsets == 0), features @ weights, -np.inf)
    states = np.prod(grid.shape)
    return scores.reshape(states, states), features.reshape(states, states, -1)


def problem(seed, grid, spread):
    rng = np.random.default_rng(seed)
    joints = [toy_joint(rng, grid.turning, full=part == 1) for part in (1, 2)]
    weights = [j.estimate(None).weights + rng.normal(0, 0.3, j.size) for j in joints]
    links = [None] + [j.link(w, grid, grid) for j, w in zip(joints, weights, strict=True)]
    tables = [dense(j, w, grid) for j, w in zip(joints, weights, strict=True)]
    unaries = [rng.uniform(-spread / 2, spread / 2, grid.shape).astype("f4") for _ in range(3)]
    for unary in unaries:
        unary[rng.random(grid.shape) < 0.1] = -np.inf
    poses, scores = enumerate_poses(CHAIN, unaries, [None] + [table for table, _ in tables])
    return unaries, links, [features for _, features in tables], poses, scores


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("spread", [4, 1000])
def test_log_z_marginals_and_moments_equal_enumeration(seed, grid, spread):
    unaries, links, features, poses, scores = problem(seed, grid, spread)
    log_z, shares, expected = enumerated_marginals(poses, scores, unaries)
    beliefs = Beliefs(CHAIN, unaries, links, soft=True)
    marginals, moments = beliefs.expectations()
    assert beliefs.total == pytest.approx(log_z, abs=1e-3)
    assert_allclose(marginals, expected, atol=1e-3)
    for parent, child in CHAIN.edges:
        truth = shares @ features[child - 1][poses[:, parent], poses[:, child]]
        assert_allclose(moments[child], truth, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("soft", [False, True])
def test_best_pose_and_state_totals_equal_enumeration(grid, soft):
    unaries, links, _, poses, scores = problem(5, grid, 30)
    beliefs = Beliefs(CHAIN, unaries, links, soft)
    reduce = logsumexp if soft else np.max
    for part, totals in enumerate(beliefs.state_totals()):
        truth = [reduce(scores[poses[:, part] == state]) for state in range(totals.size)]
        assert_allclose(totals.ravel(), truth, atol=1e-3)
    if not soft:
        assert_allclose(beliefs.decode(), poses[scores.argmax()])


def test_a_message_over_many_blocks_equals_the_dense_sum():
    rng = np.random.default_rng(0)
    grid, joint = Grid(2, 23, 29, 2, turning=True), toy_joint(rng, True)
    weights = joint.estimate(None).weights
    table, link = dense(joint, weights, grid)[0], joint.link(weights, grid, grid)
    child = rng.normal(0, 5, grid.shape).astype("f4")
    message = link.send_up(child, soft=True)
    assert_allclose(message.ravel(), logsumexp(table + child.ravel(), axis=1), atol=1e-3)
    mass = softmax(rng.normal(0, 20, grid.shape)).astype("f4")
    expected = mass.ravel() @ softmax(table + child.ravel(), axis=1)
    assert_allclose(link.spread(child, message, mass)[0].ravel(), expected, atol=1e-4)


@pytest.mark.parametrize("part", range(3))
def test_a_constant_added_to_a_potential_leaves_the_marginals(part):
    unaries, links, *_ = problem(1, GRIDS[0], 6)
    before = Beliefs(CHAIN, unaries, links, soft=True)
    unaries = [unary + 300 * (p == part) for p, unary in enumerate(unaries)]
    after = Beliefs(CHAIN, unaries, links, soft=True)
    assert after.total == pytest.approx(before.total + 300, abs=1e-3)
    assert_allclose(after.expectations()[0], before.expectations()[0], atol=1e-4)


def test_some_pose_fits_a_grid_smaller_than_the_spring():
    joint, grid = Joint(np.array([90.0, 0]), np.eye(2), 3.0), Grid(1, 2, 2, 4)
    link = joint.link(joint.estimate(None).weights, grid, grid)
    assert np.isfinite(link.send_up(np.zeros(grid.shape, "f4"), soft=True)).all()


@pytest.mark.parametrize("concentration", [0.3, 9.0])
def test_weights_stand_for_a_gaussian_and_a_von_mises(concentration):
    rng, grid = np.random.default_rng(2), GRIDS[0]
    covariance = np.array([[5.0, 2], [2, 3]])
    joint = Joint(np.array([3.0, -1]), covariance, 9.0, True, Bend(0.7, concentration))
    start = joint.estimate(None).weights
    assert_allclose(joint.learned(start)[1], covariance)
    assert_allclose(joint.bend.learned(start[-2:]), [0.7, concentration])

    weights = start + rng.normal(0, 0.2, joint.size)
    parents, children = all_pairs(grid)
    above, below = (states // 20 * 2 * np.pi / 3 for states in (parents, children))
    offsets = (grid.place(children) - grid.place(parents)) @ [1, 1j] / np.exp(1j * above)
    mean, kappa = joint.bend.learned(weights[-2:])
    density = vonmises.logpdf(below - above, kappa, mean) + multivariate_normal.logpdf(
        np.column_stack([offsets.real, offsets.imag]), *joint.learned(weights)
    )
    assert np.ptp(joint.features(grid, grid, parents, children) @ weights - density) < 1e-3


def test_a_bend_is_fitted_across_the_wrap_with_variance_one_over_kappa():
    angles = np.angle(np.exp(1j * np.random.default_rng(0).normal(np.pi - 0.05, 0.2, 4000)))
    bend = Bend.fitted(angles, 1e-6)
    assert bend.concentration == pytest.approx(vonmises.fit(angles, fscale=1)[0], rel=1e-3)
    assert_allclose([bend.rest, 1 / bend.concentration], [np.pi - 0.05, 0.04], rtol=0.06)
