"""Where ImageJ's stack positions and calibrated units lie in our frames and pixels."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose

from partwise.formats import read_labels
from partwise.media.images import page_count, read_image

CASES = Path(__file__).parents[1] / "cases"


def save_stack(path, axes, *counts):
    """Each plane's grey level is ten times its place along the first axis."""
    pixels = np.zeros((*counts, 30, 40), np.uint8)
    pixels.T[...] = 10 * np.arange(counts[0])
    tifffile.imwrite(path, pixels, imagej=True, metadata={"axes": f"{axes}YX"})


def levels(labels):
    return [int(read_image(image.source).max()) for image in labels]


def test_frame_is_time_when_there_are_channels():
    labels = read_labels(CASES / "imagej-hyperstack" / "r.csv")
    assert [image.source.frame for image in labels] == list(range(6))
    assert page_count(labels.images[0].source.path) == 6


def test_points_at_several_depths_of_one_time_are_one_object(put, tmp_path):
    save_stack(tmp_path / "h.tif", "TZC", 3, 4, 2)
    rows = "1,1,2,1,1,1\n2,3,4,2,2,1\n3,5,6,1,3,3\n4,7,8,1,4,3\n"
    labels = read_labels(put("r.csv", " ,X,Y,Ch,Slice,Frame\n" + rows))
    assert (levels(labels), len(labels.skeleton)) == ([0, 20], 2)


@pytest.mark.parametrize("label", ["", "h.tif", "h.tif:c:1/2 t:3/6 - h.tif"])
def test_one_labelled_frame_of_a_stack_is_that_frame(put, tmp_path, label):
    save_stack(tmp_path / "h.tif", "TC", 6, 2)
    table = f" ,Label,X,Y,Ch,Frame\n1,{label},1,2,1,3\n2,{label},3,4,1,3\n"
    assert levels(read_labels(put("h.csv", table))) == [20]


def test_each_table_goes_with_the_stack_of_its_name(put, tmp_path):
    for name, last in (("a", 2), ("b", 3)):
        save_stack(tmp_path / f"{name}.tif", "Z", 3)
        put(f"{name}.csv", f" ,X,Y,Slice\n1,1,2,1\n2,3,4,1\n3,1,2,{last}\n4,3,4,{last}\n")
    found = {(image.source.name, image.source.frame) for image in read_labels(tmp_path)}
    assert found == {("a.tif", 0), ("a.tif", 1), ("b.tif", 0), ("b.tif", 2)}


def test_the_slices_of_an_image_sequence_are_its_files(put):
    put("1.tif"), put("2.tif")
    labels = read_labels(put("r.csv", " ,Label,X,Y,Slice\n1,s:1.tif,1,2,1\n2,s:2.tif,3,4,2\n"))
    assert [(image.source.name, image.source.frame) for image in labels] == [
        ("1.tif", None),
        ("2.tif", None),
    ]


@pytest.mark.parametrize("in_units", [True, False])
@pytest.mark.parametrize("per_pixel", [0.004, 0.1, 0.65, 2, 3.3])
def test_calibrated_units_become_pixels_and_pixels_stay(put, tmp_path, per_pixel, in_units):
    resolution = {"resolution": (1 / per_pixel,) * 2, "metadata": {"unit": "mm"}}
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((200, 300), np.uint8), imagej=True, **resolution)
    xy = np.array([[41, 27], [63, 52], [88, 33]])
    rows = (f"1,a.tif,{x:.3f},{y:.3f}\n" for x, y in xy * (per_pixel if in_units else 1))
    (image,) = read_labels(put("Results.csv", " ,Label,X,Y\n" + "".join(rows)))
    assert_allclose(image.instances[0].xy, xy, atol=0.01)
    assert image.scale == (pytest.approx(per_pixel) if in_units else None)
