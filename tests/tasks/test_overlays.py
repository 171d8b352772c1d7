from dataclasses import replace

import numpy as np
import pytest
from films import pair_at

from partwise.plots.overlays import draw_poses

LEFT, RIGHT = pair_at(100, 100), pair_at(300, 200)


def ground(level=128):
    return np.full((300, 400, 3), level, np.uint8)


def tail_colour(canvas, pose):
    x, y = pose.xy[1].astype(int)
    return tuple(canvas[y, x])


@pytest.mark.parametrize("names", [("individual1", "individual2"), ("male", "female")])
def test_an_animal_s_colour_follows_its_name(names):
    both = draw_poses(ground(), [LEFT, RIGHT], names, individuals=names)
    turned = draw_poses(ground(), [RIGHT, LEFT], names[::-1], individuals=names)
    alone = draw_poses(ground(), [RIGHT], names[1:], individuals=names)
    assert np.array_equal(both, turned)
    assert tail_colour(both, LEFT) != tail_colour(both, RIGHT) == tail_colour(alone, RIGHT)


@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize("names", [None, ["individual2"]])
def test_an_edge_stands_out_on_white_and_on_black(level, names):
    across = draw_poses(ground(level), [LEFT], names)[96:105, 120].mean(axis=1)
    assert np.abs(across - level).max() > 128


def test_only_a_doubtful_identity_is_marked():
    plain, sure, doubtful = (
        draw_poses(ground(), [replace(LEFT, identity_confidence=confidence)], ["individual1"])
        for confidence in (None, 0.5, 0.49)
    )
    assert np.array_equal(plain, sure)
    assert (doubtful[106, 100:140] != plain[106, 100:140]).any(axis=1).all()


def test_numbers_lie_beside_their_points_and_inside_the_picture():
    pose = pair_at(359, 0)
    plain, numbered = (draw_poses(ground(), [pose], numbered=on) for on in (False, True))
    rows, columns = np.nonzero((plain != numbered).any(axis=2))
    assert rows.max() < 20 and columns.min() > 335
    assert (columns < 359).any() and (columns > 385).any()
