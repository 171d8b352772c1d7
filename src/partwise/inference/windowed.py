"""Messages between grids whose spring does not split by axis, summed directly over a window.

Everything stays in the log domain, so it is exact at any range of scores, which convolution by
FFT is not.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from partwise.inference.semiring import (
    FORBIDDEN,
    exp32,
    f32,
    largest,
    log32,
    log_product,
    log_product_shares,
)
from partwise.support.compiled import kernel

#: Cells summed at once: enough to vectorise, few enough to skip where they hold no probability.
_BLOCK = 256
_NO_MASS = f32(1e-10)

#: Maps the probabilities of each offset and of each pair of types to pair features.
ExpectedFeatures = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Window(NamedTuple):
    """For each parent type, the offsets that a child may have.

    Attributes
    ----------
    offsets : (n, 2) int64 array
        ``(row, column)``, child minus parent. Each type's first is (0, 0), however far that is
        from the rest, so that some pose fits on the smallest grid.
    starts : (parent types + 1,) int64 array
        Type s owns ``offsets[starts[s]:starts[s + 1]]``.
    """

    offsets: np.ndarray
    starts: np.ndarray


class WindowLink:
    """``pair = types[s, t] + scores[s's offset]`` between ``(type, row, column)`` states.

    Offsets outside the window are forbidden. The spring may turn with the parent's type s, so a
    message is not one 3D convolution: it mixes the child's types t, then correlates each plane.

    Parameters
    ----------
    scores : (n,) array
        One for each of the window's offsets.
    size
        The rows and columns of both grids.
    """

    def __init__(
        self,
        window: Window,
        scores: np.ndarray,
        types: np.ndarray,
        size: tuple[int, int],
        features_of: ExpectedFeatures,
    ) -> None:
        self._window = window
        self._scores = np.ascontiguousarray(scores, np.float32)
        self._types = np.ascontiguousarray(types, np.float32)
        self._size = size
        self._features_of = features_of

    def send_up(self, child: np.ndarray, soft: bool) -> np.ndarray:
        return _correlate(_mix(self._types, child, soft), *self._window, self._scores, soft)

    def send_down(self, parent: np.ndarray, soft: bool) -> np.ndarray:
        offsets, starts = self._window
        moved = _correlate(np.ascontiguousarray(parent), -offsets, starts, self._scores, soft)
        return _mix(self._types.T.copy(), moved, soft)

    def given(self, parent_state: int) -> np.ndarray:
        offsets, starts = self._window
        kind, *cell = np.unravel_index(parent_state, (len(self._types), *self._size))
        own = slice(starts[kind], starts[kind + 1])
        cells = offsets[own] + cell
        inside = ((cells >= 0) & (cells < self._size)).all(axis=1)
        plane = np.full(self._size, FORBIDDEN)
        plane[tuple(cells[inside].T)] = self._scores[own][inside]
        return self._types[kind][:, None, None] + plane

    def spread(
        self, child: np.ndarray, message: np.ndarray, parent_marginal: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # Most of a posterior's angles hold nothing, and need not be mixed again.
        held = np.flatnonzero(parent_marginal.max(axis=(1, 2)) > _NO_MASS)
        mixed = _mix(self._types[held], child, True)
        offset_mass, mixed_mass = _share(
            mixed, held, message, parent_marginal, *self._window, self._scores
        )
        cells = child[0].size
        type_mass = np.zeros_like(self._types)
        type_mass[held], marginal = log_product_shares(
            self._types[held],
            child.reshape(-1, cells),
            mixed.reshape(-1, cells),
            mixed_mass.reshape(-1, cells),
        )
        return marginal.reshape(child.shape), self._features_of(offset_mass, type_mass)


def _mix(types: np.ndarray, planes: np.ndarray, soft: bool) -> np.ndarray:
    return log_product(types, planes.reshape(len(planes), -1), soft).reshape(-1, *planes.shape[1:])


@kernel
def _lay_out(
    plane: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, tuple[int, int, int, int, int, int, int]]:
    """The plane, padded and flattened so that each offset is one shift along a long vector.

    Returns that vector, the shifts, and its frame: the first row and column, and the numbers of
    each, of the parent cells that reach the plane; the vector's row length; and the row and
    column of the plane at which it starts.
    """
    rows, columns = plane.shape
    up, down = offsets[:, 0].min(), offsets[:, 0].max()
    back, ahead = offsets[:, 1].min(), offsets[:, 1].max()
    top, left = max(-down, 0), max(-ahead, 0)
    height, width = max(min(rows - up, rows) - top, 0), max(min(columns - back, columns) - left, 0)
    pitch, y0, x0 = width + ahead - back, top + up, left + back
    padded = np.full((height + down - up + 1) * pitch + _BLOCK, FORBIDDEN, np.float32)
    first, last = max(x0, 0), min(x0 + pitch, columns)
    for y in range(max(y0, 0), min(top + height + down, rows)):
        _copy(plane[y, first : max(last, first)], padded[(y - y0) * pitch + first - x0 :])
    shifts = (offsets[:, 0] - up) * pitch + offsets[:, 1] - back
    return padded, shifts, (top, left, height if width else 0, width, pitch, y0, x0)


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def _correlate(
    planes: np.ndarray, offsets: np.ndarray, starts: np.ndarray, scores: np.ndarray, soft: bool
) -> np.ndarray:
    """``out[s, i]`` = max or log-sum over the offsets of s of ``score + planes[s, i + offset]``."""
    out = np.empty_like(planes)
    total = np.empty(_BLOCK, np.float32)
    for s in range(len(planes)):
        first, last = starts[s] + 1, starts[s + 1]
        own, stay = scores[first:last], scores[first - 1]
        padded, shifts, frame = _lay_out(planes[s], offsets[first:last])
        top, left, height, width, pitch, _, _ = frame
        moved = np.full(height * pitch + _BLOCK, FORBIDDEN, np.float32)
        for start in range(0, height * pitch, _BLOCK):
            best = moved[start : start + _BLOCK]
            _raise_to_best(best, padded[start:], shifts, own)
            if soft:
                for m in range(_BLOCK):
                    total[m] = 0
                    best[m] = best[m] if best[m] > FORBIDDEN else f32(0)
                for k in range(len(own)):
                    score, source = own[k], padded[start + shifts[k] :]
                    for m in range(_BLOCK):
                        total[m] += exp32(score + source[m] - best[m])
                for m in range(_BLOCK):
                    best[m] += log32(total[m])
        out[s] = FORBIDDEN
        for y in range(height):
            _copy(moved[y * pitch : y * pitch + width], out[s, top + y, left:])
        _include(out[s].reshape(-1), planes[s].reshape(-1), stay, soft)
    return out


@kernel
def _raise_to_best(
    best: np.ndarray, values: np.ndarray, shifts: np.ndarray, scores: np.ndarray
) -> None:
    # Four offsets at a time spare three in four of the stores; repeating the last is harmless.
    last = len(scores) - 1
    for i in range(0, len(scores), 4):
        j, k, n = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = (
            values[shifts[i] :],
            values[shifts[j] :],
            values[shifts[k] :],
            values[shifts[n] :],
        )
        to_a, to_b, to_c, to_d = scores[i], scores[j], scores[k], scores[n]
        for m in range(len(best)):
            half = _higher(_higher(best[m], a[m] + to_a), b[m] + to_b)
            best[m] = _higher(half, _higher(c[m] + to_c, d[m] + to_d))


@kernel
def _higher(a: np.float32, b: np.float32) -> np.float32:
    return a if a > b else b


@kernel
def _include(result: np.ndarray, values: np.ndarray, score: np.float32, soft: bool) -> None:
    """Add the term ``score + values`` to a max or a log-sum."""
    if not soft:
        for i in range(len(result)):
            result[i] = _higher(result[i], score + values[i])
        return
    for i in range(len(result)):
        a, b = result[i], score + values[i]
        high, low = (a, b) if a > b else (b, a)
        result[i] = high + log32(f32(1) + exp32(low - high if low > FORBIDDEN else FORBIDDEN))


@kernel
def _share(
    mixed: np.ndarray,
    kinds: np.ndarray,
    message: np.ndarray,
    mass: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    scores: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Share probability on a soft `_correlate`'s result among the offsets and the planes.

    ``mixed`` holds only the planes ``kinds``.
    """
    _, rows, columns = mixed.shape
    offset_mass, mixed_mass = np.zeros(len(scores), np.float32), np.empty_like(mixed)
    for i, s in enumerate(kinds):
        first, last = starts[s] + 1, starts[s + 1]
        # The log of what a unit of ``score + mixed`` is worth at each parent cell.
        worth = np.empty((rows, columns), np.float32)
        flat, sent, held = worth.reshape(-1), message[s].reshape(-1), mass[s].reshape(-1)
        for m in range(len(flat)):
            flat[m] = log32(held[m]) - sent[m] if held[m] > _NO_MASS else FORBIDDEN
        stay, values, stayed = scores[first - 1], mixed[i].reshape(-1), mixed_mass[i].reshape(-1)
        for m in range(len(flat)):
            stayed[m] = exp32(stay + values[m] + flat[m])
        offset_mass[first - 1] = stayed.sum()

        padded, shifts, frame = _lay_out(mixed[i], offsets[first:last])
        top, left, height, width, pitch, y0, x0 = frame
        demand = np.full(height * pitch + _BLOCK, FORBIDDEN, np.float32)
        for y in range(height):
            _copy(worth[top + y, left : left + width], demand[y * pitch :])
        received = np.zeros(len(padded), np.float32)
        for start in range(0, height * pitch, _BLOCK):
            block = demand[start : start + _BLOCK]
            if largest(block) == FORBIDDEN:
                continue
            for k in range(len(shifts)):
                score, total = scores[first + k], f32(0)
                source, target = padded[start + shifts[k] :], received[start + shifts[k] :]
                for m in range(_BLOCK):
                    share = exp32(score + source[m] + block[m])
                    target[m] += share
                    total += share
                offset_mass[first + k] += total
        bottom = top + height + offsets[first:last, 0].max()
        for y in range(max(y0, 0), min(bottom, rows)):
            for x in range(max(x0, 0), min(x0 + pitch, columns)):
                mixed_mass[i, y, x] += received[(y - y0) * pitch + x - x0]
    return offset_mass, mixed_mass
