import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from toys import toy_example, toy_model

from partwise.data.transforms import View
from partwise.detector.detection import decode
from partwise.detector.hints import NO_HINTS
from partwise.detector.nbest import distinct_poses, runners_up
from partwise.detector.stage import Heatmaps, Stage


def heatmaps_of(model, encoded, unaries):
    view = View(np.eye(2), np.zeros(2), (8, 4))
    return Heatmaps(Stage.of_points(model, range(3), 3), view, encoded, unaries)


@pytest.mark.parametrize("seed", range(4))
def test_each_pose_is_the_best_new_one_by_enumeration(seed):
    rng = np.random.default_rng(seed)
    model = toy_model(rng, heavy=True, types=(1, 2, 1))
    encoded = toy_example(model, rng).encoded
    heatmaps = heatmaps_of(model, encoded, model.unaries(encoded))
    states = np.array(list(itertools.product(*(range(np.prod(g.shape)) for g in encoded.states))))
    all_scores = np.array([model.features(encoded, pose) @ model.weights for pose in states])
    all_xy = heatmaps.points(states)

    poses, scores = distinct_poses(decode(heatmaps, NO_HINTS, "best"), 50, 2.5)
    unused = np.ones(all_xy.shape[:2], bool)
    for xy, score in zip(poses, scores, strict=True):
        best = np.where(unused.any(axis=1), all_scores, -np.inf).argmax()
        assert_allclose(xy, all_xy[best])
        assert score == pytest.approx(all_scores[best], abs=1e-3)
        unused &= np.linalg.norm(all_xy - xy, axis=2) > 2.5
    assert len(poses) > 2 and not unused.any()


@pytest.mark.parametrize("second_peak", [29, 10])
def test_only_a_pass_that_is_unsure_has_runners_up(second_peak):
    model = toy_model(np.random.default_rng(0), heavy=True, types=(1, 1, 1))
    model = model.with_weights(np.zeros(model.size))
    encoded = model.appearance.encode(np.zeros((4, 40), np.uint8))
    unaries = model.unaries(encoded)
    for unary in unaries:
        unary[0, 0, 0] = 30
    unaries[2][0, 1, 15] = second_peak
    detection = decode(heatmaps_of(model, encoded, unaries), NO_HINTS, "best")
    rivals = runners_up(detection, 2, 1)
    if second_peak == 10:
        assert not rivals
        return
    (rival,) = rivals
    assert_allclose(rival.xy, [*detection.xy[:2], [30.5, 2.5]])
    assert rival.score == pytest.approx(detection.score - 1 / 3)
    assert rival.certainty(3)[1][2] == pytest.approx(1 / (1 + np.e), abs=0.02)
