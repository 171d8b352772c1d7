import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from partwise.media.images import read_image

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
#: Shapes and noise, from about 0.1 to 1.
SCENE = cv2.resize(RNG.uniform(0.1, 1, (12, 16)), (320, 240)) + RNG.normal(0, 0.005, (240, 320))
SCENE /= SCENE.max()
KINDS = {
    "10 bits": ((SCENE * 900).astype(np.uint16), 65535),
    "10 bits of 12": ((SCENE * 900).astype(np.uint16), 4095),
    "between depths": ((SCENE * 1400).astype(np.uint16), 65535),
    "12 bits": ((SCENE * 3900).astype(np.uint16), 65535),
    "widened": ((SCENE * 60).astype(np.uint16) << 4, 65535),
    "8 bits in 16": ((SCENE * 200).astype(np.uint16), 65535),
    "signed": ((SCENE * 3000 - 1000).astype(np.int16), 32767),
    "signed, dead": ((SCENE * 3000).astype(np.int16), -32768),
    "32 bits": ((SCENE * 5e6).astype(np.uint32), 2**32 - 1),
    "thermal": ((SCENE * 900 + 29000).astype(np.uint16), 65535),
    "float": (SCENE.astype(np.float32), 1e6),
    "float, dead": (SCENE, -1e300),
    "float to 3": (SCENE * 3, np.inf),
    "float counts": (SCENE * 3900, np.nan),
    "tiny floats": (SCENE * 1e-6, 1.0),
    "colour": ((np.dstack([SCENE, SCENE[::-1], SCENE]) * 3900).astype(np.uint16), 65535),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_deep_picture_keeps_its_detail(kind):
    picture = KINDS[kind][0]
    pixels = read_image(picture)
    assert np.ptp(pixels) >= 30
    assert np.corrcoef(pixels.ravel(), picture.ravel())[0, 1] > 0.995


@pytest.mark.parametrize(
    "spot", [np.s_[9, 9], np.s_[::17, ::19], np.s_[:, 40], np.s_[50:57, 50:57]], ids=str
)
@pytest.mark.parametrize("kind", KINDS)
def test_hot_pixels_and_glints_change_nothing_else(kind, spot):
    picture, hot = KINDS[kind]
    flawed, elsewhere = picture.copy(), np.ones(picture.shape, bool)
    flawed[spot], elsewhere[spot] = hot, False
    assert_allclose(read_image(flawed)[elsewhere], read_image(picture)[elsewhere], atol=1)


def test_a_larger_glint_changes_nothing_if_it_is_saturated():
    picture = KINDS["10 bits"][0].copy()
    picture[:20, :20] = 65535
    assert_array_equal(read_image(picture)[20:], picture[20:] >> 2)


@pytest.mark.parametrize("top", [0.9, 250, 1000, 4000, 16000])
def test_brightness_never_jumps_as_the_light_rises(top):
    pictures = (SCENE[:80, :80] * top * gain for gain in np.geomspace(1, 3, 100))
    means = [read_image(one if top < 1 else one.astype(np.uint16)).mean() for one in pictures]
    assert np.abs(np.diff(np.log(means))).max() < 0.04


@pytest.mark.parametrize(("ground", "animal"), [(1000, 3000), (3000, 500), (245, 3000), (0, 900)])
@pytest.mark.parametrize("noise", [0, 4])
def test_a_small_object_on_plain_ground_stands_out(ground, animal, noise):
    picture = np.full((480, 640), float(ground))
    picture[100:105, 100:110] = animal
    picture = np.clip(picture + RNG.normal(0, noise, picture.shape), 0, None)
    pixels = read_image(picture.astype(np.uint16))
    assert abs(pixels[100:105, 100:110].mean() - np.median(pixels)) > 40


@pytest.mark.parametrize("value", [0.0, np.nan, -5.0, 0.5, 1e30])
def test_a_blank_picture_is_blank(value):
    assert np.ptp(read_image(np.full((8, 8), value))) == 0
