from dataclasses import replace

import numpy as np
import pytest
from films import pair_at

from partwise.detector.individuals import Individuals
from partwise.tasks.prediction.per_image import ImageResult
from partwise.tasks.tracking.identities import IdentityTracker

TWO = ("individual1", "individual2")


def named(frames, names=(), look_ahead=True, labelled=None, cuts=()):
    results = ((ImageResult(list(poses), (640, 480)), t in cuts) for t, poses in enumerate(frames))
    return list(IdentityTracker(names, labelled).named(results, look_ahead))


def animal(x, y, shade, rng):
    return replace(pair_at(x, y), descriptor=rng.normal(shade, 0.1, 6).astype(np.float32))


def meeting(shades, seed=0):
    """Two animals meet, lie on one spot, and each leaves the way that the other came."""
    rng, frames = np.random.default_rng(seed), []
    for t in range(400):
        apart = np.clip(abs(t - 200) - 20, 0, 100) * np.sign(t - 200)
        frames.append(
            [animal(300 + s * apart, 50, one, rng) for s, one in zip((1, -1), shades, strict=True)]
        )
    return frames


@pytest.mark.parametrize("names", [TWO, ()])
@pytest.mark.parametrize("look_ahead", [True, False])
def test_names_survive_a_crossing_and_a_change_of_order(names, look_ahead):
    steps = [1 if t % 3 else -1 for t in range(21)]
    frames = [[pair_at(10 * t, 0), pair_at(205 - 10 * t, 2)][::s] for t, s in enumerate(steps)]
    results = named(frames, names, look_ahead)
    assert len({tuple(one.identities[::s]) for one, s in zip(results, steps, strict=True)}) == 1


def test_a_far_or_post_cut_object_is_a_new_one_unless_the_arena_is_closed():
    frames = [[pair_at(0, 0)], [pair_at(400, 0)], [pair_at(2, 0), pair_at(401, 0)], [pair_at(2, 0)]]
    found = [result.identities for result in named(frames, cuts={3})]
    assert found == [["individual1"], ["individual2"], list(TWO), ["individual3"]]
    frames = [
        [pair_at(0, 0), pair_at(0, 200)],
        *[[pair_at(0, 0)]] * 400,
        [pair_at(600, 400), pair_at(0, 0)],
    ]
    assert named(frames, TWO)[-1].identities == ["individual2", "individual1"]


@pytest.mark.parametrize("look_ahead", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_appearance_says_who_left_which_way(seed, look_ahead):
    results = named(meeting((0, 0.3), seed), TWO, look_ahead)
    assert {tuple(one.identities) for one in results[:170] + results[245:]} == {TWO}


def test_animals_that_look_alike_are_in_doubt_where_they_meet_and_nowhere_else():
    sureness = [
        min(p.identity_confidence for p in one.poses) for one in named(meeting((0, 0)), TWO)
    ]
    doubtful = np.flatnonzero(np.array(sureness) < 0.5)
    assert len(doubtful) and 170 < doubtful.min() <= doubtful.max() < 240


def test_a_look_that_belongs_to_a_place_does_not_overrule_motion():
    rng, frames = np.random.default_rng(0), []
    for t in range(900):
        xs = 300 + 200 * np.cos(t / 40) * np.array([1, -1])
        frames.append([animal(x, y, x / 600, rng) for x, y in zip(xs, (50, 53), strict=True)])
    assert {tuple(one.identities) for one in named(frames, TWO)} == {TWO}


def test_the_labels_say_who_is_who():
    rng, names = np.random.default_rng(0), ("male", "female")
    labelled = Individuals(names, np.outer([0, 0.3], np.ones(6)), 100 * np.eye(6))
    frames = [[animal(t, 0, 0.5, rng), animal(t, 200, 0.2, rng)] for t in range(5)]
    assert all(one.identities == ["female", "male"] for one in named(frames, names, True, labelled))


def test_a_fleeting_third_in_an_arena_of_two_gets_no_name_and_a_lasting_one_does():
    frames = [[pair_at(t, 0), pair_at(t, 200)] for t in range(60)]
    frames[5].append(pair_at(400, 400))
    for poses in frames[30:]:
        poses.append(pair_at(500, 100))
    results = named(frames, TWO)
    assert [len(one.poses) for one in results] == [2] * 30 + [3] * 30
    assert results[-1].identities == [*TWO, "individual3"]
