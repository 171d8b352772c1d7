"""Reading any image as 8-bit pixels the way up it is displayed, and writing one."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from PIL import Image

from partwise.data.labels import ImageSource, Labels
from partwise.media import label_checks
from partwise.media.folders import is_dicom, is_image, is_video, may_have_pages, video_file
from partwise.media.pixels import standard_pixels
from partwise.media.stills import StillFile, pillow_array, reporting
from partwise.media.video import Video
from partwise.support.errors import InputError
from partwise.support.files import atomic_path

if TYPE_CHECKING:
    from partwise.media.dicom import DicomFrames
    from partwise.media.tiffs import TiffFrames

ImageLike: TypeAlias = ImageSource | str | os.PathLike[str] | np.ndarray | Image.Image

_JPEG_QUALITY = 95
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_IF_TURNED = "Turn it back or remove its rotation tag, or label it again."


def read_image(source: ImageLike, *, colour: bool | None = None) -> np.ndarray:
    """The pixels of a file, a frame of a stack or video, embedded bytes, an array or a PIL image.

    Parameters
    ----------
    source
        An array is (H, W) or (H, W, 1 to 4) in RGB order, of any real type; floats run to 1 or 255.
    colour
        True for RGB, False for grey, None for grey only if the image has no colour.

    Returns
    -------
    (H, W) or (H, W, 3) C-contiguous uint8 array
    """
    (pixels,) = read_images([source], colour=colour)
    return pixels


def read_images(
    sources: Iterable[ImageLike], *, colour: bool | None = None
) -> Iterator[np.ndarray]:
    """``read_image`` of each source, lazily and in order.

    Neighbouring sources in one video or stack share one open file.
    """
    for path, run in groupby(
        map(_as_source, sources), key=lambda one: getattr(one, "container", None)
    ):
        if path is None:
            yield from (_read_alone(source, colour) for source in run)
            continue
        indices = (source.frame or 0 for source in run if isinstance(source, ImageSource))
        if is_video(path):
            for frame in Video(path).frames_at(indices, colour=colour is not False):
                yield standard_pixels(frame.pixels, colour, path)
        else:
            with _opened(path) as stack:
                yield from (stack.pixels(frame, colour) for frame in indices)


def image_size(source: ImageLike) -> tuple[int, int]:
    """``(width, height)`` as displayed. An image file's pixels are not decoded."""
    source = _as_source(source)
    if isinstance(source, np.ndarray):
        height, width = read_image(source).shape[:2]
        return width, height
    if video := video_file(source):
        return Video(video).size
    with _opened(source) as still:
        return still.size(_page(source))


def require_labelled_sizes(labels: Labels) -> None:
    """Refuse labels that do not fit the images that were found.

    They were made at another size, are not in pixels, or have a point far outside its image. Only
    headers are read, unless all the points crowd into one corner. Absent images are passed over.
    """
    video_size = cache(image_size)
    sized = []
    for image in labels:
        source = image.source
        if not image.objects or not (source.path or source.data):
            continue
        size = video_size(source.path) if video_file(source) else image_size(source)
        if image.size is not None and tuple(image.size) != size:
            remedy = _IF_TURNED if tuple(image.size) == size[::-1] else label_checks.IF_RESIZED
            raise InputError(
                f"{source.path or source} is {size[0]} by {size[1]} pixels but was {image.size[0]} "
                f"by {image.size[1]} in {labels.origin}, so its points would be misplaced. {remedy}"
            )
        sized.append((image, size))
    if sized:
        label_checks.require_pixel_units(labels, sized, partial(read_image, colour=False))
        label_checks.require_inside(labels, sized)


def page_count(path: str | os.PathLike[str]) -> int:
    """How many frames an image file holds: 1 unless it is a TIFF stack or a DICOM series."""
    if not may_have_pages(path):
        return 1
    with _opened(path) as still:
        return len(still)


def frame_times(path: str | os.PathLike[str]) -> list[float] | None:
    """The seconds from a stack's first frame to each, if the file says."""
    with _opened(path) as still:
        return None if isinstance(still, StillFile) else still.times


def exif_orientation(source: ImageSource | str | os.PathLike[str]) -> int:
    """The EXIF orientation, 1 to 8, that reading applies to an image file. 1 is as stored."""
    with _opened(source) as still:
        return still.orientation


def stated_resolution(
    source: ImageSource | str | os.PathLike[str], *, of_subject: bool = False
) -> tuple[float, str] | None:
    """A TIFF's or DICOM file's units per pixel, and its unit.

    None for other files, and if no unit is stated or the pixels are not square. ``of_subject``
    leaves out what a camera or a screen has put there.
    """
    with _opened(source) as still:
        if isinstance(still, StillFile) or (of_subject and still.resolution_is_nominal):
            return None
        return still.resolution()


def write_image(path: str | os.PathLike[str], array: np.ndarray) -> None:
    """Save grey or RGB pixels atomically, in the format that the extension names."""
    if not is_image(path) or Path(path).suffix.lower() not in Image.registered_extensions():
        raise InputError(f"Cannot write an image to {path}. End its name in .png, .jpg or .tif.")
    image = Image.fromarray(standard_pixels(array, None, "The array"))
    with atomic_path(path) as temporary:
        image.save(temporary, quality=_JPEG_QUALITY, compress_level=3)


def _as_source(source: ImageLike) -> ImageSource | np.ndarray:
    if isinstance(source, ImageSource | np.ndarray):
        return source
    if isinstance(source, str | os.PathLike):
        return ImageSource(os.fspath(source), Path(source))
    return pillow_array(source) if isinstance(source, Image.Image) else np.asarray(source)


def _read_alone(source: ImageSource | np.ndarray, colour: bool | None) -> np.ndarray:
    if isinstance(source, np.ndarray):
        return standard_pixels(source, colour, "The array")
    if video_file(source):
        raise InputError(f"{source.path} is a video, not an image. Pass one of its frames.")
    with _opened(source) as still:
        return still.pixels(_page(source), colour)


def _page(source: ImageSource) -> int:
    # Embedded bytes hold just the one image; their frame says where it was taken from.
    return source.frame or 0 if source.data is None else 0


@contextmanager
def _opened(
    source: ImageSource | str | os.PathLike[str],
) -> Iterator[StillFile | TiffFrames | DicomFrames]:
    """An open image file. Every failure is an ``InputError`` that names it."""
    if not isinstance(source, ImageSource):
        source = ImageSource(os.fspath(source), Path(source))
    data, path = source.data, source.path or Path()
    if not source.found:
        raise InputError(
            f"Cannot find {source.name}. Name the folder that holds it with --images or, if it "
            "was deleted, remove its row from the labels."
        )
    name = path if data is None else source
    with reporting(name), path.open("rb") if data is None else io.BytesIO(data) as file:
        start = file.read(132)
        file.seek(0)
        # Old DICOM files have no preamble, and begin with an element of group 2 or 8.
        if start[128:] == b"DICM" or (start[:2] in (b"\2\0", b"\x08\0") and is_dicom(path)):
            from partwise.media.dicom import DicomFrames

            yield DicomFrames(file, name)
        elif start.startswith(_TIFF_STARTS):
            from partwise.media.tiffs import TiffFrames

            yield TiffFrames(file, name)
        else:
            yield StillFile(file, name)
