"""Measures for parts that are sticks: Kumar, Zisserman and Torr's overlap, and PCP."""

from collections.abc import Sequence

import numpy as np

from partwise.support.compiled import kernel

#: A part is right if its rectangle's intersection over union with the true one exceeds this.
LEAST_OVERLAP = 0.25
STICK_MEASURES = ("overlap", "strict_pcp", "loose_pcp")


def relative_widths(names: Sequence[str]) -> np.ndarray:
    """Each part's width over its length: two thirds for a torso or head, else one third."""
    return np.array([2 / 3 if name.lower() in ("torso", "head") else 1 / 3 for name in names])


def sticks_right(
    names: Sequence[str], truth: np.ndarray, guess: np.ndarray
) -> dict[str, np.ndarray]:
    """By measure, ``(objects, parts)``: 1 where a part is right, 0 if not, NaN if it has no label.

    ``truth`` and ``guess`` are ``(objects, parts, 2, 2)`` ends, NaN where missing. Strict PCP wants
    both ends within half the true length of theirs; loose PCP wants their mean distance to be.
    """
    lengths = np.linalg.norm(truth[..., 1, :] - truth[..., 0, :], axis=-1)
    errors, widths = np.linalg.norm(guess - truth, axis=-1), lengths * relative_widths(names)
    shares = np.zeros(lengths.shape)
    for index in zip(*np.nonzero(lengths > 0), strict=True):
        shares[index] = overlaps(truth[index], guess[index][None], widths[index])[0]
    right = (
        shares > LEAST_OVERLAP,
        errors.max(axis=-1) <= lengths / 2,
        errors.mean(axis=-1) <= lengths / 2,
    )
    return {
        measure: np.where(lengths > 0, values, np.nan)
        for measure, values in zip(STICK_MEASURES, right, strict=True)
    }


def overlaps(truth: np.ndarray, guesses: np.ndarray, width: float) -> np.ndarray:
    """Intersection over union of the rectangles of one ``width`` round sticks.

    ``truth`` is a ``(2, 2)`` pair of distinct ends, and ``guesses`` is ``(n, 2, 2)``. NaN gives 0.
    """
    start, end = truth @ (1, 1j)
    length = abs(end - start)
    # In this frame the true rectangle is centred on the origin and lies along x.
    ends = (guesses @ (1, 1j) - (start + end) / 2) * length / (end - start)
    return _overlaps(ends, length, float(width))


@kernel
def _overlaps(ends: np.ndarray, length: float, width: float) -> np.ndarray:
    shares = np.zeros(len(ends))
    polygon, clipped = np.empty(12, np.complex128), np.empty(12, np.complex128)
    for n in range(len(ends)):
        start, end = ends[n, 0], ends[n, 1]
        own = abs(end - start)
        if not (own > 0 and abs(start + end) < own + length + 2 * width):
            continue
        side = (end - start) * (0.5j * width / own)
        polygon[0], polygon[1], polygon[2], polygon[3] = (
            start - side,
            end - side,
            end + side,
            start + side,
        )
        corners = 4
        for edge in range(4):
            # Cut off what lies beyond the right-hand edge, then turn the next edge to the right.
            limit, kept = (width if edge % 2 else length) / 2, 0
            for corner in range(corners):
                a, b = polygon[corner], polygon[(corner + 1) % corners]
                if a.real <= limit:
                    clipped[kept], kept = a * 1j, kept + 1
                if (a.real <= limit) != (b.real <= limit):
                    crossing = a + (b - a) * ((limit - a.real) / (b.real - a.real))
                    clipped[kept], kept = crossing * 1j, kept + 1
            polygon, clipped, corners = clipped, polygon, kept
        area = 0.0
        for corner in range(corners):
            area += (polygon[corner].conjugate() * polygon[(corner + 1) % corners]).imag / 2
        shares[n] = area / ((own + length) * width - area)
    return shares
