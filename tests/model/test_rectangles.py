import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from partwise.features.fourier import Fourier
from partwise.features.hog import TURNS
from partwise.features.skin import Skin
from partwise.model.appearance.rectangles import Rectangles


def rectangles(rbf=False):
    lift = Fourier.draw(16, 300, np.random.default_rng(0)) if rbf else None
    skin, turns = Skin(np.array([1, -1, 0], np.float32)), np.ones((2, TURNS), bool)
    return Rectangles(np.array([[8, 3, 2], [12, 2, 1]]), turns, 0.4, (True, False), skin, lift)


@pytest.mark.parametrize("rbf", [False, True])
@pytest.mark.parametrize("shape", [(30, 44, 3), (2, 2, 3)])
def test_scores_and_sums_agree_with_the_written_out_features(shape, rbf):
    rng, appearance = np.random.default_rng(0), rectangles(rbf)
    encoded = appearance.encode(rng.integers(256, size=shape, dtype=np.uint8))
    weights = rng.normal(size=appearance.size).astype(np.float32)
    masses = [rng.random(states.shape, np.float32) for states in encoded.states]
    sums, scores = appearance.expected(encoded, masses), appearance.scores(weights, encoded)
    for part, at in enumerate(appearance.spans):
        features = appearance.describe(encoded, part, np.arange(len(masses[part])))
        assert_allclose(scores[part], features @ weights[at], atol=1e-4)
        assert_allclose(sums[at], masses[part] @ features, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("rbf", [False, True])
def test_a_pose_in_an_upside_down_image_has_the_same_features(rbf):
    noise = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    pixels, appearance = cv2.resize(noise, (96, 96), interpolation=cv2.INTER_CUBIC), rectangles(rbf)
    encoded_views = appearance.encode(pixels), appearance.encode(pixels[::-1, ::-1].copy())
    own, other = (encoded.states[0] for encoded in encoded_views)
    compared = 0
    for state in np.flatnonzero(abs(own.centres - 47.5 - 47.5j) < 6):
        opposite = other.turns == (own.turns[state] + TURNS // 2) % TURNS
        flip_indices = np.flatnonzero(
            opposite & (abs(other.centres + own.centres[state] - 95 - 95j) < 0.01)
        )
        if len(flip_indices):
            compared += 1
            assert_allclose(
                appearance.describe(encoded_views[0], 0, np.array([state])),
                appearance.describe(encoded_views[1], 0, flip_indices[:1]),
                atol=0.003,
            )
    assert compared > 10
