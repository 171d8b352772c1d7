"""One colour for each point or object, the same in every overlay and plot."""

import colorsys
from functools import cache

_GOLDEN = 0.618033988749895
#: Light enough for black text. The first two stay apart in every kind of colour blindness.
_OBJECTS = (
    (1.0, 0.6, 0.0),
    (0.2, 0.75, 1.0),
    (1.0, 0.4, 0.85),
    (0.3, 0.95, 0.35),
    (1.0, 0.95, 0.2),
    (0.7, 0.6, 1.0),
    (1.0, 0.35, 0.3),
    (0.4, 1.0, 0.9),
)


@cache
def colour(index: int) -> tuple[float, float, float]:
    """Bright RGB from 0 to 1, far in hue from its neighbours' however many there are."""
    return colorsys.hsv_to_rgb((0.08 + index * _GOLDEN) % 1, 0.85, 1.0)


def object_colour(index: int) -> tuple[float, float, float]:
    """RGB from 0 to 1 for one of several objects."""
    if index < len(_OBJECTS):
        return _OBJECTS[index]
    return colorsys.hsv_to_rgb(index * _GOLDEN % 1, 0.55, 1.0)
