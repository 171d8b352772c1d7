"""The scales at which a whole image is searched."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from partwise.data.transforms import View, similarity

#: No view is larger than this many pixels, whatever the image.
_LARGEST_VIEW = 6e6


@dataclass(frozen=True)
class SearchScales:
    """Zooms that bring objects to the size a model was trained at.

    Attributes
    ----------
    zooms
        View pixels per image pixel, for an image whose geometric mean side is ``side``.
    relative
        Objects grow with the image, as in photographs, rather than keep their size in pixels.
    fallback_zooms, fallback_below
        Further zooms, tried only when the best of ``zooms`` scores below this. They include the
        other answer to ``relative``.
    mirror
        Search each view's mirror image too, for objects that face either way.
    prior
        The weights of ``(x, -x^2 / 2)`` in a view's `log_prior`, x being its `log_scale`.
    """

    zooms: tuple[float, ...]
    side: float
    relative: bool = False
    fallback_zooms: tuple[float, ...] = ()
    fallback_below: float = 0.0
    mirror: bool = False
    prior: tuple[float, float] = (0.0, 0.0)

    def log_scale(self, view: View, image_size: tuple[int, int]) -> float:
        """The log of a view's zoom over the middle level's."""
        resized = self.side / math.sqrt(image_size[0] * image_size[1]) if self.relative else 1.0
        return math.log(view.zoom / resized) - math.log(math.prod(self.zooms)) / len(self.zooms)

    def log_prior(self, view: View, image_size: tuple[int, int]) -> float:
        """The score added to every pose in a view."""
        scale = self.log_scale(view, image_size)
        return self.prior[0] * scale - self.prior[1] * scale**2 / 2

    @lru_cache(64)  # noqa: B019  (these are a few numbers, so keeping them alive costs nothing)
    def views(
        self, image_size: tuple[int, int], multiple: int, fallback: bool = False
    ) -> tuple[View, ...]:
        """The views of an image at the usual zooms, or at the ``fallback`` ones."""
        area = image_size[0] * image_size[1]
        resized = self.side / np.sqrt(area)
        expected, other = (resized, 1.0) if self.relative else (1.0, resized)
        zooms = [zoom * expected for zoom in (self.fallback_zooms if fallback else self.zooms)]
        if fallback and self.fallback_zooms and abs(np.log(resized)) > 0.4:
            zooms += [zoom * other for zoom in self.zooms]
        allowed = dict.fromkeys(min(zoom, np.sqrt(_LARGEST_VIEW / area)) for zoom in zooms)
        return tuple(
            View.whole(image_size, similarity(zoom, mirror=mirror), multiple)
            for zoom in allowed
            for mirror in (False, True)[: 1 + self.mirror]
        )
