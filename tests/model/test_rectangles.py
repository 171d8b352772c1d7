import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from partwise.features.fourier import Fourier
from partwise.features.hog import TURNS
from partwise.features.skin import Skin
from partwise.model.rectangles import Rectangles


def rectangles(rbf=False):
    lift = Fourier.draw(16, 300, np.random.default_rng(0)) if rbf else None
    skin, turns = Skin(np.array([1, -1, 0], np.float32)), np.ones((2, TURNS), bool)
    return Rectangles(np.array([[8, 3, 2], [12, 2, 1]]), turns, 0.4, (True, False), skin, lift)


@pytest.mark.parametrize("rbf", [False, True])
@pytest.mark.parametrize("shape", [(30, 44, 3), (2, 2, 3)])
def test_scores_and_sums_agree_with_the_written_out_features(shape, rbf):
    rng, appearance = np.random.default_rng(0), rectangles(rbf)
    scene = appearance.observe(rng.integers(256, size=shape, dtype=np.uint8))
    weights = rng.normal(size=appearance.size).astype(np.float32)
    masses = [rng.random(states.shape, np.float32) for states in scene.states]
    sums, scores = appearance.expected(scene, masses), appearance.scores(weights, scene)
    for part, at in enumerate(appearance.spans):
        features = appearance.describe(scene, part, np.arange(len(masses[part])))
        assert_allclose(scores[part], features @ weights[at], atol=1e-4)
        assert_allclose(sums[at], masses[part] @ features, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("rbf", [False, True])
def test_a_pose_in_an_upside_down_image_has_the_same_features(rbf):
    noise = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    pixels, appearance = cv2.resize(noise, (96, 96), interpolation=cv2.INTER_CUBIC), rectangles(rbf)
    scenes = appearance.observe(pixels), appearance.observe(pixels[::-1, ::-1].copy())
    own, other = (scene.states[0] for scene in scenes)
    compared = 0
    for state in np.flatnonzero(abs(own.centres - 47.5 - 47.5j) < 6):
        opposite = other.turns == (own.turns[state] + TURNS // 2) % TURNS
        twins = np.flatnonzero(
            opposite & (abs(other.centres + own.centres[state] - 95 - 95j) < 0.01)
        )
        if len(twins):
            compared += 1
            assert_allclose(
                appearance.describe(scenes[0], 0, np.array([state])),
                appearance.describe(scenes[1], 0, twins[:1]),
                atol=0.003,
            )
    assert compared > 10
