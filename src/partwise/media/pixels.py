"""Bringing an array of any depth and channel count to 8-bit grey or RGB."""

import numpy as np

from partwise.data.errors import InputError
from partwise.data.limits import require_pixels

#: The shares of red, green and blue in grey (ITU-R BT.601).
GREY_WEIGHTS = (0.299, 0.587, 0.114)


def standard_pixels(array: np.ndarray, colour: bool | None, name: object) -> np.ndarray:
    """C-contiguous uint8, (H, W) or (H, W, 3). ``colour=None`` gives grey if the channels agree."""
    import cv2

    array = _channels_last(array, name)
    height, width, channels = array.shape
    require_pixels(name, width, height)
    pixels = _eight_bit(array[..., : 3 if channels > 2 else 1])
    if channels in (2, 4):
        pixels = _over_white(pixels, array[..., -1:])
    pixels = np.require(pixels, requirements=["C", "W"])
    if channels <= 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if colour else pixels[..., 0]
    if colour or (colour is None and _has_colour(pixels)):
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def _channels_last(array: np.ndarray, name: object) -> np.ndarray:
    if array.dtype.kind not in "buif" or array.size == 0 or array.ndim not in (2, 3):
        raise _not_a_picture(array, name)
    if array.ndim == 2:
        return array[..., None]
    if array.shape[2] <= 4:
        return array
    if array.shape[0] in (1, 3):
        return np.moveaxis(array, 0, 2)
    raise _not_a_picture(array, name)


def _not_a_picture(array: np.ndarray, name: object) -> InputError:
    return InputError(
        f"{name} has shape {array.shape} and type {array.dtype}, which is not one picture. "
        "Pass numbers shaped (height, width) or (height, width, channels)."
    )


def _has_colour(rgb: np.ndarray) -> bool:
    # Nearly every colour picture gives itself away in a sample of its pixels.
    return any(
        (part[..., 0] != part[..., 1]).any() or (part[..., 1] != part[..., 2]).any()
        for part in (rgb[::16, ::16], rgb)
    )


def _eight_bit(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    if values.dtype == bool:
        return values * np.uint8(255)
    if values.dtype.kind == "f":
        values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    # Resampling leaves a picture slightly outside its nominal range; signed data lies far outside.
    if low < -0.1 * high or high >= 2**16:
        return np.rint((values - low) * (255 / (high - low or 1))).astype(np.uint8)
    if values.dtype.kind == "f":
        values = np.rint(np.clip(values * 255, 0, 255) if high < 1.5 else values)
    counts = np.clip(values, 0, None).astype(np.uint16)
    return (counts >> (_bit_depth(counts) - 8)).astype(np.uint8)


def _bit_depth(counts: np.ndarray) -> int:
    """The sensor's depth: cameras put 8, 10, 12 or 14 bits in a 16-bit file without saying so."""
    used = int(np.bitwise_or.reduce(counts, axis=None))
    if used >> 8 == used & 255 and not (counts % 257).any():
        return 16
    # Low bits that are never set show that even a dark picture was widened from 8 bits.
    padding = min((used & -used).bit_length() - 1, 8) if used > 255 else 0
    return next(depth for depth in (8, 10, 12, 14, 16) if used < 2**depth and depth >= 8 + padding)


def _over_white(pixels: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """What a viewer shows. An alpha channel of one value is only padding."""
    if (alpha == alpha.flat[0]).all():
        return pixels
    opacity = _eight_bit(alpha).astype(np.uint16)
    return ((pixels * opacity + 255 * (255 - opacity) + 127) // 255).astype(np.uint8)
