import numpy as np
import pytest
from numpy.testing import assert_allclose

from partwise.data.transforms import View, similarity
from partwise.media.pyramid import ImagePyramid

SPOT = np.array([301.3, 222.6])


def spotted():
    y, x = np.indices((400, 500))
    return ImagePyramid(
        (255 * np.exp(-((x - SPOT[0]) ** 2 + (y - SPOT[1]) ** 2) / 200)).astype("u1")
    )


def centroid(pixels):
    return (np.indices(pixels.shape)[::-1] * pixels).sum(axis=(1, 2)) / pixels.sum()


@pytest.mark.parametrize("zoom", [0.12, 0.3, 0.55, 1, 1.5])
@pytest.mark.parametrize("cut_down", [False, True])
def test_pixels_land_where_the_view_says(zoom, cut_down):
    pyramid = spotted()
    if cut_down:
        pyramid.drop_detail(0.2, np.array([SPOT - 61, SPOT + 60]), 1.5)
        assert pyramid.nbytes < spotted().nbytes / 4
    view = View.around(SPOT + 3, similarity(zoom, 0.7, mirror=True), (128, 128))
    assert_allclose(view.to_image(centroid(pyramid.draw(view))), SPOT, atol=0.25)


def test_fine_stripes_do_not_alias():
    stripes = np.tile(np.uint8([0, 255]), (200, 100))
    assert (
        np.ptp(ImagePyramid(stripes).draw(View.around(np.full(2, 99), similarity(0.23), (16, 16))))
        < 3
    )
