"""Flip indices: the index that each point has in a mirror image, as left and right swap."""

import re
from collections.abc import Sequence

import numpy as np

_OPPOSITES = {"left": "right", "right": "left", "l": "r", "r": "l"}
#: "left" or "right" anywhere; or a lone L or R, as in "ear_l", "LEar", "earL" and "pawLF".
_SIDE = re.compile(r"(?i:left|right)|(?<![A-Za-z])[lr]|(?<![A-Z])[LR]|[LR](?![A-Za-z])")
#: One pair of points may mirror each other by chance.
_LEAST_PAIRS = 2


def flip_by_name(names: Sequence[str]) -> tuple[int, ...] | None:
    """The flip indices; None if no two names differ only by side."""
    # Numbers that merely count the points, as in "paw1LH" and "paw4RH", do not tell them apart.
    for keys in (names, [re.sub(r"\d+", "", name) for name in names]):
        index = {key.lower(): point for point, key in enumerate(keys)}
        flipped = list(range(len(names)))
        for point, key in enumerate(keys if len(index) == len(keys) else ()):
            for side in _SIDE.finditer(key):
                other = key[: side.start()] + _OPPOSITES[side[0].lower()] + key[side.end() :]
                flipped[point] = index.get(other.lower(), flipped[point])
        if flipped != sorted(flipped) and all(
            flipped[other] == p for p, other in enumerate(flipped)
        ):
            return tuple(flipped)
    return None


def flip_by_symmetry(shape: np.ndarray, names: Sequence[str]) -> tuple[int, ...]:
    """The pairing under which a ``(points, 2)`` shape best matches its left-right mirror image.

    It pairs nothing if the pairs are few, or if their names, numbers aside, say that they differ.
    """
    from scipy.optimize import linear_sum_assignment

    centred = shape - shape.mean(axis=0)
    gaps = ((centred[:, None] - centred * [-1, 1]) ** 2).sum(axis=2)
    _, flipped = linear_sum_assignment(gaps)
    points = np.arange(len(shape))
    flipped = np.where(flipped[flipped] == points, flipped, points)
    words = np.array([re.sub(r"\d+", "", name) for name in names])
    real = (flipped != points).sum() >= 2 * _LEAST_PAIRS and (words[flipped] == words).all()
    return tuple((flipped if real else points).tolist())
