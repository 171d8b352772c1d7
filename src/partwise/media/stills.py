"""Decoding one image file with Pillow, as a viewer would show it."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from partwise.media.pixels import standard_pixels, turn
from partwise.support.errors import InputError
from partwise.support.limits import require_pixels, too_many_pixels

#: Naming these keeps a mislabelled file away from Pillow's plug-ins that run other programs.
_PLUGINS = ("Jpeg", "Png", "Bmp", "Gif", "WebP", "Jpeg2K", "Ppm", "Avif", "Tga")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_ARRAY_MODES = ("L", "LA", "RGB", "RGBA", "F", "I", "I;16", "I;16L", "I;16B", "I;16N")
#: EXIF orientation to (transpose, then flip rows, then flip columns).
EXIF_TURNS = {
    1: (False, False, False),
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}
_JPEG_END = b"\xff\xd9"
_JPEG_BLOCK_ROWS = 16
_BAND_PIXELS = 200_000

_limit_lock = threading.Lock()


class StillFile:
    """An open file that holds one image.

    Attributes
    ----------
    orientation
        Its EXIF orientation, 1 to 8.
    """

    def __init__(self, file: BinaryIO, name: object) -> None:
        self._file, self._name = file, name
        self._image = _identified(file, name)
        require_pixels(name, *self._image.size)
        self.orientation = 1
        # Pillow would decode a whole PNG to look for late metadata.
        if self._image.info:
            with suppress(Exception):  # Viewers ignore metadata they cannot parse.
                code = Image.Image.getexif(self._image)[ExifTags.Base.Orientation]
                self.orientation = code if code in EXIF_TURNS else 1

    def __len__(self) -> int:
        return 1

    def size(self, frame: int) -> tuple[int, int]:
        """``(width, height)`` as displayed, from the header alone."""
        self._seek(frame)
        width, height = self._image.size
        return (height, width) if EXIF_TURNS[self.orientation][0] else (width, height)

    def pixels(self, frame: int, colour: bool | None) -> np.ndarray:
        """The image upright, as ``standard_pixels`` gives it."""
        self._seek(frame)
        image = self._image
        if image.mode in ("RGB", "RGBA") and any(";16B" in str(tile[3]) for tile in image.tile):
            stored = deep_colour(np.frombuffer(self._bytes(), np.uint8))
        else:
            try:
                image.load()
            except OSError:
                if image.format != "JPEG":
                    raise
                image = self._unfinished_jpeg()
            stored = pillow_array(image)
        return standard_pixels(turn(stored, *EXIF_TURNS[self.orientation]), colour, self._name)

    def _seek(self, frame: int) -> None:
        try:
            self._image.seek(frame)
        except EOFError:
            raise InputError(f"{self._name} has no frame {frame}. Check the labels.") from None

    def _bytes(self) -> bytes:
        self._file.seek(0)
        return self._file.read()

    def _unfinished_jpeg(self) -> Image.Image:
        """A JPEG that lacks only its last bytes. One that lacks more of its image is an error."""
        image = _identified(io.BytesIO(self._bytes() + _JPEG_END), self._name)
        image.load()
        # The decoder paints the blocks that it never received mid-grey.
        if (np.asarray(image)[-2 * _JPEG_BLOCK_ROWS :, -1] == 128).all():
            raise OSError("the file is cut short")
        return image


def pillow_array(image: Image.Image) -> np.ndarray:
    """A writable copy of an image in any mode, at its depth: grey or RGB, perhaps with alpha."""
    if image.mode not in _ARRAY_MODES:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    width, height = image.size
    # Pillow would make two more copies of the whole on the way, so it goes by bands.
    step = _BAND_PIXELS // max(width, 1) + 1
    for top in range(0, max(height, 1), step):
        band = np.asarray(image.crop((0, top, width, min(top + step, height))))
        if not top:
            pixels = np.empty((height, *band.shape[1:]), band.dtype)
        pixels[top : top + step] = band
    return pixels


def deep_colour(encoded: np.ndarray) -> np.ndarray:
    """Decoded 16-bit colour. Pillow keeps only the high byte, so 12-bit data is nearly black."""
    import cv2

    pixels = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise OSError("broken data")
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


@contextmanager
def reporting(name: object) -> Iterator[None]:
    """Turn every failure to read an image into an ``InputError`` that names it."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise too_many_pixels(name) from None
    except Exception as error:  # Decoders raise many types on damaged data.
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name}: {cause}. Check or replace it.") from error


@contextmanager
def without_pillows_limit() -> Iterator[None]:
    """Lift Pillow's limit on pixels, which is below ours, for as short a time as will do."""
    with _limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _identified(file: BinaryIO, name: object) -> Any:
    """What ``Image.open`` gives, without its limit on pixels, which the whole process shares."""
    start = file.read(16)
    for plugin in _PLUGINS:
        reader = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")
        _, accepts = Image.OPEN[reader.format]
        if accepts is None or accepts(start) is True:
            file.seek(0)
            with suppress(SyntaxError), without_pillows_limit():
                return reader(file)
    if start[4:8] == b"ftyp" and start[8:12] in _HEIF_BRANDS:
        file.seek(0)
        # It turns the image upright itself, and resets the EXIF orientation.
        return import_module("pillow_heif").HeifImageFile(file)
    raise InputError(f"{name} is not an image that partwise reads. Save it as PNG, JPEG or TIFF.")
