"""ImageJ and SLEAP show a photograph as it is stored, whatever its EXIF orientation."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import ExifTags, Image

from partwise.formats import read_labels, write_labels
from partwise.media.images import read_image, require_labelled_sizes


def first_point_level(labels):
    x, y = labels.images[0].instances[0].xy[0].astype(int)
    return read_image(labels.images[0].source, colour=False)[y, x]


def test_the_point_is_on_the_white_square():
    table = Path(__file__).parents[1] / "cases" / "imagej-ignores-exif" / "o6.csv"
    assert first_point_level(read_labels(table)) > 200


@pytest.fixture(params=range(1, 9))
def from_imagej(request, put, tmp_path):
    pixels, exif = np.zeros((20, 30), np.uint8), Image.Exif()
    pixels[4, 7], exif[ExifTags.Base.Orientation] = 255, request.param
    Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=exif, quality=100)
    return read_labels(put("a.csv", " ,X,Y\n1,7,4\n2,20,10\n"))


def test_imagej_points_turn_with_the_image(from_imagej):
    assert first_point_level(from_imagej) > 200


def test_sleap_is_written_and_read_as_stored(from_imagej, tmp_path):
    sio = pytest.importorskip("sleap_io")
    write_labels(from_imagej, tmp_path / "a.slp")
    (frame,) = sio.load_slp(str(tmp_path / "a.slp"))
    assert frame[0].numpy().tolist() == [[7, 4], [20, 10]]
    assert frame.image[4, 7, 0] > 200
    again = read_labels(tmp_path / "a.slp")
    require_labelled_sizes(again)
    assert_allclose(again.images[0].instances[0].xy, from_imagej.images[0].instances[0].xy)
