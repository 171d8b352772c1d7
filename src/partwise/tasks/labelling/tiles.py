"""One decoded image, with tiles for the browser and cached appearance scores."""

import cv2
import numpy as np

from partwise.detector.detector import Detector
from partwise.detector.search import ScoredImage
from partwise.media.images import ImageLike, read_image
from partwise.media.pyramid import ImagePyramid
from partwise.support.errors import InputError

TILE = 512
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 93)


class TiledImage:
    """An image as it is displayed, at levels that each halve the one before.

    Pixel i of level k covers pixels ``i * 2**k`` to ``(i + 1) * 2**k - 1`` of the image, and the
    last level fits in one tile.
    """

    def __init__(self, image: ImageLike) -> None:
        self._levels = [read_image(image)]
        height, width = self._levels[0].shape[:2]
        self.size = width, height
        while max(self._levels[-1].shape[:2]) > TILE:
            self._levels.append(_halved(self._levels[-1]))
        self._pyramids: dict[bool, ImagePyramid] = {}
        self._scored: ScoredImage | None = None

    @property
    def levels(self) -> int:
        return len(self._levels)

    def tile(self, level: int, column: int, row: int) -> tuple[bytes, str]:
        """An encoded square and its media type. At full size it is lossless."""
        if not 0 <= level < self.levels or min(column, row) < 0:
            raise InputError("There is no such tile. Reload the page.")
        pixels = self._levels[level][row * TILE :, column * TILE :][:TILE, :TILE]
        if not pixels.size:
            raise InputError("That tile lies outside the picture. Reload the page.")
        return _encoded(pixels, "jpeg" if level else "png")

    def scored(self, detector: Detector) -> ScoredImage:
        """The image's scores under ``detector``, cached until the detector changes."""
        cached = self._scored
        if cached is None or cached.detector is not detector:
            if detector.colour not in self._pyramids:
                pixels = read_image(self._levels[0], colour=detector.colour)
                self._pyramids[detector.colour] = ImagePyramid(pixels)
            cached = self._scored = ScoredImage(detector, self._pyramids[detector.colour])
        return cached


def preview(pixels: np.ndarray, width: int) -> tuple[bytes, str]:
    """A whole frame for playing, halved for as long as that leaves it ``width`` pixels."""
    while pixels.shape[1] >= 2 * max(width, 1):
        pixels = _halved(pixels)
    return _encoded(pixels, "jpeg")


def _encoded(pixels: np.ndarray, kind: str) -> tuple[bytes, str]:
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    settings = _JPEG if kind == "jpeg" else ()
    return cv2.imencode(f".{kind}", pixels, settings)[1].tobytes(), f"image/{kind}"


def _halved(pixels: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    if height % 2 or width % 2:
        pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
