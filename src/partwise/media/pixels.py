"""Bringing an array of any depth and channel count to 8-bit grey or RGB."""

import numpy as np

from partwise.media.depth import DepthRange, choose_depth_range
from partwise.support.errors import InputError
from partwise.support.limits import require_pixels

#: The shares of red, green and blue in grey (ITU-R BT.601).
GREY_WEIGHTS = (0.299, 0.587, 0.114)


def standard_pixels(
    array: np.ndarray, colour: bool | None, name: object, depth_range: DepthRange | None = None
) -> np.ndarray:
    """C-contiguous uint8, (H, W) or (H, W, 3). ``colour=None`` gives grey if the channels agree.

    A deep image is mapped by ``depth_range``, or else by one chosen from its own values.
    """
    import cv2

    array = _channels_last(array, name)
    height, width, channels = array.shape
    require_pixels(name, width, height)
    pixels = _eight_bit(array[..., : 3 if channels > 2 else 1], depth_range)
    if channels in (2, 4):
        pixels = _over_white(pixels, array[..., -1:])
    pixels = np.require(pixels, requirements=["C", "W"])
    if channels <= 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if colour else pixels[..., 0]
    if colour or (colour is None and _has_colour(pixels)):
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def turn(pixels: np.ndarray, transpose: bool, flip_rows: bool, flip_columns: bool) -> np.ndarray:
    """A view of stored pixels the way up they are displayed."""
    upright = pixels.swapaxes(0, 1) if transpose else pixels
    return upright[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]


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
    # Nearly every colour image gives itself away in a sample of its pixels.
    return any(
        (part[..., 0] != part[..., 1]).any() or (part[..., 1] != part[..., 2]).any()
        for part in (rgb[::16, ::16], rgb)
    )


def _eight_bit(values: np.ndarray, depth_range: DepthRange | None) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    if values.dtype == bool:
        return values * np.uint8(255)
    return (depth_range or choose_depth_range([values])).apply(values)


def _over_white(pixels: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """What a viewer shows. An alpha channel of one value is only padding."""
    if (alpha == alpha.flat[0]).all():
        return pixels
    opacity = _eight_bit(alpha, DepthRange(0, float(np.nanmax(alpha)))).astype(np.uint16)
    return ((pixels * opacity + 255 * (255 - opacity) + 127) // 255).astype(np.uint8)
