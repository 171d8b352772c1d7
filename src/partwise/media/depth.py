"""Bit-depth normalisation: the black and white levels of a 16-bit, signed or float image.

Cameras put 8 to 16 bits in a file without saying how many, so the values have to tell. The choice
ignores hot pixels and glints, and moves smoothly with the image's brightness, so that similar
images are mapped alike even when nothing says that they belong together.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

#: How many frames of a stack or video choose the range for all of it.
SAMPLED_FRAMES = 9
_SAMPLED_PIXELS = 30_000
#: The extreme pixels that are ignored: this many, or one in 10,000, but at most one in 200.
_GLINT_PIXELS = 64
#: The brightest value, and the white for it, in bits. Filling over half of a depth shows that
#: depth; between those ranges white rises steadily to the next.
_TOP_BITS = (8, 9, 10, 11, 12, 13, 14, 15, 16, 128)
_WHITE_BITS = (8, 10, 10, 12, 12, 14, 14, 16, 16, 128)
#: What 8-bit values are multiplied by to widen them, and how many must agree to show it.
_WIDENINGS = (257, 256, 64, 16, 4)
_TELLING_VALUES = 8
#: An image that would span fewer grey levels, as a thermal camera's does, is stretched to these,
#: or to up to three times as many if it would span far fewer.
_FEWEST_LEVELS = 32


class DepthRange(NamedTuple):
    """The values from ``black`` to ``white`` are spread evenly over the 256 grey levels."""

    black: float
    white: float

    def apply(self, values: np.ndarray) -> np.ndarray:
        """``values`` as uint8. NaN is black."""
        with np.errstate(over="ignore"):
            levels = np.subtract(values, self.black, dtype=np.result_type(values, np.float32))
            levels /= (self.white - self.black) / 256
        if values.dtype.kind == "f":
            levels[np.isnan(levels)] = 0
        return levels.clip(0, 255, out=levels).astype(np.uint8)


def choose_depth_range(pictures: Iterable[np.ndarray]) -> DepthRange:
    """One range for all the images, each (H, W) or (H, W, channels)."""
    samples, ranges, floating = [], [], False
    for picture in pictures:
        sample, extremes = _measured(_despeckled(picture))
        samples.append(sample)
        ranges.append(extremes)
        floating = picture.dtype.kind == "f"
    (least, *_), (low, *_), highs, (*_, most) = np.sort(np.array(ranges, float).T).tolist()
    # One overexposed frame must not blacken the rest.
    high = min(highs[-1], 4 * highs[-2]) if len(highs) > 2 and highs[-2] > 0 else highs[-1]
    high = high if high > least else most  # On perfectly flat ground a speck is the object.
    values = np.unique(np.concatenate(samples))
    values = values[(values >= low) & (values <= high)].astype(float)

    count = _float_count(values, high) if floating else 1.0
    whole = _are_whole(values / count)
    step = _widening(values / count) if whole else 1
    bits = np.interp(np.log2(max(high / count + 1, 1)), _TOP_BITS, _WHITE_BITS)
    black, white = -count / 2, (float(max(2**bits, 256 * step)) - 0.5) * count
    # Resampling leaves an image slightly below zero; signed data lies far below.
    signed = float(np.clip(-20 * low / high - 1, 0, 1)) if high > 0 else float(low < 0)
    if signed and high > low:
        black, white = black + signed * (low - black), white + signed * (high - white)
    elif whole and most / count < 256 * step and least >= 0:
        return DepthRange(black, black + 256 * step * count)
    narrowest = 256.0 if whole and count == 1 else 0.0
    return _stretched(DepthRange(black, white), least, high, narrowest)


def _despeckled(picture: np.ndarray) -> np.ndarray:
    """Finite values, without lone pixels or lines."""
    import cv2

    with np.errstate(over="ignore"):
        values = np.require(picture, np.uint16 if picture.dtype == np.uint16 else np.float32, "C")
    if picture.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        values = np.where(finite, values, np.median(values[finite]) if finite.any() else 0)
    return cv2.medianBlur(values, 3)


def _measured(values: np.ndarray) -> tuple[np.ndarray, tuple[float, float, float, float]]:
    """A sample; and the least value, the lowest and highest without glints, and the greatest."""
    area = values.shape[0] * values.shape[1]
    stride = int(np.sqrt(area / _SAMPLED_PIXELS)) or 1
    grid = values[::stride, ::stride]
    sample = np.sort(grid.astype(np.float32), axis=None)
    side = int(np.sqrt(min(max(_GLINT_PIXELS, area / 10_000), area / 200)))
    glint = (-(-side // stride)) ** 2 * grid[0, 0].size
    # A saturated glint may be larger, since clipping it loses nothing.
    unsaturated = int(np.searchsorted(sample, sample[-1]))
    end = unsaturated if unsaturated > 0.99 * len(sample) else len(sample)
    return sample, (values.min(), sample[glint], sample[end - 1 - glint], values.max())


def _float_count(values: np.ndarray, high: float) -> float:
    """What one count of a sensor is in floats, which run to 1, to 255 or to its depth."""
    if high > 1 and _are_whole(values):
        return 1.0
    return float(255 ** np.interp(np.log2(max(high, 1)), (0, 5), (-1, 0)))


def _are_whole(counts: np.ndarray) -> bool:
    return np.allclose(counts, np.rint(counts), rtol=1e-6, atol=0)


def _widening(counts: np.ndarray) -> int:
    """Low bits that are never used show that even a dark image was widened from 8 bits."""
    if len(counts) < _TELLING_VALUES or counts[-1] < 256:
        return 1
    return next((step for step in _WIDENINGS if not (np.rint(counts) % step).any()), 1)


def _stretched(depth_range: DepthRange, low: float, high: float, narrowest: float) -> DepthRange:
    """Narrowed if ``low`` to ``high`` fills little of it, and then moved to put them mid-grey."""
    width, wanted = depth_range.white - depth_range.black, (high - low) * 256 / _FEWEST_LEVELS
    if not 0 < wanted < width:
        return depth_range
    middle, share = (low + high) / 2, wanted / width
    level = share * (middle - depth_range.black) / width + (1 - share) / 2
    wanted = max(wanted * max(share, 1 / 3), narrowest)
    return DepthRange(middle - level * wanted, middle + (1 - level) * wanted)
