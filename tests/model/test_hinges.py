"""Inference over candidates, against enumeration."""

from functools import partial

import numpy as np
import pytest
from candidate_toys import (
    candidate_model,
    candidate_scene,
    distance,
    every_pose,
    pose_features,
    potts,
)
from numpy.testing import assert_allclose
from oracles import enumerated_marginals

from partwise.detector.hidden_parts import HiddenOffsets
from partwise.inference.tree import Tree
from partwise.model.pairwise.hinges import Hinge

PAIRS = {
    "potts": potts,
    "nothing valid": partial(potts, density=0),
    "linear": partial(distance, power=1, cap=None),
    "quadratic": partial(distance, power=2, cap=None),
    "truncated linear": partial(distance, power=1, cap=1.5),
    "truncated quadratic": partial(distance, power=2, cap=1.5),
}


def enumerated(seed, pair, sign, hideable=True, **sizes):
    rng = np.random.default_rng(seed)
    count = sizes.pop("count", 4)
    model = candidate_model(rng, PAIRS[pair], hideable=hideable, **sizes)
    weights = model.weights.copy()
    for _, at in model.pair_terms.values():
        weights[at][:-3] = sign * np.abs(weights[at][:-3])
    model = model.with_weights(weights)
    encoded = candidate_scene(model, rng, count)
    poses = every_pose(encoded)
    features = pose_features(model, encoded, poses)
    return model, encoded, poses, features, features @ model.weights


@pytest.mark.parametrize("hideable", [True, False])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("pair", PAIRS)
def test_max_sum_equals_enumeration(pair, sign, hideable):
    for seed in range(3):
        model, encoded, poses, _, scores = enumerated(seed, pair, sign, hideable)
        beliefs = model.beliefs(encoded, soft=False)
        close = partial(assert_allclose, rtol=1e-5, atol=1e-4)
        close(beliefs.total, scores.max())
        close(model.features(encoded, beliefs.decode()) @ model.weights, scores.max())
        totals = beliefs.state_totals()
        for part, state in np.ndindex(len(totals), len(totals[0])):
            best = scores[poses[:, part] == state].max()
            pose = beliefs.decode_through(part, state, totals)
            assert pose[part] == state
            close([totals[part][state], scores[(poses == pose).all(axis=1)][0]], best)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("pair", PAIRS)
def test_posterior_equals_enumeration(pair, sign):
    model, encoded, poses, features, scores = enumerated(5, pair, sign)
    beliefs = model.beliefs(encoded, soft=True)
    log_z, shares, marginals = enumerated_marginals(poses, scores, model.unaries(encoded))
    assert_allclose(beliefs.total, log_z, rtol=1e-5, atol=1e-4)
    found, pairs = beliefs.expectations()
    assert_allclose(found, marginals, atol=2e-4)
    assert_allclose(np.exp(np.array(beliefs.state_totals()) - log_z), marginals, atol=2e-4)
    assert_allclose(model.expected(encoded, found, pairs), shares @ features, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("soft", [False, True])
def test_crowded_planes_are_swept_to_the_same_result(soft):
    rng = np.random.default_rng(0)
    model = candidate_model(rng, partial(potts, density=0.02), Tree((-1, 0)), hideable=False)
    parent, child = candidate_scene(model, rng, 600).states
    scores = rng.normal(size=600).astype(np.float32)
    i, j = np.indices((600, 600)).reshape(2, -1)
    table = 3 * model.pairs[1].features(parent, child, i, j)[:, 0].reshape(600, 600) + scores
    link = model.pairs[1].link(np.array([3, 0, 0, 0], np.float32), parent, child)
    expected = np.log(np.exp(table).sum(axis=1)) if soft else table.max(axis=1)
    assert_allclose(link.send_up(scores, soft), expected, rtol=1e-5)


def test_the_hinge_is_found_and_hidden_parts_rest_on_it():
    rng = np.random.default_rng(0)
    upper = np.exp(1j * rng.uniform(-3, 3, 200))
    lower = upper * np.exp(1j * rng.uniform(-0.5, 1.5, 200))
    hinge = Hinge.fitted((0 * upper, upper), (20 * upper + 15 * lower, lower), 30, 4)
    assert_allclose([hinge.on_parent, hinge.on_child], [(20, 0), (-15, 0)], atol=1e-3)
    assert hinge.rest == pytest.approx(0.5, abs=0.1)

    model = candidate_model(rng, tree=Tree((-1, 0)))
    encoded, hidden_offsets = candidate_scene(model, rng), HiddenOffsets(model.tree, (None, hinge))
    poses = np.array([[0, 3], [3, 1], [3, 3]])
    elbows = (
        hidden_offsets.place(encoded, poses, 0, 20),
        hidden_offsets.place(encoded, poses, 1, -15),
    )
    assert np.isfinite(elbows).all()
    assert_allclose(*elbows, atol=1e-2)
    assert_allclose(elbows[0][:1], encoded.states[0].place(np.array([0]), 20), atol=1e-4)
