"""Where in the frame a fixed rig's objects lie."""

from dataclasses import dataclass

import numpy as np

#: The most that a place costs, per part. It is well below what tells an object from clutter, so
#: the prior settles close calls and nothing fails when the camera moves.
_MOST_PENALTY = 1.0


@dataclass(frozen=True, eq=False)
class PositionPrior:
    """A box that holds the objects' middles. All three are ``(x, y)`` shares of the image's sides.

    Attributes
    ----------
    ramp
        How far outside the box the penalty is complete.
    """

    low: np.ndarray
    high: np.ndarray
    ramp: np.ndarray

    @staticmethod
    def fitted(middles: np.ndarray, size: np.ndarray) -> "PositionPrior":
        """From the labelled objects' ``(n, 2)`` middles and their usual size, in those shares."""
        slack = size * (0.05 + 1 / len(middles))
        return PositionPrior(middles.min(axis=0) - slack, middles.max(axis=0) + slack, size / 5)

    def penalty(self, xy: np.ndarray, image_size: tuple[int, int]) -> float:
        middle = xy.mean(axis=0) / image_size
        outside = np.abs(middle - np.clip(middle, self.low, self.high)) / self.ramp
        return _MOST_PENALTY * min(float(outside.max()), 1)
