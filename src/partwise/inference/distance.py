"""Linear and quadratic pair costs, truncated or not, by distance transforms.

The transforms are Felzenszwalb and Huttenlocher's, and take time in proportion to the grid.
"""

from dataclasses import dataclass

import numpy as np

from partwise.inference.semiring import FORBIDDEN, log_product
from partwise.inference.separable import SeparableLink
from partwise.support.compiled import kernel


@dataclass(frozen=True)
class Cost:
    """``min(|d|, cap) ** power`` of a displacement of d cells; ``power`` is 1 or 2."""

    power: int
    cap: float = np.inf

    def __call__(self, displacement: np.ndarray) -> np.ndarray:
        return np.minimum(np.abs(displacement), self.cap) ** self.power

    def transform(self, scores: np.ndarray, weight: float) -> np.ndarray:
        """``out[i, m]`` = max over j of ``scores[j, m] - weight * cost(i - j)``, for weight > 0."""
        out = (_cones if self.power == 1 else _parabolas)(scores, np.float32(weight))
        if np.isinf(self.cap):
            return out
        return np.maximum(out, scores.max(axis=0) - np.float32(weight * self.cap**self.power))


@kernel
def _cones(scores: np.ndarray, weight: np.float32) -> np.ndarray:
    out = scores.copy()
    for step in range(2 * len(out) - 2):
        # Down the rows, then back up.
        i = step + 1 if step < len(out) - 1 else 2 * len(out) - 3 - step
        row, before = out[i], out[i - 1 if step < len(out) - 1 else i + 1]
        for m in range(len(row)):
            row[m] = before[m] - weight if before[m] - weight > row[m] else row[m]
    return out


@kernel
def _parabolas(scores: np.ndarray, weight: np.float32) -> np.ndarray:
    length, width = scores.shape
    out = np.full((length, width), FORBIDDEN, np.float32)
    # The envelope's parabolas: each one's apex, its value at zero, and where it takes over.
    apexes, lifts, starts = np.empty(length, np.int64), np.empty(length), np.empty(length + 1)
    for m in range(width):
        count = 0
        for j in range(length):
            if scores[j, m] == FORBIDDEN:
                continue
            lift, start = np.float64(scores[j, m]) / weight - j * j, -np.inf
            while count:
                start = (lifts[count - 1] - lift) / (2 * (j - apexes[count - 1]))
                if start > starts[count - 1]:
                    break
                count -= 1
            apexes[count], lifts[count], starts[count] = j, lift, start
            count += 1
        starts[count], k = np.inf, 0
        for i in range(length if count else 0):
            while starts[k + 1] < i:
                k += 1
            out[i, m] = scores[apexes[k], m] - weight * (i - apexes[k]) ** 2
    return out


class DistanceLink:
    """``pair = -weights @ (cost(dx), cost(dy), bends[parent plane, child plane]) * units``.

    It joins lists of states that lie in the flat ``cells`` of one ``(planes, rows, columns)`` grid.
    Log-sums, and weights that are not positive, take the exact separable sweep instead.
    """

    def __init__(
        self,
        cells: tuple[np.ndarray, np.ndarray],
        shape: tuple[int, int, int],
        cost: Cost,
        unit: float,
        bends: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self._parent, self._child = cells
        self._shape, self._cost, self._stiffness = shape, cost, unit * weights[:2]
        self._turning = (-weights[2] * bends).astype(np.float32)
        planes, rows, columns = shape
        down, across = (-unit * cost(np.arange(1 - n, n)) for n in (rows, columns))

        def summarise(by_row: np.ndarray, by_column: np.ndarray, turns: np.ndarray) -> np.ndarray:
            sums = (by_column @ across).sum(), (by_row @ down).sum(), -(turns * bends).sum()
            return np.array(sums, np.float32)

        self._dense = SeparableLink(
            np.tile(weights[1] * down, (planes, 1)),
            np.tile(weights[0] * across, (planes, 1)),
            self._turning,
            (rows, columns),
            summarise,
        )

    def send_up(self, child: np.ndarray, soft: bool) -> np.ndarray:
        grid = self._scatter(child, self._child, soft)
        if soft or self._stiffness.min() <= 0:
            return self._dense.send_up(grid, soft).ravel()[self._parent]
        return self._transform(grid, self._turning)[self._parent]

    def send_down(self, parent: np.ndarray, soft: bool) -> np.ndarray:
        grid = self._scatter(parent, self._parent, soft)
        if soft or self._stiffness.min() <= 0:
            return self._dense.send_down(grid, soft).ravel()[self._child]
        return self._transform(grid, self._turning.T.copy())[self._child]

    def given(self, parent_state: int) -> np.ndarray:
        return self._dense.given(int(self._parent[parent_state])).ravel()[self._child]

    def spread(
        self, child: np.ndarray, message: np.ndarray, parent_marginal: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        grid = self._scatter(child, self._child, True)
        # States in one cell were sent the same message.
        sent = self._scatter(message, self._parent, False)
        mass = np.bincount(self._parent, parent_marginal, grid.size).astype(np.float32)
        marginal, features = self._dense.spread(grid, sent, mass.reshape(grid.shape))
        within = np.exp(child - np.nan_to_num(grid.ravel()[self._child], neginf=0))
        return marginal.ravel()[self._child] * within, features

    def _scatter(self, scores: np.ndarray, cells: np.ndarray, soft: bool) -> np.ndarray:
        return _scatter(scores, cells, int(np.prod(self._shape)), soft).reshape(self._shape)

    def _transform(self, grid: np.ndarray, turning: np.ndarray) -> np.ndarray:
        used = np.flatnonzero(grid.max(axis=(1, 2)) > FORBIDDEN)
        if not len(used):
            return grid.ravel()
        moved = grid[used]
        for axis, stiffness in zip((2, 1), self._stiffness, strict=True):
            lines = np.ascontiguousarray(moved.swapaxes(0, axis))
            done = self._cost.transform(lines.reshape(len(lines), -1), stiffness)
            moved = done.reshape(lines.shape).swapaxes(0, axis)
        planes = np.ascontiguousarray(moved).reshape(len(used), -1)
        return log_product(np.ascontiguousarray(turning[:, used]), planes, False).ravel()


@kernel
def _scatter(scores: np.ndarray, cells: np.ndarray, size: int, soft: bool) -> np.ndarray:
    grid = np.full(size, FORBIDDEN, np.float32)
    for i in range(len(scores)):
        held = grid[cells[i]]
        grid[cells[i]] = np.logaddexp(held, scores[i]) if soft else max(held, scores[i])
    return grid
