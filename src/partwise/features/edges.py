"""Patches of oriented Canny edges: section 6 of Ramanan and Sminchisescu."""

from dataclasses import dataclass

import cv2
import numpy as np

from partwise.features.levels import Level

PLANES = 4
_BINS = 11
#: Bins this far apart, each a tent this wide on either side, make a patch 50 pixels across.
_SPACING, _TENT = 4, 5
_DILATION_RADIUS = 2.5
_BLUR = 1.0
#: Canny's upper threshold is this quantile of the gradient, and its lower this share of that.
_STRONG, _WEAK = 70, 0.4
#: Sobel magnitudes below this, about three grey levels a pixel, never start an edge.
_NOISE = 24.0


@dataclass(frozen=True)
class EdgePatches:
    """Dilated edges in 4 orientation planes, soft-binned 11 x 11 over 50 x 50 pixels: 484 values.

    Neighbouring patches share their bins, so one map holds the patch at every location.
    Plane p holds edges whose gradient lies ``45 p`` degrees from x towards y, of either sign.

    Attributes
    ----------
    stride
        Pixels between the patches that are scored, 2 or 4. One template suits both.
    """

    stride: int = 4

    @property
    def levels(self) -> tuple[Level, ...]:
        return (Level(self.stride, PLANES, _BINS, _SPACING // self.stride),)

    def extract(self, pixels: np.ndarray) -> list[np.ndarray]:
        disc = (np.hypot(*np.ogrid[-2:3, -2:3]) <= _DILATION_RADIUS).astype(np.uint8)
        dilated = cv2.dilate(oriented_edges(pixels), disc)
        tent = 1 - np.abs(np.arange(2 * _TENT) + 0.5 - _TENT) / _TENT
        # An even tent anchored here is centred half a pixel on, between a cell's middle pixels.
        binned = cv2.sepFilter2D(
            dilated,
            cv2.CV_32F,
            tent / _TENT,
            tent / _TENT,
            anchor=(_TENT - 1, _TENT - 1),
            borderType=cv2.BORDER_CONSTANT,
        )
        first = self.stride // 2 - 1
        return [np.ascontiguousarray(binned[first :: self.stride, first :: self.stride])]


def oriented_edges(pixels: np.ndarray) -> np.ndarray:
    """``(rows, columns, 4)`` uint8: 1 where a Canny edge of that orientation passes."""
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    dx, dy = cv2.spatialGradient(cv2.GaussianBlur(grey, (0, 0), _BLUR))
    magnitude = np.hypot(dx[::2, ::2], dy[::2, ::2])
    strong = max(float(np.percentile(magnitude, _STRONG)), _NOISE)
    edges = np.nonzero(cv2.Canny(dx, dy, _WEAK * strong, strong, L2gradient=True))
    plane = np.round(np.arctan2(dy[edges], dx[edges]) * PLANES / np.pi).astype(int) % PLANES
    planes = np.zeros((*grey.shape, PLANES), np.uint8)
    planes[(*edges, plane)] = 1
    return planes
