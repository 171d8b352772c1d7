"""DICOM and HEIC images, and the scale that files state."""

from pathlib import Path

import numpy as np
import pillow_heif
import pydicom
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.formats import write_labels
from partwise.media.folders import find_media
from partwise.media.images import frame_times, image_size, page_count, read_image
from partwise.media.scales import stated_scale
from partwise.support.errors import InputError

RAMP = np.tile(np.array([0, 1000, 1500, 2000, 4000], np.uint16), (3, 1))
WINDOW = {"WindowCenter": [1500, 9], "WindowWidth": [1000, 9]}


def dataset(**elements):
    data = pydicom.Dataset()
    data.update(elements)
    return data


def dicom(path, values=RAMP, kind="MONOCHROME2", **elements):
    data = dataset(SOPClassUID=pydicom.uid.ComputedRadiographyImageStorage, PatientName="Secret^A")
    data.set_pixel_data(values, kind, 12)
    data.update(elements)
    data.save_as(path, enforce_file_format=True)
    return ImageSource(path.name, path)


TABLE = dataset(LUTDescriptor=[2, 1500, 8], LUTData=b"\x40\0\xc0\0")
TABLE["LUTData"].VR, TABLE["LUTDescriptor"].VR = "OW", "US"


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        (WINDOW, [0, 0, 128, 255, 255]),
        (WINDOW | {"kind": "MONOCHROME1"}, [255, 255, 127, 0, 0]),
        (
            WINDOW | {"kind": "MONOCHROME1", "PresentationLUTShape": "INVERSE"},
            [255, 255, 127, 0, 0],
        ),
        (WINDOW | {"RescaleSlope": 2, "RescaleIntercept": -2000}, [0, 0, 0, 255, 255]),
        (WINDOW | {"VOILUTFunction": "SIGMOID"}, [0, 30, 128, 225, 255]),
        ({"VOILUTSequence": [TABLE]}, [64, 64, 64, 192, 192]),
        (
            {"SharedFunctionalGroupsSequence": [dataset(FrameVOILUTSequence=[dataset(**WINDOW)])]},
            [0, 0, 128, 255, 255],
        ),
        ({}, [0, 62, 93, 125, 250]),
    ],
)
def test_dicom_is_shown_through_its_window(tmp_path, elements, expected):
    source = dicom(tmp_path / "a.dcm", **elements)
    assert image_size(source) == (5, 3)
    assert_allclose(read_image(source)[1], expected, atol=1)


def test_a_series_without_an_extension_is_a_stack(tmp_path):
    dicom(path := tmp_path / "IM0001", np.stack([RAMP, RAMP[:, ::-1]]), FrameTime=40, **WINDOW)
    (tmp_path / "README").write_text("words")
    assert (find_media(tmp_path), page_count(path), frame_times(path)) == ([path], 2, [0, 0.04])
    assert read_image(ImageSource("a", path, 1))[0].tolist() == [255, 255, 128, 0, 0]
    with pytest.raises(InputError, match="no frame 2"):
        read_image(ImageSource("a", path, 2))


@pytest.mark.parametrize("name", ["jpeg_ls_lossless", "jp2klossless", "RLE", "bigendian"])
def test_compressed_dicom_gives_the_same_picture(name):
    pytest.importorskip("libjpeg" if name == "jpeg_ls_lossless" else "pydicom")
    samples = Path(pydicom.__file__).parent / "data" / "test_files"
    plain = read_image(samples / "MR_small.dcm")
    assert_array_equal(read_image(samples / f"MR_small_{name}.dcm"), plain)


@pytest.mark.parametrize(
    ("elements", "scale"),
    [
        ({"PixelSpacing": [0.1, 0.1], "ImagerPixelSpacing": [0.2, 0.2]}, 0.1),
        ({"ImagerPixelSpacing": [0.11] * 2, "EstimatedRadiographicMagnificationFactor": 1.1}, 0.1),
        ({"PixelSpacing": [0.1, 0.2]}, None),
        ({"PixelSpacing": None}, None),
    ],
)
def test_dicom_spacing(tmp_path, elements, scale):
    assert stated_scale(dicom(tmp_path / "a.dcm", **elements)) == scale


@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ({"resolution": (254, 254), "resolutionunit": "inch"}, 0.1),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None),
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": "micron"}}, 0.0005),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}}, 0.0005),
    ],
)
def test_a_tiffs_scale_is_in_millimetres(tmp_path, options, scale):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((8, 9), np.uint8), **options)
    assert stated_scale(ImageSource("a", tmp_path / "a.tif")) == scale


def test_a_cameras_dots_per_inch_are_no_scale(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x920A], exif[0x8769] = 50.0, 0
    Image.new("L", (8, 8)).save(tmp_path / "a.tif", dpi=(300, 300), exif=exif)
    assert stated_scale(ImageSource("a", tmp_path / "a.tif")) is None


def test_outputs_get_the_spacing_and_nothing_of_the_patient(tmp_path):
    source = dicom(tmp_path / "a.dcm", PixelSpacing=[0.1, 0.1])
    labels = Labels(Skeleton(["a"]), [LabelledImage(source, [Instance([[1, 1]], [True])])])
    for name in ("a.tps", "a.pts", "data.yaml"):
        write_labels(labels, tmp_path / "out" / name)
    assert "SCALE=0.1\n" in (tmp_path / "out" / "a.tps").read_text()
    assert not [file for file in (tmp_path / "out").rglob("*.*") if _tells(file)]


def _tells(file):
    return file.is_file() and b"Secret" in file.read_bytes()


@pytest.mark.parametrize("orientation", [1, 6])
def test_heic_is_read_upright_once(tmp_path, orientation):
    stored = np.zeros((64, 96, 3), np.uint8)
    stored[:32, :32] = (255, 0, 0)
    image = Image.fromarray(stored)
    exif = Image.Exif()
    exif[0x112] = orientation
    pillow_heif.from_pillow(image).save(tmp_path / "a.HEIC", quality=95, exif=exif.tobytes())
    shown = np.rot90(stored, -1) if orientation == 6 else stored
    assert image_size(tmp_path / "a.HEIC") == shown.shape[1::-1]
    assert np.abs(read_image(tmp_path / "a.HEIC") - shown.astype(int)).mean() < 3
