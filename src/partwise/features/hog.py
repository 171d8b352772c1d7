"""Histograms of oriented gradients on turned lattices of cells.

The directions that a lattice can take are one orientation bin apart. So gradients are pooled once,
and turning a lattice only moves its cells and renumbers their bins.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from partwise.support.compiled import kernel

f32 = np.float32
BINS = 9
#: Each cell is normalised by the four 2x2 blocks that hold it. Half a turn reverses their order.
BLOCKS = 4
CHANNELS = BLOCKS * BINS
#: The directions that a part can point in.
TURNS = 2 * BINS
#: Normalised values are clipped to this, which is stored as 127.
CLIP = 0.2
#: The mean gradient, in grey levels across two pixels, below which contrast is not amplified.
_NOISE = 0.5
_POOL = 2


class Lattice(NamedTuple):
    """A lattice whose cell ``[row, column]`` is centred on ``origin + (column + row j) * step``.

    Positions are complex view pixels. ``step`` is one cell long and points ``turn`` bins round from
    the first bin. The cells are numbered row by row from ``first``.
    """

    origin: complex
    step: complex
    turn: int
    rows: int
    columns: int
    first: int

    @property
    def cells(self) -> slice:
        return slice(self.first, self.first + self.rows * self.columns)


def describe_cells(
    pixels: np.ndarray, mask: np.ndarray, phase: float, lattices: Sequence[Lattice]
) -> tuple[np.ndarray, np.ndarray]:
    """Every cell's ``CHANNELS`` int8 values, and the share of it that a boolean mask covers.

    ``pixels`` is uint8 with even sides. The first bin holds gradients along ``phase`` radians.
    Pixels vote for the nearest cells and bins in proportion. Cells beyond the view are zero.
    """
    dx, dy = _strongest_gradients(pixels.reshape(*pixels.shape[:2], -1))
    magnitude, angle = cv2.cartToPolar(dx, dy)
    votes = _vote(magnitude, angle, mask, f32(phase % np.pi))
    count = lattices[-1].cells.stop
    values, covered = np.zeros((count, CHANNELS), np.int8), np.zeros(count, np.float32)
    pooled: dict[int, np.ndarray] = {}
    for lattice in lattices:
        reach = round(abs(lattice.step) / _POOL)
        if reach not in pooled:
            tent = (1 - np.abs(np.arange(1 - reach, reach, dtype=f32)) / reach) / reach
            pooled[reach] = cv2.sepFilter2D(votes, -1, tent, tent, borderType=cv2.BORDER_CONSTANT)
        origin = (lattice.origin - (1 + 1j) * (_POOL - 1) / 2) / _POOL
        sums = _sample(pooled[reach], origin, lattice.step / _POOL, lattice.rows, lattice.columns)
        covered[lattice.cells] = sums[:, :, BINS].ravel()
        _normalise(sums, lattice.turn, values[lattice.cells])
    return values, covered


@kernel
def _strongest_gradients(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Central differences, from the colour in which they are largest."""
    height, width, colours = planes.shape
    dx, dy = np.zeros((height, width), np.float32), np.zeros((height, width), np.float32)
    length = max(width - 2, 0) * colours
    across, down = np.empty(length, np.float32), np.empty(length, np.float32)
    lines = planes.reshape(height, -1)
    for y in range(1, height - 1):
        left, right = lines[y], lines[y, 2 * colours :]
        above, below = lines[y - 1, colours:], lines[y + 1, colours:]
        for i in range(length):
            across[i], down[i] = f32(right[i]) - f32(left[i]), f32(below[i]) - f32(above[i])
        for x in range(width - 2):
            best: Any = np.uint64(0)
            strength = f32(-1)
            for i in range(np.uint64(x * colours), np.uint64((x + 1) * colours)):
                own = across[i] * across[i] + down[i] * down[i]
                best, strength = (i if own > strength else best), max(own, strength)
            dx[y, x + 1], dy[y, x + 1] = across[best], down[best]
    return dx, dy


@kernel
def _vote(
    magnitude: np.ndarray, angle: np.ndarray, mask: np.ndarray, phase: np.float32
) -> np.ndarray:
    """Each 2x2 block's mean gradient by bin, then its mean of the mask."""
    height, width = magnitude.shape
    votes = np.zeros((height // _POOL, width // _POOL, BINS + 1), np.float32)
    share = f32(1 / _POOL**2)
    for y in range(height):
        row = votes[y // _POOL]
        for x in range(width):
            position = (angle[y, x] - phase) * f32(BINS / np.pi) + f32(BINS)
            lower, block = np.uint32(position), np.uint32(x // _POOL)
            strength = magnitude[y, x] * share
            upper_share = (position - f32(lower)) * strength
            row[block, lower % np.uint32(BINS)] += strength - upper_share
            row[block, np.uint32(lower + 1) % np.uint32(BINS)] += upper_share
            row[block, BINS] += share * f32(mask[y, x])
    return votes


@kernel
def _sample(
    pooled: np.ndarray, origin: complex, step: complex, rows: int, columns: int
) -> np.ndarray:
    height, width, _ = pooled.shape
    sums = np.zeros((rows, columns, BINS + 1), np.float32)
    for row in range(rows):
        for column in range(columns):
            place = origin + complex(column, row) * step
            if not (-1 < place.real < width and -1 < place.imag < height):
                continue
            u, v = min(max(place.real, 0), width - 1), min(max(place.imag, 0), height - 1)
            x, y = np.uint32(u), np.uint32(v)
            right, below = np.uint32(min(x + 1, width - 1)), np.uint32(min(y + 1, height - 1))
            s, t = f32(u - x), f32(v - y)
            for k in range(BINS + 1):
                upper = pooled[y, x, k] + s * (pooled[y, right, k] - pooled[y, x, k])
                lower = pooled[below, x, k] + s * (pooled[below, right, k] - pooled[below, x, k])
                sums[row, column, k] = upper + t * (lower - upper)
    return sums


@kernel
def _normalise(sums: np.ndarray, turn: int, values: np.ndarray) -> None:
    rows, columns, _ = sums.shape
    energy = np.zeros((rows + 2, columns + 2), np.float32)
    for row in range(rows):
        for column in range(columns):
            total = f32(0)
            for k in range(BINS):
                total += sums[row, column, k] * sums[row, column, k]
            energy[row + 1, column + 1] = total
    gains = np.empty((rows + 1, columns + 1), np.float32)
    for row in range(rows + 1):
        a, b, c, d = energy[row], energy[row, 1:], energy[row + 1], energy[row + 1, 1:]
        for x in range(columns + 1):
            gains[row, x] = f32(127 / CLIP) / np.sqrt(a[x] + b[x] + c[x] + d[x] + f32(_NOISE**2))

    order = ((np.arange(BINS) + turn) % BINS).astype(np.uint32)
    line = np.empty((columns, BLOCKS, BINS), np.float32)
    flat, out = line.reshape(-1), values.reshape(rows, -1)
    for row in range(rows):
        for column in range(columns):
            g0, g1 = gains[row, column], gains[row, column + 1]
            g2, g3 = gains[row + 1, column], gains[row + 1, column + 1]
            for k in range(BINS):
                value = sums[row, column, order[k]]
                line[column, 0, k], line[column, 1, k] = value * g0, value * g1
                line[column, 2, k], line[column, 3, k] = value * g2, value * g3
        target = out[row]
        for i in range(len(flat)):
            target[i] = np.int8(np.int32(min(flat[i] + f32(0.5), f32(127))))
