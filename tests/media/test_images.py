import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image, ImageOps

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.media.images import (
    exif_orientation,
    image_size,
    page_count,
    read_image,
    read_images,
    require_labelled_sizes,
    write_image,
)
from partwise.support.errors import InputError

RGB = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
GREY = np.ascontiguousarray(RGB[..., 0])
WIDENINGS = {
    "16 bits": lambda a: a.astype(np.uint16) * 257,
    "high byte": lambda a: a.astype(np.uint16) << 8,
    "12 bits shifted": lambda a: a.astype(np.uint16) << 4,
    "12 bits scaled": lambda a: np.rint(a * (4095 / 255)).astype(np.uint16),
    "10 bits": lambda a: a.astype(np.uint16) << 2,
    "8 bits": lambda a: a.astype(np.uint16),
}


def encoded(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def embedded(data):
    return ImageSource("picture", data=data)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "CMYK", "I", "F"])
def test_a_grey_picture_is_the_same_in_every_mode(tmp_path, mode):
    path = tmp_path / "Größe 蝶.TIF"
    Image.fromarray(GREY).convert(mode).save(path)
    pixels = read_image(path)
    assert pixels.flags.c_contiguous and pixels.flags.writeable
    assert_array_equal(pixels, GREY, strict=True)
    assert_array_equal(read_image(path, colour=True), np.dstack([GREY] * 3))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "CMYK"])
def test_a_colour_picture_is_the_same_in_every_mode(mode):
    source = embedded(encoded(Image.fromarray(RGB).convert(mode), "TIFF"))
    assert_array_equal(read_image(source), RGB)
    assert np.abs(read_image(source, colour=False) - RGB @ [0.299, 0.587, 0.114]).max() < 0.51


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("widening", WIDENINGS)
@pytest.mark.parametrize("picture", [GREY, RGB], ids=["grey", "colour"])
def test_sixteen_bit_files_match_eight_bit(tmp_path, picture, widening, suffix):
    wide = WIDENINGS[widening](picture)
    cv2.imwrite(str(tmp_path / f"a{suffix}"), wide[..., ::-1] if wide.ndim == 3 else wide)
    assert_array_equal(read_image(tmp_path / f"a{suffix}"), picture)


