"""Messages between grids whose pair score splits into a row, a column and a type term.

One axis at a time, a message over N cells costs N^1.5 instead of N^2.
"""

from collections.abc import Callable

import numpy as np

from partwise.inference.semiring import (
    FORBIDDEN,
    NEGLIGIBLE,
    exp32,
    exponentiate,
    f32,
    largest,
    log32,
    log_product,
    log_product_shares,
)
from partwise.support.compiled import brief_kernel, kernel

#: When a link's scores span no more than this, the best child state outweighs whatever float32
#: loses, for every parent state, so log-sums are exact as plain matrix products.
_LINEAR_SPAN = 60.0
#: Probabilities are carried times exp(this), which keeps products clear of slow denormals.
_HEADROOM = f32(35)

#: Maps the probabilities of each row offset, column offset and pair of types to pair features.
ExpectedFeatures = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class SeparableLink:
    """``pair = types[s, t] + rows[t, dy] + columns[t, dx]`` between ``(type, row, column)`` states.

    The parent has type s and the child type t. Offsets are child minus parent.

    Parameters
    ----------
    rows, columns : (child types, parent length + child length - 1) arrays
        Scores from the most negative offset up.
    types : (parent types, child types) array
    parent_size
        The parent grid's rows and columns.
    """

    def __init__(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        types: np.ndarray,
        parent_size: tuple[int, int],
        features_of: ExpectedFeatures,
    ) -> None:
        self._tables = tuple(np.ascontiguousarray(t, np.float32) for t in (rows, columns, types))
        self._height, self._width = parent_size
        self._features_of = features_of
        self._top, self._span, self._factors = _as_factors(*self._tables)

    def send_up(self, child: np.ndarray, soft: bool) -> np.ndarray:
        if soft and self._span <= _LINEAR_SPAN:
            return _linear_message(child, *self._factors, self._top, self._span, False)
        rows, columns, types = self._tables
        moved = np.stack(
            [
                _sweep(plane, _shifts(dy, self._height), _shifts(dx, self._width), soft)[1].T
                for plane, dy, dx in zip(child, rows, columns, strict=True)
            ]
        )
        mixed = log_product(types, moved.reshape(len(moved), -1), soft)
        return mixed.reshape(-1, self._height, self._width)

    def send_down(self, parent: np.ndarray, soft: bool) -> np.ndarray:
        if soft and self._span <= _LINEAR_SPAN:
            return _linear_message(parent, *self._factors, self._top, self._span, True)
        rows, columns, types = self._tables
        mixed = log_product(types.T.copy(), parent.reshape(len(parent), -1), soft)
        planes = []
        for plane, dy, dx in zip(mixed, rows, columns, strict=True):
            down, across = _shifts(dy, self._height).T.copy(), _shifts(dx, self._width).T.copy()
            planes.append(_sweep(plane.reshape(parent.shape[1:]), down, across, soft)[1].T)
        return np.ascontiguousarray(planes)

    def given(self, parent_state: int) -> np.ndarray:
        return _given(*self._tables, self._height, self._width, parent_state)

    def spread(
        self, child: np.ndarray, message: np.ndarray, parent_marginal: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._span <= _LINEAR_SPAN:
            marginal, *masses = _linear_spread(
                child, message, parent_marginal, *self._factors, self._top, self._span
            )
        else:
            marginal, *masses = self._log_spread(child, message, parent_marginal)
        return marginal, self._features_of(*masses)

    def _log_spread(
        self, child: np.ndarray, message: np.ndarray, parent_marginal: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        rows, columns, types = self._tables
        downs = [_shifts(dy, self._height) for dy in rows]
        acrosses = [_shifts(dx, self._width) for dx in columns]
        sweeps = [_sweep(*plane, True) for plane in zip(child, downs, acrosses, strict=True)]
        type_mass, moved_mass = log_product_shares(
            types,
            np.stack([moved.T.ravel() for _, moved in sweeps]),
            message.reshape(len(message), -1),
            parent_marginal.reshape(len(message), -1),
        )
        marginal = np.empty_like(child)
        row_mass, column_mass = np.zeros_like(rows), np.zeros_like(columns)
        for t, (half, moved) in enumerate(sweeps):
            mass = moved_mass[t].reshape(self._height, self._width).T.copy()
            across_mass, mass = log_product_shares(acrosses[t], half.T.copy(), moved, mass)
            down_mass, marginal[t] = log_product_shares(downs[t], child[t], half, mass.T.copy())
            _add_by_offset(down_mass, row_mass[t])
            _add_by_offset(across_mass, column_mass[t])
        return marginal, row_mass, column_mass, type_mass


def _sweep(
    plane: np.ndarray, down: np.ndarray, across: np.ndarray, soft: bool
) -> tuple[np.ndarray, np.ndarray]:
    """``plane`` reduced over rows, and then, transposed, over columns."""
    half = log_product(down, plane, soft)
    return half, log_product(across, half.T.copy(), soft)


@brief_kernel
def _given(
    rows: np.ndarray, columns: np.ndarray, types: np.ndarray, height: int, width: int, state: int
) -> np.ndarray:
    kind, cell = divmod(state, height * width)
    row, column = divmod(cell, width)
    pairs = np.empty((len(rows), rows.shape[1] - height + 1, columns.shape[1] - width + 1), f32)
    for t in range(len(pairs)):
        across = columns[t, width - 1 - column :]
        for y in range(pairs.shape[1]):
            line, rest = pairs[t, y], types[kind, t] + rows[t, height - 1 - row + y]
            for x in range(len(line)):
                line[x] = rest + across[x]
    return pairs


@kernel
def _shifts(table: np.ndarray, parents: int) -> np.ndarray:
    """A table by offset as a ``[parent, child]`` matrix."""
    matrix = np.empty((parents, len(table) - parents + 1), np.float32)
    for parent in range(parents):
        row, shifted = matrix[parent], table[parents - 1 - parent :]
        for child in range(len(row)):
            row[child] = shifted[child]
    return matrix


@kernel
def _add_by_offset(matrix: np.ndarray, table: np.ndarray) -> None:
    for parent in range(len(matrix)):
        row, shifted = matrix[parent], table[len(matrix) - 1 - parent :]
        for child in range(len(row)):
            shifted[child] += row[child]


@brief_kernel
def _factor(table: np.ndarray) -> tuple[float, float, np.ndarray]:
    flat = table.reshape(-1)
    top = largest(flat)
    bottom = top
    for value in flat:
        bottom = min(bottom, value)
    return top, top - bottom, exponentiate(flat, top, f32(-87)).reshape(table.shape)


def _as_factors(*tables: np.ndarray) -> tuple[float, float, tuple[np.ndarray, ...]]:
    """The tables' summed maxima and spans, and each as factors of at most one."""
    tops, spans, factors = zip(*map(_factor, tables), strict=True)
    return sum(tops), sum(spans), factors


@kernel
def _probabilities(child: np.ndarray, span: float) -> tuple[np.ndarray, np.float32]:
    shift = largest(child.reshape(-1)) - _HEADROOM
    floor = f32(_HEADROOM - span - NEGLIGIBLE)
    return exponentiate(child.reshape(-1), shift, floor).reshape(child.shape), shift


@kernel
def _multiply(target: np.ndarray, factor: np.ndarray, scale: np.float32) -> np.ndarray:
    flat, other = target.reshape(-1), factor.reshape(-1)
    for i in range(len(flat)):
        flat[i] *= other[i]
    for i in range(len(flat)):
        flat[i] *= scale
    return target


@kernel
def _linear_message(
    scores: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    types: np.ndarray,
    top: float,
    span: float,
    downward: bool,
) -> np.ndarray:
    _, old_height, old_width = scores.shape
    kinds, height, width = (
        len(rows),
        rows.shape[1] - old_height + 1,
        columns.shape[1] - old_width + 1,
    )
    odds, shift = _probabilities(scores, span)
    if downward:
        odds = np.dot(types.T, odds.reshape(len(odds), -1)).reshape(kinds, old_height, old_width)
        rows, columns = rows[:, ::-1].copy(), columns[:, ::-1].copy()
    moved = np.empty((kinds, height, width), np.float32)
    for t in range(kinds):
        half = np.dot(odds[t], _shifts(columns[t], width).T)
        np.dot(_shifts(rows[t], height), half, moved[t])
    planes = moved.reshape(kinds, -1)
    message = (planes if downward else np.dot(types, planes)).reshape(-1)
    offset = f32(shift + top)
    for i in range(len(message)):
        message[i] = log32(message[i]) + offset
    return message.reshape(-1, height, width)


@kernel
def _linear_spread(
    child: np.ndarray,
    message: np.ndarray,
    parent_marginal: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    types: np.ndarray,
    top: float,
    span: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    kinds = len(child)
    _, height, width = message.shape
    odds, shift = _probabilities(child, span)
    offset, unscale = f32(shift + top + _HEADROOM), exp32(-_HEADROOM)
    sent, mass = message.reshape(-1), parent_marginal.reshape(-1)
    quotient = np.empty(len(sent), np.float32)
    for i in range(len(sent)):
        matters = mass[i] > f32(1e-12) and sent[i] > FORBIDDEN
        quotient[i] = mass[i] * exp32(offset - sent[i]) if matters else f32(0)
    ratios = quotient.reshape(len(types), -1)
    demand = np.dot(types.T, ratios).reshape(kinds, height, width)

    marginal = np.empty_like(child)
    moved = np.empty((kinds, height, width), np.float32)
    row_mass, column_mass = np.zeros(rows.shape, np.float32), np.zeros(columns.shape, np.float32)
    for t in range(kinds):
        down, across = _shifts(rows[t], height), _shifts(columns[t], width)
        supplied, wanted = np.dot(odds[t], across.T), np.dot(down.T, demand[t])
        np.dot(down, supplied, moved[t])
        np.dot(wanted, across, marginal[t])
        _multiply(marginal[t], odds[t], unscale)
        _add_by_offset(_multiply(np.dot(demand[t], supplied.T), down, unscale), row_mass[t])
        _add_by_offset(_multiply(np.dot(wanted.T, odds[t]), across, unscale), column_mass[t])
    type_mass = _multiply(np.dot(ratios, moved.reshape(kinds, -1).T), types, unscale)
    return marginal, row_mass, column_mass, type_mass
