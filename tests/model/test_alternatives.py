import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from toys import toy_example, toy_model

from partwise.data.transforms import View
from partwise.model.alternatives import distinct_poses, rivals_of
from partwise.model.finding import find
from partwise.model.hints import NO_HINTS
from partwise.model.stage import Sight, Stage


def sight_of(model, scene, unaries):
    view = View(np.eye(2), np.zeros(2), (8, 4))
    return Sight(Stage.of_points(model, range(3), 3), view, scene, unaries)


@pytest.mark.parametrize("seed", range(4))
def test_each_pose_is_the_best_new_one_by_enumeration(seed):
    rng = np.random.default_rng(seed)
    model = toy_model(rng, heavy=True, types=(1, 2, 1))
    scene = toy_example(model, rng).scene
    sight = sight_of(model, scene, model.unaries(scene))
    states = np.array(list(itertools.product(*(range(np.prod(g.shape)) for g in scene.states))))
    all_scores = np.array([model.features(scene, pose) @ model.weights for pose in states])
    all_xy = sight.points(states)

    poses, scores = distinct_poses(find(sight, NO_HINTS, "best"), 50, 2.5)
    unused = np.ones(all_xy.shape[:2], bool)
    for xy, score in zip(poses, scores, strict=True):
        best = np.where(unused.any(axis=1), all_scores, -np.inf).argmax()
        assert_allclose(xy, all_xy[best])
        assert score == pytest.approx(all_scores[best], abs=1e-3)
        unused &= np.linalg.norm(all_xy - xy, axis=2) > 2.5
    assert len(poses) > 2 and not unused.any()


@pytest.mark.parametrize("second_peak", [29, 10])
def test_only_a_pass_in_doubt_has_rivals(second_peak):
    model = toy_model(np.random.default_rng(0), heavy=True, types=(1, 1, 1))
    model = model.with_weights(np.zeros(model.size))
    scene = model.appearance.observe(np.zeros((4, 40), np.uint8))
    unaries = model.unaries(scene)
    for unary in unaries:
        unary[0, 0, 0] = 30
    unaries[2][0, 1, 15] = second_peak
    finding = find(sight_of(model, scene, unaries), NO_HINTS, "best")
    rivals = rivals_of(finding, 2, 1)
    if second_peak == 10:
        assert not rivals
        return
    (rival,) = rivals
    assert_allclose(rival.xy, [*finding.xy[:2], [30.5, 2.5]])
    assert rival.score == pytest.approx(finding.score - 1 / 3)
    assert rival.certainty(3)[1][2] == pytest.approx(1 / (1 + np.e), abs=0.02)
