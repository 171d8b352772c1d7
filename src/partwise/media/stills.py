"""Decoding one image file, or the pages of one stack, as a viewer would show it."""

import io
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from partwise.data.errors import InputError
from partwise.data.limits import MAX_PIXELS, require_pixels, too_many_pixels
from partwise.media.pixels import standard_pixels

# Pillow refuses twice its own limit and warns from once; the limit stated to users is ours.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Cameras write flawed metadata routinely, and nobody can act on a warning about it.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")

#: Naming these keeps a mislabelled file away from Pillow's plug-ins that run other programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "JPEG2000", "PPM", "TGA", "AVIF")
_ARRAY_MODES = ("L", "LA", "RGB", "RGBA", "F", "I", "I;16", "I;16L", "I;16B", "I;16N")
#: EXIF orientation to (transpose, then flip rows, then flip columns).
_ORIENTATIONS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}
_WHITE_IS_ZERO = 0
_SEPARATE_PLANES = 2
_JPEG_END = b"\xff\xd9"
_JPEG_BLOCK_ROWS = 16
_BAND_PIXELS = 200_000


def turn(pixels: np.ndarray, transpose: bool, flip_rows: bool, flip_columns: bool) -> np.ndarray:
    """A view of stored pixels the way up they are displayed."""
    upright = pixels.swapaxes(0, 1) if transpose else pixels
    return upright[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]


def _array(image: Image.Image) -> np.ndarray:
    """A writable copy. Pillow would make two more of the whole on the way, so it goes by bands."""
    width, height = image.size
    step = _BAND_PIXELS // width + 1
    for top in range(0, height, step):
        band = np.asarray(image.crop((0, top, width, min(top + step, height))))
        if not top:
            pixels = np.empty((height, *band.shape[1:]), band.dtype)
        pixels[top : top + step] = band
    return pixels


class StillFile:
    """An open image file. Every failure is an ``InputError`` that names it."""

    def __init__(self, content: Path | bytes, name: object) -> None:
        self._content, self._name = content, name
        # Given a path instead, Pillow maps an uncompressed TIFF and scrambles it if it is rotated.
        with self._reporting(), ExitStack() as opening:
            file = io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")
            opening.push(file)
            self._image = Image.open(file, formats=_FORMATS)
            self.close = opening.pop_all().close

    def page_count(self) -> int:
        """Pages of a TIFF stack. The previews that cameras and scanners append do not count."""
        if self._image.format != "TIFF":
            return 1
        with self._reporting():
            pages = getattr(self._image, "n_frames", 1)
            while pages > 1:
                self._image.seek(pages - 1)
                if not self._image.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1:
                    break
                pages -= 1
            return pages

    def size(self, page: int) -> tuple[int, int]:
        """``(width, height)`` as displayed, from the header alone."""
        with self._reporting():
            self._seek(page)
            width, height = self._image.size
            return (height, width) if self._orientation()[0] else (width, height)

    def pixels(self, page: int) -> np.ndarray:
        """The page upright, at its own depth: grey or RGB, perhaps with alpha."""
        with self._reporting():
            self._seek(page)
            image: Image.Image = self._image
            orientation, tiles = self._orientation(), self._image.tile
            tags = getattr(image, "tag_v2", {})
            deep = 16 in tags.get(ExifTags.Base.BitsPerSample, ()) or any(
                ";16B" in str(tile[3]) for tile in tiles
            )
            if deep and image.mode in ("RGB", "RGBA"):
                if tags.get(ExifTags.Base.PlanarConfiguration) == _SEPARATE_PLANES:
                    raise InputError(
                        f"{self._name} stores 16-bit colour in separate planes, which partwise "
                        "does not read. Save it as PNG or as an ordinary RGB TIFF."
                    )
                return turn(self._deep_colour(page), *orientation)
            try:
                image.load()
            except OSError:
                if image.format not in ("JPEG", "MPO"):
                    raise
                image = self._unfinished_jpeg()
            if image.mode not in _ARRAY_MODES:
                image = image.convert("RGBA" if image.has_transparency_data else "RGB")
            # Pillow inverts a negative, such as a radiograph, only if it has 8 bits.
            negative = deep and tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
            pixels = _array(image)
            return turn(
                ~standard_pixels(pixels, False, self._name) if negative else pixels, *orientation
            )

    def _seek(self, page: int) -> None:
        try:
            self._image.seek(page)
        except EOFError:
            raise InputError(f"{self._name} has no page {page}. Check the labels.") from None
        require_pixels(self._name, *self._image.size)

    def _orientation(self) -> tuple[bool, bool, bool]:
        # Pillow turns TIFF pages itself, and would decode a whole PNG to look for late metadata.
        if self._image.format != "TIFF" and self._image.info:
            with suppress(Exception):  # Viewers ignore metadata they cannot parse.
                code = Image.Image.getexif(self._image).get(ExifTags.Base.Orientation, 1)
                return _ORIENTATIONS[code]
        return False, False, False

    def _bytes(self) -> bytes:
        return self._content if isinstance(self._content, bytes) else self._content.read_bytes()

    def _deep_colour(self, page: int) -> np.ndarray:
        """16-bit colour. Pillow keeps only the high byte, which leaves 12-bit data nearly black."""
        import cv2

        encoded = (
            np.frombuffer(self._content, np.uint8)
            if isinstance(self._content, bytes)
            else np.memmap(self._content, np.uint8, "r")
        )
        done, pages = cv2.imdecodemulti(encoded, cv2.IMREAD_UNCHANGED, range=(page, page + 1))
        if not done:
            raise OSError("broken data")
        return pages[0][..., [2, 1, 0, 3][: pages[0].shape[2]]]

    def _unfinished_jpeg(self) -> Image.Image:
        """A JPEG that lacks only its last bytes. One that lacks more of its picture is an error."""
        image = Image.open(io.BytesIO(self._bytes() + _JPEG_END), formats=["JPEG"])
        image.load()
        # The decoder paints the blocks that it never received mid-grey.
        if (np.asarray(image)[-2 * _JPEG_BLOCK_ROWS :, -1] == 128).all():
            raise OSError("the file is cut short")
        return image

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Image.DecompressionBombError:
            raise too_many_pixels(self._name) from None
        except UnidentifiedImageError:
            raise InputError(
                f"{self._name} is not an image that partwise reads. Save it as PNG, JPEG or TIFF."
            ) from None
        except Exception as error:  # Pillow's decoders raise many types on damaged data.
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read {self._name}: {cause}. Check or replace it.") from error
