"""The real size of a pixel, from the user, a label file or the image's own header."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from partwise.data.labels import LabelledImage
from partwise.media.scales import millimetres_in, stated_scale
from partwise.support.errors import InputError

#: In millimetres, as cephalometric studies report them.
SUCCESS_RADII = (2, 2.5, 3, 4)


class PixelScale(NamedTuple):
    """Real units per pixel, and the unit if it is stated."""

    size: float
    unit: str | None = None

    @staticmethod
    def of(given: float | str) -> "PixelScale":
        """From a number, or from text such as "0.1mm"."""
        text = str(given).strip()
        number = re.sub(r"\s*[^\W\d]+$", "", text)
        unit = text[len(number) :].strip() or None
        try:
            if 0 < float(number) < math.inf and (unit is None or millimetres_in(unit)):
                return PixelScale(float(number), unit)
        except ValueError:
            pass
        raise InputError(
            f"Cannot use the scale {text!r}. Give the size of one pixel, such as 0.1, 0.1mm or 2um."
        )


def with_scales(
    images: Iterable[LabelledImage], given: PixelScale | None = None
) -> Iterator[LabelledImage]:
    """Each image with the scale that the user has ``given``, else its labels', else its file's."""
    if given is not None:
        yield from (replace(image, scale=given.size, unit=given.unit) for image in images)
        return
    # A stack is opened once for all its pages.
    for _, run in groupby(images, key=lambda image: (image.source.path, bool(image.scale))):
        first, *_ = pages = list(run)
        size = None if first.scale else stated_scale(first.source)
        yield from (replace(page, scale=size, unit="mm") if size else page for page in pages)


def millimetres_per_pixel(image: LabelledImage) -> float:
    """NaN if it is unknown. A scale that states no unit is taken to be in millimetres."""
    if image.scale is None or not 0 < image.scale < math.inf:
        return math.nan
    return image.scale * (millimetres_in(image.unit or "mm") or math.nan)


def unit_notes(images: Iterable[LabelledImage]) -> list[str]:
    """A sentence on the unit that is assumed, if one is."""
    assumed = any(image.scale and not image.unit for image in images)
    return ["The scale states no unit, and is taken to be in millimetres."] * assumed


def real_errors(errors: np.ndarray, millimetres: np.ndarray) -> dict[str, float]:
    """Measures in millimetres from errors in pixels, by object, if any object has a scale.

    ``sdr2`` is the success rate at 2 mm: the percent of points that lie so near.
    """
    real = (errors.T * millimetres).T
    if not len(real := real[np.isfinite(real)]):
        return {}
    rates = {f"sdr{radius:g}": 100 * float(np.mean(real <= radius)) for radius in SUCCESS_RADII}
    return {"mean_mm": float(real.mean()), "median_mm": float(np.median(real))} | rates
