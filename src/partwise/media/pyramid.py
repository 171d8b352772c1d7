"""The image pyramid, from which any affine view is drawn without aliasing."""

import hashlib
import math
from copy import copy as shallow_copy

import cv2
import numpy as np

from partwise.data.transforms import View
from partwise.support.lazy import cached_property


class ImagePyramid:
    """uint8 pixels, grey or RGB, with halved copies made as views need them."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.size = pixels.shape[1], pixels.shape[0]
        self._levels = {0: pixels}
        #: Where each copy that was cut down starts, in image pixels.
        self._corners: dict[int, np.ndarray] = {}

    @cached_property
    def digest(self) -> int:
        """64 bits that identify the pixels. `drop_detail` keeps them."""
        sha = hashlib.sha256(np.ascontiguousarray(self._levels[0][::4]).data)
        return int.from_bytes(sha.digest()[:8])

    @cached_property
    def brightness(self) -> float:
        """The level that a hundredth of the pixels exceed. `drop_detail` keeps it."""
        step = max(round(math.sqrt(self.size[0] * self.size[1]) / 40), 1)
        few = self._levels[0][::step, ::step].ravel()
        return float(np.partition(few, rank := int(0.99 * len(few)))[rank])

    def brightened(self, gain: float) -> "ImagePyramid":
        other = shallow_copy(self)
        other._levels = {n: cv2.convertScaleAbs(one, alpha=gain) for n, one in self._levels.items()}
        return other

    def draw(self, view: View) -> np.ndarray:
        """The view's pixels. Beyond the image, its border is repeated."""
        level = self._level(view.zoom)
        pixels, shift = self._pixels(level), view.shift
        if level in self._corners:
            shift = shift + view.linear @ self._corners[level]
        # Pixel i of a halved copy is centred on pixel 2i of the one before.
        matrix = np.empty((2, 3))
        matrix[:, :2], matrix[:, 2] = view.linear * 2**level, shift
        return cv2.warpAffine(pixels, matrix, view.size, borderMode=cv2.BORDER_REPLICATE)

    def drop_detail(
        self, zoom: float, box: np.ndarray | None = None, box_zoom: float = 0.0
    ) -> None:
        """Free what is sharper than views of up to ``zoom`` need.

        Between the two corners of ``box``, keep enough for views of up to ``box_zoom``.
        """
        _ = self.digest, self.brightness  # These need the pixels whole.
        whole = self._level(zoom)
        self._pixels(whole)
        kept = {level: copy for level, copy in self._levels.items() if level >= whole}
        box = np.zeros((2, 2)) if box is None else box
        for level in range(self._level(box_zoom) if box_zoom else whole, whole):
            copy = self._levels[level]
            last = np.array(copy.shape[1::-1]) - 1
            (left, top), (right, bottom) = np.clip(np.divide(box, 2**level), 0, last).astype(int)
            kept[level] = copy[top : bottom + 1, left : right + 1].copy()
            self._corners[level] = np.array([left, top]) * 2.0**level
        self._levels = kept

    @property
    def nbytes(self) -> int:
        return sum(copy.nbytes for copy in self._levels.values())

    def _level(self, zoom: float) -> int:
        """The coarsest copy that the view enlarges by at most a fifth."""
        return max(int(math.log2(1.2 / zoom)), min(self._levels))

    def _pixels(self, level: int) -> np.ndarray:
        if level not in self._levels:
            # Replaced, not changed, because other threads may be reading it.
            halved = cv2.pyrDown(self._pixels(level - 1))
            self._levels = {**self._levels, level: halved}
            return halved
        return self._levels[level]


def redness_at(rgb: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Red less blue, in grey levels, at each of ``(n, 2)`` points; 0 where one is NaN."""
    x, y = np.clip(np.nan_to_num(xy).round(), 0, np.array(rgb.shape[1::-1]) - 1).astype(int).T
    return (rgb[y, x, 0] - rgb[y, x, 2].astype(float)) * np.isfinite(xy[:, 0])