@pytest.mark.parametrize("widening", ["16 bits", "high byte", "12 bits shifted"])
def test_a_dark_picture_stays_dark_when_widened(widening):
    assert_array_equal(read_image(WIDENINGS[widening](GREY // 8)), GREY // 8)


@pytest.mark.parametrize(
    "array",
    [
        RGB / 255,
        RGB.astype(np.float32),
        RGB.astype(np.int64),
        np.moveaxis(RGB, 2, 0),
        np.dstack([RGB, np.zeros_like(GREY)]),
        np.asfortranarray(RGB),
        Image.fromarray(RGB),
    ],
)
def test_arrays_of_any_type_match(array):
    assert_array_equal(read_image(array), RGB, strict=True)


@pytest.mark.parametrize("mode", ["1", "P", "PA", "LA", "CMYK", "YCbCr", "HSV", "RGBX"])
def test_a_pil_image_is_read_as_it_looks(mode):
    image = Image.fromarray(RGB).convert(mode)
    assert_array_equal(read_image(image, colour=True), image.convert("RGB"))


@pytest.mark.parametrize("order", ["<u2", ">u2"])
def test_a_sixteen_bit_pil_image_keeps_its_depth(order):
    assert_array_equal(read_image(Image.fromarray((GREY * np.uint16(16)).astype(order))), GREY)


def test_signed_data_is_stretched():
    assert read_image(np.array([[-1000, 0, 1550]], np.int16)).tolist() == [[0, 100, 255]]


def test_transparent_pixels_show_white():
    alpha = np.where(np.arange(40) < 20, 0, 255).astype(np.uint8) + np.zeros_like(GREY)
    pixels = read_image(np.dstack([RGB, alpha]))
    assert (pixels[:, :20] == 255).all()
    assert_array_equal(pixels[:, 20:], RGB[:, 20:])


@pytest.mark.parametrize("shape", [(0, 4), (5,), (2, 8, 8, 3), (8, 8, 7)])
def test_an_array_that_is_no_picture_is_refused(shape):
    with pytest.raises(InputError, match="not one picture"):
        read_image(np.zeros(shape))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encoded(Image.fromarray(RGB), format, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert_array_equal(read_image(embedded(data)), expected)
    assert exif_orientation(embedded(data)) == orientation
    assert (
        image_size(embedded(data)) == expected.size == ((24, 40) if orientation > 4 else (40, 24))
    )


@pytest.mark.parametrize("picture", [GREY, GREY.astype(np.uint16) * 257], ids=["8", "16"])
def test_an_uncompressed_rotated_tiff_file(tmp_path, picture):
    Image.fromarray(picture).save(tmp_path / "a.tif", tiffinfo={ExifTags.Base.Orientation: 6})
    assert_array_equal(read_image(tmp_path / "a.tif"), np.rot90(GREY, -1))


def test_a_sixteen_bit_negative_is_inverted():
    white_is_zero = {ExifTags.Base.PhotometricInterpretation: 0}
    data = encoded(Image.fromarray(GREY.astype(np.uint16) * 257), "TIFF", tiffinfo=white_is_zero)
    assert_array_equal(read_image(embedded(data)), 255 - GREY)


def test_pages_of_a_stack(tmp_path):
    pages = [Image.fromarray(GREY[: 10 + page]) for page in range(4)]
    pages[0].save(tmp_path / "s.tif", save_all=True, append_images=pages[1:])
    sources = [ImageSource("s", tmp_path / "s.tif", page) for page in (2, 0, 3)]
    assert page_count(tmp_path / "s.tif") == 4
    assert [len(pixels) for pixels in read_images(sources)] == [12, 10, 13]
    assert image_size(sources[0]) == (40, 12)
    with pytest.raises(InputError, match="no frame 4"):
        read_image(ImageSource("s", tmp_path / "s.tif", 4))


JPEG = encoded(Image.fromarray(cv2.resize(RGB, (160, 160))), "JPEG")
TABLES = JPEG.index(b"\xff\xdb")
CAMERA_DEFECTS = {
    "no end marker": JPEG[:-2],
    "bytes after the end": JPEG + b"\0junk" * 50,
    "bytes before the end": JPEG[:-2] + b"\0\1\2" * 9 + JPEG[-2:],
    "bytes between segments": JPEG[:TABLES] + b"\0\0\0" + JPEG[TABLES:],
    "broken metadata": JPEG[:2] + b"\xff\xe1\x00\x12Exif\0\0II*\0\xff\xff\0\0\0\0" + JPEG[2:],
    "padding for an end marker": JPEG[:-2] + bytes(64),
    "last bytes lost": JPEG[:-30],
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("defect", CAMERA_DEFECTS)
def test_jpegs_that_viewers_open_are_read(defect):
    pixels = read_image(embedded(CAMERA_DEFECTS[defect]))
    assert_array_equal(pixels[:140], read_image(embedded(JPEG))[:140])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (JPEG[: len(JPEG) // 2], "cut short"),
        (b"", "not an image"),
        (b"%!PS-Adobe-3", "not an image"),
    ],
    ids=["half", "empty", "foreign"],
)
def test_an_unreadable_file_is_named(tmp_path, data, cause):
    (tmp_path / "bad.jpg").write_bytes(data)
    with pytest.raises(InputError, match=f"bad.jpg.*{cause}"):
        read_image(tmp_path / "bad.jpg")


def test_an_image_that_was_not_found_suggests_the_option():
    with pytest.raises(InputError, match=r"lost\.png.*--images"):
        read_image(ImageSource("lost.png"))


def test_too_many_pixels_are_refused_from_the_header():
    png = bytearray(encoded(Image.fromarray(GREY), "PNG"))
    png[16:24] = struct.pack(">II", 20_000, 20_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(InputError, match="limit of 210,000,000 pixels"):
        read_image(embedded(bytes(png)))


def test_a_picture_too_thin_is_refused_from_a_file_or_an_array():
    line = np.zeros((1, 100_000), np.uint8)
    files = [embedded(encoded(Image.fromarray(line), format)) for format in ("PNG", "TIFF")]
    for source in (line, line.T[:5000], np.zeros((400, 33_000), bool), *files):
        with pytest.raises(InputError, match="limit of 32,000 a side and 100 times"):
            read_image(source)


def test_importing_leaves_pillows_limit_alone():
    code = (
        "from PIL import Image; limit = Image.MAX_IMAGE_PIXELS; import partwise.media.tiffs, "
        "partwise.media.images; assert Image.MAX_IMAGE_PIXELS == limit"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["PNG", "JPEG", "BMP", "TIFF"])
def test_pictures_beyond_pillows_limit_open(monkeypatch, format):
    data = encoded(Image.new("L", (1200, 1000), 7), format, compression="tiff_lzw")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 400_000)
    assert (read_image(embedded(data)) == 7).all()
    assert Image.MAX_IMAGE_PIXELS == 400_000


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["PNG", "JPEG", "TIFF", "BMP"]), st.integers(24, 400), st.binary(max_size=6))
def test_damage_gives_pixels_or_an_input_error(format, position, junk):
    data = encoded(Image.fromarray(RGB), format)
    try:
        pixels = read_image(embedded(data[:position] + junk + data[position + 3 :]))
    except InputError as error:
        assert "picture" in str(error)
    else:
        assert pixels.dtype == np.uint8


def test_writing_round_trips_and_leaves_no_other_file(tmp_path):
    write_image(tmp_path / "new" / "a.PNG", RGB)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["a.PNG"]
    assert_array_equal(read_image(tmp_path / "new" / "a.PNG"), RGB)
    with pytest.raises(InputError, match=r"End its name in \.png"):
        write_image(tmp_path / "a.doc", RGB)


def labelled(source, size, *xy):
    instance = Instance(np.array(xy, float), np.ones(len(xy), bool))
    skeleton = Skeleton(tuple(map(str, range(len(xy)))))
    return Labels(skeleton, [LabelledImage(source, [instance], size)])


def test_labels_made_at_another_size_are_refused():
    source = embedded(encoded(Image.fromarray(RGB), "PNG"))
    require_labelled_sizes(labelled(source, (40, 24), (1, 2)))
    require_labelled_sizes(labelled(ImageSource("absent.png"), (80, 48), (1, 2)))
    with pytest.raises(InputError, match=r"picture is 40 by 24 .* was 80 by 48 .* originals"):
        require_labelled_sizes(labelled(source, (80, 48), (1, 2)))


def test_a_photograph_labelled_without_its_rotation_is_refused():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    source = embedded(encoded(Image.fromarray(RGB), "JPEG", exif=exif))
    require_labelled_sizes(labelled(source, (24, 40), (1, 2)))
    with pytest.raises(InputError, match="rotation tag"):
        require_labelled_sizes(labelled(source, (40, 24), (1, 2)))


def test_without_a_recorded_size_most_points_must_lie_inside():
    source = embedded(encoded(Image.fromarray(RGB), "PNG"))
    require_labelled_sizes(labelled(source, None, (39, 23), (-0.5, 0), (9, 9), (50, 2)))
    with pytest.raises(InputError, match="2 of the 3 points"):
        require_labelled_sizes(labelled(source, None, (39, 23), (3, 30), (50, 2)))


@pytest.mark.parametrize("shape", [(1001, 499), (700, 901, 3)])
def test_an_image_of_several_bands_is_read_whole(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "large.bmp")
    np.testing.assert_array_equal(read_image(tmp_path / "large.bmp"), pixels)
