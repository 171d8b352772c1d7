"""Messages under a Potts pair score, between lists of states that lie in cells of one grid."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from partwise.data.compiled import kernel
from partwise.inference.semiring import FORBIDDEN, largest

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
    turns, shifts
        The steps' changes of plane, which wrap, and of flat place.
    table
        The same as a mask, ``[turn, shift + largest shift]``.
    """

    turns: np.ndarray
    shifts: np.ndarray
    table: np.ndarray

    @staticmethod
    def of(steps: np.ndarray, planes: int, columns: int) -> Stencil:
        """From distinct ``(n, 3)`` steps in plane, row and column."""
        turns, shifts = steps[:, 0] % planes, steps[:, 1] * columns + steps[:, 2]
        reach = np.abs(shifts).max(initial=0)
        table = np.zeros((planes, 2 * reach + 1), bool)
        table[turns, shifts + reach] = True
        return Stencil(turns.astype(np.int64), shifts.astype(np.int64), table)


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
        plane: int,
        weight: float,
    ) -> None:
        self._parent, self._child, self._plane = parent, child, plane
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
            floor = top - self._weight
            best = _over_valid(scores, floor, *senders, *receivers, *stencil, self._plane, False)
            return np.maximum(best + self._weight, top)
        best = _over_valid(scores, FORBIDDEN, *senders, *receivers, *stencil, self._plane, False)
        invalid = _best_invalid(scores, *senders, *receivers, stencil.table)
        return np.maximum(best + self._weight, invalid)

    def _weighted_sums(
        self, odds: np.ndarray, senders: Cells, receivers: Cells, stencil: Stencil
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each receiver's sum of ``exp(pair) * odds``, and the valid pairs' part of it."""
        valid = _over_valid(odds, 0.0, *senders, *receivers, *stencil, self._plane, True)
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
    step_turns: np.ndarray,
    step_shifts: np.ndarray,
    table: np.ndarray,
    plane: int,
    add: bool,
) -> np.ndarray:
    """For each receiver, the sum or else the maximum of its valid senders' values above a floor."""
    planes, nothing = len(table), 0.0 if add else -np.inf
    grid, occupied = np.empty(planes * plane, values.dtype), np.zeros(planes, np.bool_)
    for j in range(len(values)):
        if values[j] > floor:
            if not occupied[turns[j]]:
                occupied[turns[j]] = True
                grid[turns[j] * plane : (turns[j] + 1) * plane] = nothing
            cell = np.uint64(turns[j] * plane + places[j])
            grid[cell] = grid[cell] + values[j] if add else max(grid[cell], values[j])

    out, offsets = np.empty(len(own_turns), values.dtype), np.empty(len(step_turns), np.uint32)
    start = 0
    while start < len(out):
        # Receivers that lie in one plane read the same offsets.
        end, low, high = start, own_places[start], own_places[start]
        while end < len(out) and own_turns[end] == own_turns[start]:
            low, high, end = min(low, own_places[end]), max(high, own_places[end]), end + 1
        count = 0
        for step in range(len(step_turns)):
            turn = own_turns[start] + step_turns[step]
            turn -= planes if turn >= planes else 0
            if occupied[turn]:
                offsets[count] = turn * plane + step_shifts[step] + low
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
