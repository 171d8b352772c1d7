"""What people hand to the label classes from Python."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import partwise as pw
from partwise.formats import read_labels, write_labels
from partwise.support.limits import MAX_OBJECTS

SKELETON = pw.Skeleton(("nose", "tail"))
XY = [[1, 2], [3, 4]]


def labelled(xy, visible=(True, True)):
    return pw.Labels(SKELETON, [pw.LabelledImage("a.png", [pw.Instance(xy, visible)])])


@pytest.mark.parametrize("kind", [list, tuple, np.array, np.uint8, np.float32])
def test_any_sequence_of_numbers_becomes_the_declared_arrays(kind):
    instance = pw.Instance(kind(XY), kind([0, 1]))
    assert (instance.xy.dtype, instance.xy.tolist()) == (np.float64, XY)
    assert instance.xy[instance.visible].tolist() == [[3, 4]]


@pytest.mark.parametrize(
    "xy", [[[1, 2], [None, None]], [[1, 2], [3, np.nan]], np.ma.masked_greater(XY, 2)]
)
def test_a_point_without_a_whole_position_is_left_out(xy):
    (instance,) = labelled(xy).images[0].instances
    assert_array_equal(instance.xy, [[1, 2], [np.nan, np.nan]])
    assert instance.visible.tolist() == [True, False]


def test_numpy_scalars_strings_and_generators_can_be_written(tmp_path):
    source = pw.ImageSource("v.mp4", str(tmp_path / "v.mp4"), np.int64(3))
    mouse = pw.Instance(XY, [1, 0], np.arange(4), identity=np.int64(0), score=np.float32(0.5))
    image = pw.LabelledImage(source, mouse, np.array([64, 48]), group=0)
    write_labels(pw.Labels(SKELETON, iter([image]), "mine", True), tmp_path / "a.json")
    (read,) = read_labels(tmp_path / "a.json")
    assert (read.source.frame, read.size, read.group) == (3, (64, 48), "0")
    assert (read.instances[0].identity, read.instances[0].visible.tolist()) == ("0", [True, False])


def test_a_path_is_a_source():
    expected = pw.ImageSource("a.png", Path("a.png"))
    assert pw.LabelledImage("a.png").source == pw.ImageSource(Path("a.png")) == expected


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: labelled(XY, [2, 1]), "flags == 2"),
        (lambda: labelled(XY, [0.9, 0.2]), "True or False"),
        (lambda: labelled(XY, [True]), "one value for each point"),
        (lambda: labelled([1, 2, 3, 4]), r"shape \(4,\)"),
        (lambda: labelled([[1, 2, 2], [3, 4, 2]]), r"shape \(2, 3\)"),
        (lambda: labelled([[1, 2], None]), "NaN if it is left out"),
        (lambda: labelled([[1, 2]], [True]), r"a\.png has 1 points but the skeleton has 2"),
        (lambda: labelled([[1, 2], [np.inf, 4]]), r"tail in a\.png is at infinity"),
        (lambda: pw.LabelledImage(np.zeros((8, 8))), "save an array"),
        (lambda: pw.LabelledImage("a.png", [np.array(XY)]), "Instance"),
        (lambda: pw.LabelledImage("a.png", size=(48, 64, 3)), "width, height"),
        (lambda: pw.ImageSource("v.mp4", frame=-1), "whole number"),
        (lambda: pw.ImageSource("a", data=np.zeros((8, 8), np.uint8)), "bytes of an image file"),
        (lambda: pw.Labels(["nose"], []), "Skeleton"),
    ],
)
def test_what_cannot_be_used_is_named(make, cause):
    with pytest.raises(pw.InputError, match=cause):
        make()


def test_too_many_objects_in_an_image_are_refused_in_reading_and_training(tmp_path):
    (tmp_path / "a.csv").write_text("image,n_x,n_y\n" + "a.png,1,2\n" * (MAX_OBJECTS + 1))
    with pytest.raises(pw.InputError, match=r"a\.png.* objects, above the limit"):
        read_labels(tmp_path / "a.csv")
    labels = labelled(XY)
    labels.images[0].instances *= MAX_OBJECTS + 1
    with pytest.raises(pw.InputError, match="above the limit"):
        pw.train(labels)
