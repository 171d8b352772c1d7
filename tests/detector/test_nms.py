import numpy as np
import pytest

from partwise.detector.detection import Detection
from partwise.detector.nms import same_object

ROD = np.array([[0.0, 0], [100, 0]])


@pytest.mark.parametrize(
    ("xy", "score", "same"),
    [
        (ROD + 5, 10, True),
        (ROD[::-1], 10, True),
        ([[40, 12], [100, 12]], 5.5, True),
        ([[100, 12], [0, 12]], 9.5, False),
        (ROD + np.array([0, 20]), 5.5, False),
        (ROD + np.array([105, 0]), 5.5, False),
    ],
    ids=["shifted", "reversed", "weak piece", "strong neighbour", "weak neighbour", "end to end"],
)
def test_what_counts_as_a_second_object(xy, score, same):
    one, other = Detection(ROD, None, None, 10), Detection(np.array(xy, float), None, None, score)
    assert same_object(one, other, (640, 480), 5) == same_object(other, one, (640, 480), 5) == same
