import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from partwise.features.bars import FAINT, bar_responses

BOX = np.array([[24, 8]])


def stripe(left, middle, right):
    """An upright bar 8 pixels wide, centred on the cells of column 8."""
    pixels = np.full((64, 64), left, np.uint8)
    pixels[:, 30:38], pixels[:, 38:] = middle, right
    return pixels


def downwards(pixels):
    return bar_responses(pixels, BOX, 4, 4)[0, 1, 4]


@pytest.mark.parametrize("shape", [(4, 4), (32, 48), (32, 48, 3)])
@pytest.mark.parametrize("grey", [0, 77, 255])
def test_a_blank_image_gives_finite_responses_of_zero(shape, grey):
    responses = bar_responses(np.full(shape, grey, np.uint8), np.array([[24, 8], [90, 40]]), 15, 4)
    assert responses.shape == (2, 15, shape[0] // 4, shape[1] // 4)
    assert_allclose(responses, 0, atol=1e-6)


def test_a_step_edge_scores_below_a_bar():
    assert downwards(stripe(40, 200, 200))[3:13].max() < 0.1 < downwards(stripe(40, 60, 40))[8]


@pytest.mark.parametrize("levels", [(40, 100, 70), (200, 140, 170), (70, 100, 0)])
def test_the_response_is_the_weaker_edge_in_either_polarity(levels):
    responses = downwards(stripe(*levels))
    assert responses.argmax() == 8
    assert responses[8] == pytest.approx(np.log1p(30 / FAINT), abs=0.05)


@pytest.mark.parametrize("angle", range(15))
def test_a_turned_bar_peaks_at_its_own_angle_and_top_end(angle):
    top, along = np.array([49.5, 45.5]), np.exp(2j * np.pi * angle / 15)
    y, x = np.mgrid[:96, :96]
    own = ((x - top[0]) + 1j * (y - top[1])) / along
    pixels = 50 + 150 * ((abs(own.real - 18) < 18) & (abs(own.imag) < 3)).astype(np.uint8)
    (responses,) = bar_responses(pixels, np.array([[36, 6]]), 15, 4)
    assert responses[:, 11, 12].argmax() == angle
    assert responses[angle, 11, 12] > responses.max() - 0.15


def test_a_bar_that_differs_only_in_colour_is_seen():
    pixels = np.full((64, 64, 3), (100, 120, 100), np.uint8)
    pixels[:, 30:38] = 139, 100, 100
    assert np.ptp(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)) == 0
    assert downwards(pixels)[8] > 2
