"""The real size of a pixel, from the user, a label file or the image's own header."""

import math
import re
from typing import NamedTuple

from partwise.data.labels import LabelledImage
from partwise.support.errors import InputError

_MILLIMETRES = {"nm": 1e-6, "um": 1e-3, "mm": 1.0, "cm": 10.0, "m": 1e3, "inch": 25.4}
_SPELLINGS = {"\u00b5m": "um", "\u03bcm": "um", "micron": "um", "microns": "um", "in": "inch"}


class PixelScale(NamedTuple):
    """Real units per pixel, and the unit if it is stated."""

    size: float
    unit: str | None = None

    @staticmethod
    def of(given: float | str) -> "PixelScale":
        """From a number, or from text such as "0.1mm"."""
        text = str(given).strip()
        number = re.sub(r"\s*[^\W\d]+$", "", text)
        unit = _plain(text[len(number) :]) or None
        try:
            if 0 < float(number) < math.inf and (unit is None or unit in _MILLIMETRES):
                return PixelScale(float(number), unit)
        except ValueError:
            pass
        raise InputError(
            f"Cannot use the scale {text!r}. Give the size of one pixel, such as 0.1 or 0.1mm. "
            f"The units are {', '.join(_MILLIMETRES)}."
        )

    @property
    def millimetres(self) -> float | None:
        """The size in millimetres, which it is taken to be in if no unit is stated."""
        factor = _MILLIMETRES.get(_plain(self.unit or "mm"))
        return factor and factor * self.size


def scale_of(image: LabelledImage, given: PixelScale | None = None) -> PixelScale | None:
    """The scale that the user has ``given``, or else the label file's."""
    if given is not None:
        return given
    if image.scale is not None and 0 < image.scale < math.inf:
        return PixelScale(image.scale, image.unit)
    return None


def _plain(unit: str) -> str:
    unit = unit.strip().lower()
    return _SPELLINGS.get(unit, unit)
