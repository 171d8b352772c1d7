"""What a user has said about one image."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from partwise.data.skeleton import Skeleton
from partwise.support.errors import InputError


@dataclass(frozen=True, eq=False)
class Hints:
    """Points fixed at image positions, and points known to be hidden, by index. Both may hold.

    Attributes
    ----------
    distances
        For a pinned point that the search has no part for: the ``(points, 2)`` least and greatest
        distance from it to each other point, in the search's pixels.
    """

    pins: Mapping[int, np.ndarray] = field(default_factory=dict)
    hidden: frozenset[int] = frozenset()
    distances: Mapping[int, np.ndarray] = field(default_factory=dict)

    @staticmethod
    def named(
        skeleton: Skeleton,
        pin: Mapping[str, Sequence[float]] | None = None,
        hidden: Collection[str] = (),
    ) -> "Hints":
        pins = {}
        for name, point in (pin or {}).items():
            xy = pins[skeleton.index(name)] = np.asarray(point, float)
            if xy.shape != (2,) or not np.isfinite(xy).all():
                raise InputError(f"The pin for {name!r} is {point!r}. Give it as (x, y) pixels.")
        names = [hidden] if isinstance(hidden, str) else hidden
        return Hints(pins, frozenset(map(skeleton.index, names)))

    def __bool__(self) -> bool:
        return bool(self.pins or self.hidden)


NO_HINTS = Hints()
