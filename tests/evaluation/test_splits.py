from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.evaluation.splits import groups, held_out_folds


def labelled(paths, given=None):
    images = [
        LabelledImage(ImageSource(path, Path(path)), [Instance(np.ones((2, 2)), np.ones(2, bool))])
        for path in paths
    ]
    for image, group in zip(images, given or (), strict=False):
        image.group = group
    previews = [np.full((128, 128), 20 * index, np.uint8) for index in range(len(paths))]
    return Labels(Skeleton(("a", "b")), images), previews


def test_given_groups_come_before_folders_and_folders_before_images():
    paths = ["x/1", "x/2", "y/3", "y/4"]
    assert groups(*labelled(paths, "pqpq")).tolist() == [0, 1, 0, 1]
    assert groups(*labelled(paths)).tolist() == [0, 0, 1, 1]
    assert groups(*labelled(paths[:2], "pp")).tolist() == [0, 1]


def test_folds_keep_groups_whole_and_leave_every_point_taught():
    labels, previews = labelled("abcdefghij", "ppqqrrsstt")
    for image in labels.images[1:]:
        image.instances[0].xy[1] = np.nan
    folds = held_out_folds(labels, groups(labels, previews), np.random.default_rng(0))
    assert sorted(fold.tolist() for fold in folds) == [[2, 3], [4, 5], [6, 7], [8, 9]]
