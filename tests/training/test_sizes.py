import numpy as np
import pytest
from numpy.testing import assert_allclose

from partwise.training.sizes import ObjectSizes, box_sides, limb_sizes, with_lone_points


def test_a_limb_keeps_its_size_however_it_bends_and_whatever_is_missing():
    straight, bent = [[0, 0], [10, 0], [20, 0]], [[0, 0], [20, 0], [20, 20]]
    xy = np.array([straight, bent, [[0, 0], [0, 30], [np.nan] * 2]], float)
    sizes = limb_sizes(xy, np.array([[0, 1], [1, 2]]))
    assert_allclose(sizes / sizes[0], [1, 2, 3], rtol=0.02)


def test_a_lone_point_takes_the_others_size_or_else_a_share_of_the_image():
    xy, sides = np.array([[[0, 0], [40, 10]], [[5, 5], [np.nan] * 2]]), np.array([500.0, 500.0])
    assert with_lone_points(box_sides(xy), sides).tolist() == [40, 40]
    assert with_lone_points(box_sides(xy[:, :1]), sides).tolist() == [100, 100]


@pytest.mark.parametrize("step", [0.15, 0.3])
def test_nearly_every_object_is_within_a_step_of_a_scale(step):
    pixels = np.exp(np.random.default_rng(0).uniform(4, 5, 300))
    zooms = np.array(ObjectSizes.of(pixels, np.full(300, 500.0)).scales(80, step).zooms)
    misfits = np.abs(np.log(pixels[:, None] * zooms / 80)).min(axis=1)
    assert np.quantile(misfits, 0.94) < 0.6 * step
    assert len(zooms) <= 1 / step + 1
