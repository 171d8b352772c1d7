from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageSequence

from partwise.data.labels import ImageSource
from partwise.media.images import (
    frame_times,
    image_size,
    page_count,
    read_image,
    read_images,
    stated_resolution,
)
from partwise.support.errors import InputError

FRAMES = np.random.default_rng(0).integers(0, 256, (6, 24, 40), np.uint8)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.tif"


def frames_of(path):
    return list(read_images(ImageSource("s", path, frame) for frame in range(page_count(path))))


def test_an_imagej_stack_with_one_directory():
    path = Path(__file__).parents[1] / "cases" / "imagej-stack-one-ifd" / "s.tif"
    assert len(frames_of(path)) == 6
    assert_array_equal(frames_of(path), tifffile.imread(path))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None},
        {"rowsperstrip": 5, "metadata": {"axes": "TYX"}},
        {"truncate": True},
        {"byteorder": ">", "imagej": True, "truncate": True},
        {"imagej": True, "metadata": {"axes": "ZYX"}},
        {"bigtiff": True, "compression": "zlib", "predictor": True},
        {"ome": True, "tile": (16, 16), "metadata": {"axes": "TYX"}},
    ],
    ids=str,
)
def test_a_plain_stack_in_every_layout(path, options):
    tifffile.imwrite(path, FRAMES * np.uint16(16), **options)
    assert_array_equal(frames_of(path), FRAMES)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    ("kind", "axes"), [("imagej", "TZCYX"), ("ome", "TZCYX"), ("ome", "CZTYX"), ("shaped", "ZTCYX")]
)
def test_a_hyperstack_has_a_frame_for_each_time(path, kind, axes, compression):
    planes = np.zeros((6, 4, 2, 24, 40), np.uint8)
    planes[:, 2, 0], planes[:, 1, 1] = FRAMES // 2, FRAMES // 2 + 20
    planes[:, :, :, :13] = 0
    planes = planes.transpose(["TZCYX".index(axis) for axis in axes])
    options = {} if kind == "shaped" else {kind: True}
    tifffile.imwrite(path, planes, metadata={"axes": axes}, compression=compression, **options)
    assert_array_equal(np.array(frames_of(path))[:, 13:], FRAMES[:, 13:] // 2 + 10)


def test_a_dark_object_in_one_plane_is_not_projected_away(path):
    planes = np.full((2, 3, 24, 40), 200, np.uint8)
    planes[:, 1, :5, :5] = 20
    tifffile.imwrite(path, planes, imagej=True, metadata={"axes": "TZYX"})
    assert frames_of(path)[1][[0, 9], 0].tolist() == [140, 200]


def test_three_channels_are_one_colour_picture(path):
    tifffile.imwrite(path, FRAMES[:3], imagej=True, metadata={"axes": "CYX"})
    assert_array_equal(frames_of(path), [np.dstack(FRAMES[:3])])


@pytest.mark.parametrize("flag", [0, 1])
@pytest.mark.parametrize("place", [0, 1, 6])
def test_a_thumbnail_is_no_frame(path, place, flag):
    with tifffile.TiffWriter(path) as file:
        for page in [*FRAMES[:place], FRAMES[0, ::4, ::4], *FRAMES[place:]]:
            file.write(page, metadata=None, subfiletype=flag * (len(page) < 24))
    assert_array_equal(frames_of(path), FRAMES)
    assert image_size(path) == (40, 24)


def test_a_pyramid_is_read_at_full_size(path):
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(FRAMES, subifds=1, metadata={"axes": "TYX"})
        file.write(FRAMES[:, ::2, ::2], subfiletype=1)
    assert_array_equal(frames_of(path), FRAMES)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("L", "tiff_lzw"),
        ("RGB", "tiff_lzw"),
        ("RGB", "jpeg"),
        ("YCbCr", "jpeg"),
        ("P", "packbits"),
        ("P", "raw"),
        ("1", "group4"),
        ("1", "raw"),
        ("CMYK", "raw"),
    ],
)
def test_stacks_look_as_pillow_shows_them(path, mode, compression):
    pages = [Image.fromarray(np.dstack(FRAMES[n : n + 3])).convert(mode) for n in range(4)]
    pages[0].save(path, save_all=True, append_images=pages[1:], compression=compression)
    with Image.open(path) as image:
        expected = [read_image(page.convert("RGB")) for page in ImageSequence.Iterator(image)]
    assert_array_equal(frames_of(path), expected)


def test_a_compressed_stack_of_deep_colour(path):
    pages = [np.dstack(FRAMES[n : n + 3]) for n in range(4)]
    cv2.imwritemulti(str(path), [page[..., ::-1] * np.uint16(16) for page in pages])
    assert_array_equal(frames_of(path), pages)


def test_every_frame_is_mapped_alike_however_it_is_read(path):
    frames = (FRAMES[0] * np.uint16(3) + 1)[None].repeat(20, 0)
    frames[10:, :10] += 3000
    frames[2, 0, 0] = 65535
    tifffile.imwrite(path, frames)
    for pixels in [read_image(ImageSource("s", path, 2)), *frames_of(path)]:
        assert_array_equal(pixels[10:], frames[0, 10:] >> 4)


def test_a_late_frame_costs_no_more_than_an_early_one(path, monkeypatch):
    tifffile.imwrite(path, np.zeros((500, 8, 8), np.uint8), compression="zlib", metadata=None)
    assert page_count(path) == 500
    seeks, seek = [], tifffile.FileHandle.seek
    monkeypatch.setattr(tifffile.FileHandle, "seek", lambda *a: seeks.append(a) or seek(*a))
    read_image(ImageSource("s", path, 499))
    assert 0 < len(seeks) < 100


def test_a_page_split_from_a_stack_is_one_picture(path):
    description = "ImageJ=1.54\nimages=6\nframes=6\n"
    tifffile.imwrite(path, FRAMES[2], description=description, metadata=None)
    assert_array_equal(frames_of(path), FRAMES[2:3])


def test_a_stack_cut_short_is_not_taken_for_one_picture(path):
    tifffile.imwrite(path, FRAMES, imagej=True, truncate=True, metadata={"axes": "TYX"})
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match=r"s\.tif.*cut short"):
        read_image(path)


@pytest.mark.parametrize(
    ("kind", "stated", "times"),
    [
        ("imagej", {"finterval": 0.5}, [0, 0.5, 1]),
        ("imagej", {"finterval": 2, "tunit": "min"}, [0, 120, 240]),
        ("imagej", {"fps": 50}, [0, 0.02, 0.04]),
        ("ome", {"TimeIncrement": 20, "TimeIncrementUnit": "ms"}, [0, 0.02, 0.04]),
        ("ome", {"Plane": {"DeltaT": [1.0, 1.5, 4.0]}}, [0, 0.5, 3]),
    ],
)
def test_a_stack_has_the_timing_it_states(path, kind, stated, times):
    tifffile.imwrite(path, FRAMES[:3], metadata={"axes": "TYX", **stated}, **{kind: True})
    assert_allclose(frame_times(path), times)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"imagej": True, "resolution": (10, 10), "metadata": {"unit": "mm"}}, (0.1, "mm")),
        ({"resolution": (4, 4), "resolutionunit": "CENTIMETER"}, (0.25, "cm")),
        ({"resolution": (4, 5), "resolutionunit": "INCH"}, None),
        ({}, None),
    ],
)
def test_stated_resolution(path, options, expected):
    tifffile.imwrite(path, FRAMES[0], **options)
    assert stated_resolution(path) == expected
    assert frame_times(path) is None
