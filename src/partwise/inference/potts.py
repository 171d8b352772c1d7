"""Messages under a Potts pair score, between lists of states that lie in cells of one grid."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from partwise.inference.semiring import FORBIDDEN, largest
from partwise.support.compiled import kernel

#: Sweeping a cell costs about this much less than looking one up.
_SWEEP_GAIN = 6


class Cells(NamedTuple):
    """Each state's plane, which is its direction, and its flat place within a plane, as int32."""

    turns: np.ndarray
    places: np.ndarray


class Stencil(NamedTuple):
    """The valid steps from one end's cell to the other's, on a grid of given width.

    Attributes
    ----------
    table
        A mask of them, ``[change of plane, change of flat place + the largest such]``.
    covering, tiling : (n, 3) arrays
        Rows of change of plane, change of flat place, and whether that stands for the whole 3x3
        block around it. Both make up the valid steps; only `tiling` counts each just once.
    """

    table: np.ndarray
    covering: np.ndarray
    tiling: np.ndarray


class Steps:
    """A set of distinct ``(n, 3)`` steps in plane, which wraps, row and column."""

    def __init__(self, steps: np.ndarray, planes: int) -> None:
        self._steps, self._planes = steps.astype(np.int64), planes
        reach = np.abs(steps[:, 1:]).max(initial=0) + 1
        mask = np.zeros((planes, 2 * reach + 1, 2 * reach + 1), bool)
        mask[steps[:, 0], steps[:, 1] + reach, steps[:, 2] + reach] = True
        self._pieces = [_pieces(mask, overlap) - (0, reach, reach, 0) for overlap in (True, False)]
        self._stencils: dict[int, Stencil] = {}

    def stencil(self, columns: int) -> Stencil:
        if columns not in self._stencils:
            shifts = self._steps[:, 1:] @ (columns, 1)
            reach = np.abs(shifts).max(initial=0)
            table = np.zeros((self._planes, 2 * reach + 1), bool)
            table[self._steps[:, 0], shifts + reach] = True
            flatten = np.array([[1, 0, 0], [0, columns, 0], [0, 1, 0], [0, 0, 1]])
            covering, tiling = (pieces @ flatten for pieces in self._pieces)
            self._stencils[columns] = Stencil(table, covering, tiling)
        return self._stencils[columns]


def _pieces(mask: np.ndarray, overlap: bool) -> np.ndarray:
    """Rows of plane, row, column, is-a-block that make up a mask, chosen greedily."""
    pieces = []
    for plane, whole in enumerate(mask):
        left, fits = whole.copy(), sliding_window_view(whole, (3, 3)).all(axis=(2, 3))
        while (gains := sliding_window_view(left, (3, 3)).sum(axis=(2, 3)) * fits).max() > (
            1 if overlap else 8
        ):
            row, column = np.unravel_index(gains.argmax(), gains.shape)
            left[row : row + 3, column : column + 3] = False
            pieces.append((plane, row + 1, column + 1, 1))
        pieces += [(plane, row, column, 0) for row, column in np.argwhere(left)]
    return np.array(pieces, np.int64).reshape(-1, 4)


