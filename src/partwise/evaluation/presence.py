"""The score that tells an object from the best of other things."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise.model.locator import Locator

#: A threshold lies at most this share of the way from other things' scores up to objects'.
CAUTION = 0.3


def with_threshold(
    locator: Locator,
    scores: np.ndarray,
    others: Sequence[Sequence[float]],
    *,
    missed: float,
    leeway: float,
    caution: float = CAUTION,
) -> Locator:
    """The locator with a threshold between objects' ``scores`` and those of other things.

    Parameters
    ----------
    others
        Scores by kind of thing. The kind that typically scores highest counts.
    missed, leeway
        The threshold stays at least ``leeway`` below all but this share of the objects, since
        one unlike the labelled ones scores lower and should still be found.
    """
    kinds = [finite for kind in others if (finite := [s for s in kind if np.isfinite(s)])]
    if not kinds:
        return locator
    rival = max(np.median(kind) for kind in kinds)
    gap, low = max(np.median(scores) - rival, 1e-3), np.quantile(scores, missed)
    threshold = float(min(rival + caution * gap, low - max(0.2 * gap, leeway)))
    softness = float(max(low - threshold, 1e-3) / 8)
    calibration = replace(locator.calibration, threshold=threshold, softness=softness)
    return replace(locator, calibration=calibration)
