from itertools import combinations

import numpy as np
import pytest

from partwise.detector.detection import Detection
from partwise.detector.nms import same_object, separate_objects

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
    rest = np.arange(2), (640, 480), 5
    assert same_object(one, other, *rest) == same_object(other, one, *rest) == same


@pytest.mark.parametrize("seed", range(20))
def test_the_chosen_set_is_the_best_of_all_without_a_clash(seed):
    rng = np.random.default_rng(seed)
    scores = rng.uniform(-0.5, 2, 8)
    clashes = [pair for pair in combinations(range(8), 2) if rng.random() < 0.3]
    chosen = separate_objects([Detection(ROD, None, None, s) for s in scores], clashes, 0.0)
    kept = [scores.tolist().index(one.score) for one in chosen]

    def is_free(some):
        return not any(a in some and b in some for a, b in clashes)

    subsets = (some for n in range(9) for some in combinations(range(8), n) if is_free(some))
    best = max(scores[list(some)].sum() for some in subsets)
    assert is_free(kept) and np.maximum(scores[kept], 0).sum() == pytest.approx(best)
    assert not any(is_free([*kept, other]) for other in set(range(8)) - set(kept))
    assert scores[kept].tolist() == sorted(scores[kept], reverse=True)
