"""Curves as equally spaced points, or semilandmarks."""

import numpy as np


def resampled(curve: np.ndarray, count: int) -> np.ndarray:
    """``count`` points at equal steps along the line through ``curve``, from end to end.

    They are all NaN if the curve, (points, 2), is empty or has a missing point.
    """
    if not len(curve) or np.isnan(curve).any():
        return np.full((count, 2), np.nan)
    along = np.append(0, np.hypot(*np.diff(curve, axis=0).T).cumsum())
    steps = np.linspace(0, along[-1], count)
    return np.column_stack([np.interp(steps, along, axis) for axis in curve.T])
