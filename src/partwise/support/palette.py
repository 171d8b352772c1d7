"""One colour for each point, the same in every overlay and plot."""

import colorsys
from functools import cache

_GOLDEN = 0.618033988749895


@cache
def colour(index: int) -> tuple[float, float, float]:
    """Bright RGB from 0 to 1, far in hue from its neighbours' however many there are."""
    return colorsys.hsv_to_rgb((0.08 + index * _GOLDEN) % 1, 0.85, 1.0)