class PottsLink:
    """``pair = weight`` where the child's cell is a valid step from the parent's, else zero.

    Max is exact for either sign of the weight; so is log-sum, for weights from -25 to 600. Every
    step from every state must stay within its plane, without wrapping round a row.
    """

    def __init__(
        self,
        parent: Cells,
        child: Cells,
        stencils: tuple[Stencil, Stencil],
        shape: tuple[int, int, int],
        weight: float,
    ) -> None:
        self._parent, self._child, self._shape = parent, child, shape
        self._to_child, self._to_parent = stencils
        self._weight = np.float32(weight)

    def send_up(self, child: np.ndarray, soft: bool) -> np.ndarray:
        return self._send(child, self._child, self._parent, self._to_child, soft)

    def send_down(self, parent: np.ndarray, soft: bool) -> np.ndarray:
        return self._send(parent, self._parent, self._child, self._to_parent, soft)

    def _send(
        self, scores: np.ndarray, senders: Cells, receivers: Cells, stencil: Stencil, soft: bool
    ) -> np.ndarray:
        top = largest(scores)
        if top == FORBIDDEN:
            return np.full(len(receivers.turns), FORBIDDEN)
        if soft:
            odds = np.exp(scores - top, dtype=float)
            totals, _ = self._weighted_sums(odds, senders, receivers, stencil)
            return (np.log(totals) + top).astype(np.float32)
        if self._weight >= 0:
            # A valid pair wins only if the weight makes up for the sender's shortfall.
            floor, invalid = top - self._weight, top
        else:
            floor, invalid = FORBIDDEN, _best_invalid(scores, *senders, *receivers, stencil.table)
        best = _over_valid(
            scores, floor, *senders, *receivers, stencil.covering, self._shape, False
        )
        return np.maximum(best + self._weight, invalid)

    def _weighted_sums(
        self, odds: np.ndarray, senders: Cells, receivers: Cells, stencil: Stencil
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each receiver's sum of ``exp(pair) * odds``, and the valid pairs' part of it."""
        valid = _over_valid(odds, 0.0, *senders, *receivers, stencil.tiling, self._shape, True)
        boosted = valid * np.exp(np.clip(float(self._weight), -600, 600))
        return boosted + np.maximum(odds.sum() - valid, 0), boosted

    def given(self, parent_state: int) -> np.ndarray:
        turn, place = (values[parent_state] for values in self._parent)
        return _pair_scores(turn, place, *self._child, self._to_child.table, self._weight)

    def spread(
        self, child: np.ndarray, message: np.ndarray, parent_marginal: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        top = largest(child)
        if top == FORBIDDEN:
            return np.zeros_like(child), np.zeros(1, np.float32)
        odds = np.exp(child - top, dtype=float)
        demand = parent_marginal * np.exp(np.minimum(top - message, 600), dtype=float)
        totals, valid = self._weighted_sums(demand, self._parent, self._child, self._to_parent)
        return (odds * totals).astype(np.float32), np.array([odds @ valid], np.float32)


@kernel
def _is_valid(turn: int, shift: int, table: np.ndarray) -> bool:
    column = shift + table.shape[1] // 2
    return 0 <= column < table.shape[1] and table[turn, column]


@kernel
def _pair_scores(
    turn: int, place: int, turns: np.ndarray, places: np.ndarray, table: np.ndarray, weight: float
) -> np.ndarray:
    scores = np.zeros(len(turns), np.float32)
    for j in range(len(turns)):
        if _is_valid(turns[j] - turn, places[j] - place, table):
            scores[j] = weight
    return scores


@kernel
def _best_invalid(
    scores: np.ndarray,
    turns: np.ndarray,
    places: np.ndarray,
    own_turns: np.ndarray,
    own_places: np.ndarray,
    table: np.ndarray,
) -> np.ndarray:
    order = np.argsort(-scores)
    best = np.full(len(own_turns), FORBIDDEN, np.float32)
    for i in range(len(best)):
        for j in order:
            if not _is_valid(turns[j] - own_turns[i], places[j] - own_places[i], table):
                best[i] = scores[j]
                break
    return best


@kernel
def _over_valid(
    values: np.ndarray,
    floor: float,
    turns: np.ndarray,
    places: np.ndarray,
    own_turns: np.ndarray,
    own_places: np.ndarray,
    pieces: np.ndarray,
    shape: tuple[int, int, int],
    add: bool,
) -> np.ndarray:
    """For each receiver, the sum or else the maximum of its valid senders' values above a floor."""
    planes, rows, columns = shape
    plane, nothing = rows * columns, 0.0 if add else -np.inf
    # Each plane is followed by its 3x3 blocks.
    grid, occupied = np.empty(2 * planes * plane, values.dtype), np.zeros(planes, np.bool_)
    for j in range(len(values)):
        if values[j] > floor:
            if not occupied[turns[j]]:
                occupied[turns[j]] = True
                _fill(grid[2 * turns[j] * plane :][:plane], nothing)
            cell = np.uint64(2 * turns[j] * plane + places[j])
            grid[cell] = grid[cell] + values[j] if add else max(grid[cell], values[j])
    strips = np.empty(plane - 2, values.dtype)
    for turn in np.flatnonzero(occupied):
        _threes(strips, grid[2 * turn * plane :], 1, add)
        blocks = grid[(2 * turn + 1) * plane + columns + 1 :][: len(strips) - 2 * columns]
        _threes(blocks, strips, columns, add)

    out, offsets = np.empty(len(own_turns), values.dtype), np.empty(len(pieces), np.uint32)
    start = 0
    while start < len(out):
        # Receivers that lie in one plane read the same offsets.
        end, low, high = start, own_places[start], own_places[start]
        while end < len(out) and own_turns[end] == own_turns[start]:
            low, high, end = min(low, own_places[end]), max(high, own_places[end]), end + 1
        count = 0
        for piece in range(len(pieces)):
            turn = own_turns[start] + pieces[piece, 0]
            turn -= planes if turn >= planes else 0
            if occupied[turn]:
                offsets[count] = (2 * turn + pieces[piece, 2]) * plane + pieces[piece, 1] + low
                count += 1
        wanted, result = (own_places[start:end] - low).astype(np.uint32), out[start:end]
        result[:] = nothing
        if len(wanted) * _SWEEP_GAIN > high - low:
            swept = np.full(high - low + 1, nothing, values.dtype)
            for offset in offsets[:count]:
                _fold(swept, grid[offset:], add)
            result[:] = swept[wanted]
        else:
            _fold_cells(result, grid, wanted, offsets[:count], add)
        start = end
    return out


@kernel
def _fill(target: np.ndarray, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@kernel
def _threes(target: np.ndarray, source: np.ndarray, gap: int, add: bool) -> None:
    """Combine each value with the next two that lie ``gap`` apart."""
    second, third = source[gap:], source[2 * gap :]
    for i in range(len(target)):
        a, b, c = source[i], second[i], third[i]
        larger = a if a > b else b
        target[i] = a + b + c if add else (larger if larger > c else c)


@kernel
def _fold(target: np.ndarray, source: np.ndarray, add: bool) -> None:
    if add:
        for i in range(len(target)):
            target[i] += source[i]
    else:
        for i in range(len(target)):
            target[i] = source[i] if source[i] > target[i] else target[i]


@kernel
def _fold_cells(
    target: np.ndarray, grid: np.ndarray, cells: np.ndarray, offsets: np.ndarray, add: bool
) -> None:
    for offset in offsets:
        if add:
            for i in range(len(target)):
                target[i] += grid[np.uint64(offset) + cells[i]]
        else:
            for i in range(len(target)):
                value = grid[np.uint64(offset) + cells[i]]
                target[i] = value if value > target[i] else target[i]
