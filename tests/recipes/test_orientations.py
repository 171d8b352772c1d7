"""Specimens that lie in a way that no labelled one did."""

from pathlib import Path

import numpy as np
import pytest

import partwise as pw
from partwise.media.images import read_image, write_image
from partwise.training.mirroring import flip_by_symmetry

FISH = Path(__file__).parents[1] / "cases" / "mirror-swaps-nose-and-tail"


@pytest.fixture(scope="module")
def fish_model():
    return pw.train(FISH / "labels.csv", features="classic")


def test_a_fish_that_faces_the_other_way_keeps_its_nose(fish_model):
    pose = fish_model.locate(FISH / "new" / "left50.png")
    assert np.abs(pose["nose"] - (35, 71)).max() < 2 and pose.orientation == "mirrored"
    pinned = fish_model.locate(FISH / "new" / "left50.png", pin={"fin": pose["fin"]})
    assert np.abs(pinned.xy - pose.xy).max() < 2


def test_each_quarter_turn_is_found_and_named(fish_model, tmp_path):
    pixels = read_image(FISH / "f0.png")
    xy = fish_model.locate(pixels).xy
    for way in ("turned right", "upside down", "turned left", "usual"):
        xy = np.column_stack([len(pixels) - 1 - xy[:, 1], xy[:, 0]])
        pixels = np.rot90(pixels, -1).copy()
        pose = fish_model.locate(pixels)
        assert pose.orientation == way and np.abs(pose.xy - xy).max() < 1
        write_image(tmp_path / "in" / f"{way}.png", pixels)
    outcome = fish_model.predict(tmp_path / "in", tmp_path / "out.csv")
    reasons = {Path(doubt.source.name).stem: doubt.reason for doubt in outcome.doubtful}
    assert reasons["upside down"] == "found upside down" and "usual" not in reasons


def test_points_are_paired_by_shape_only_where_their_names_allow_it():
    shape = np.array([[-1.0, 0], [1, 0], [-2, 1], [2, 1], [-1, 3], [1, 3], [0, 4]])
    assert flip_by_symmetry(shape, [f"lm{n}" for n in range(7)]) == (1, 0, 3, 2, 5, 4, 6)
    assert flip_by_symmetry(shape, ["nose", "tail", *"abcde"]) == tuple(range(7))
    assert flip_by_symmetry(shape[4:], ["lm1", "lm2", "lm3"]) == (0, 1, 2)
