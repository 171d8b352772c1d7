"""Pair terms between candidates: Potts, and linear or quadratic costs, each with occlusion.

The paper compares two parts by the difference of their poses. Here a pose's position is taken at
the hinge between the two, so that the difference stays small however the parts turn.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from partwise.features.hog import TURNS
from partwise.inference.distance import Cost, DistanceLink
from partwise.inference.occlusion import OcclusionLink
from partwise.inference.potts import Cells, PottsLink, Steps
from partwise.inference.tree import Link
from partwise.model.candidates import Candidates
from partwise.model.terms import Estimate
from partwise.support.lazy import cached_property

#: A part's complex centres and unit directions.
Poses = tuple[np.ndarray, np.ndarray]
#: Only the parent is hidden, only the child is, both are.
_CASES = 3


@dataclass(frozen=True)
class Hinge:
    """The point at which two parts meet.

    Attributes
    ----------
    on_parent, on_child
        View pixels along and to the side of each part, from its centre.
    rest
        The child's usual direction less its parent's, in radians.
    pitch
        The side of the cells that the point's positions are rounded to.
    """

    on_parent: tuple[float, float]
    on_child: tuple[float, float]
    rest: float
    pitch: float

    @staticmethod
    def fitted(parent: Poses, child: Poses, length: float, pitch: float) -> Hinge:
        """The least-squares hinge of labelled poses, drawn towards one end of the child.

        Parts that seldom turn against each other would otherwise leave it undecided.
        """
        offsets, pull = child[0] - parent[0], np.sqrt(0.05 * len(parent[0]) + 0.5)
        design = np.vstack([np.column_stack([parent[1], -child[1]]), [1e-3, 0], [0, pull]])
        targets = np.vstack(
            [np.c_[offsets, offsets], [0, 0], pull * length * np.array([-0.5, 0.5])]
        )
        anchors = np.linalg.lstsq(design, targets)[0]
        misfits = (np.abs(design @ anchors - targets) ** 2).sum(axis=0)
        above, below = ((z.real, z.imag) for z in anchors[:, misfits.argmin()].tolist())
        return Hinge(above, below, float(np.angle((child[1] / parent[1]).sum())), pitch)

    def gaps(self, parent: Poses, child: Poses) -> np.ndarray:
        """How far the child's end of the hinge lies from the parent's, in complex view pixels."""
        return self._end(child, self.on_child) - self._end(parent, self.on_parent)

    def at_rest(self, known: Poses, *, is_parent: bool) -> Poses:
        """The usual poses of the other part."""
        near, far = (self.on_parent, self.on_child)[:: 1 if is_parent else -1]
        pointing = known[1] * np.exp(1j * (self.rest if is_parent else -self.rest))
        return self._end(known, near) - pointing * complex(*far), pointing

    @staticmethod
    def _end(poses: Poses, anchor: tuple[float, float]) -> np.ndarray:
        return poses[0] + poses[1] * complex(*anchor)

    def grid(self, states: Candidates, margin: int) -> tuple[int, int, int]:
        """The cells left free round a view, and its rows and columns with them."""
        overhang = max(np.hypot(*self.on_parent), np.hypot(*self.on_child))
        border = int(overhang / self.pitch) + 4 + margin
        width, height = (int(side / self.pitch) + 2 * border for side in states.view_size)
        return border, height, width

    def cells(self, states: Candidates, *, is_parent: bool) -> np.ndarray:
        """``(poses, 3)``: each visible state's turn, and the row and column of its end."""
        key = self, is_parent
        if key not in states.notes:
            poses = states.centres, states.directions[states.turns]
            ends = self._end(poses, self.on_parent if is_parent else self.on_child) / self.pitch
            cells = np.column_stack([states.turns, np.rint(ends.imag), np.rint(ends.real)])
            states.notes[key] = cells.astype(np.int16)
        return states.notes[key]

    def steps(
        self, parent: Candidates, child: Candidates, above: np.ndarray, below: np.ndarray
    ) -> np.ndarray:
        """``(n, 3)`` changes of turn, row and column between states; arbitrary if hidden."""
        steps = self.cells(child, is_parent=False).take(below, axis=0, mode="clip")
        steps -= self.cells(parent, is_parent=True).take(above, axis=0, mode="clip")
        steps[:, 0] %= TURNS
        return steps


@dataclass(frozen=True, eq=False)
class Hinged:
    """A pair term over visible states, followed by the three constants for occlusion."""

    hinge: Hinge

    @property
    def size(self) -> int:
        return len(self._start()) + _CASES

    def _start(self) -> np.ndarray:
        """The visible term's weights in the labels' own distribution."""
        raise NotImplementedError

    def _features(self, steps: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _link(self, weights: np.ndarray, parent: Candidates, child: Candidates) -> Link:
        raise NotImplementedError

    def link(self, weights: np.ndarray, parent: Candidates, child: Candidates) -> OcclusionLink:
        return OcclusionLink(
            self._link(weights[:-_CASES], parent, child),
            weights[-_CASES:],
            (len(parent), len(child)),
            (parent.hideable, child.hideable),
        )

    def features(
        self,
        parent: Candidates,
        child: Candidates,
        parent_states: np.ndarray,
        child_states: np.ndarray,
    ) -> np.ndarray:
        cases = (parent_states == len(parent)) + 2 * (child_states == len(child))
        visible = self._features(self.hinge.steps(parent, child, parent_states, child_states))
        features = np.zeros((visible.shape[1] + _CASES, len(cases)), np.float32)
        features[:-_CASES] = visible.T * (cases == 0)
        features[-_CASES:] = cases == np.arange(1, _CASES + 1)[:, None]
        return features.T

    def estimate(self, observed: np.ndarray) -> Estimate:
        """Hiding either part scores as a pair at rest does: the parts' own constants charge it."""
        start = self._start()
        at_rest = (
            np.rint([[self.hinge.rest * TURNS / (2 * np.pi) % TURNS, 0, 0]]).astype(int) % TURNS
        )
        weights = np.r_[start, np.repeat(self._features(at_rest) @ start, _CASES)]
        return Estimate(weights, weights)


@dataclass(frozen=True, eq=False)
class Potts(Hinged):
    """Equation (4): one for a valid configuration, else zero.

    Attributes
    ----------
    valid : (n, 3) int array
        The distinct valid `Hinge.steps`.
    """

    valid: np.ndarray

    @staticmethod
    def around(hinge: Hinge, steps: np.ndarray, box: tuple[int, int]) -> Potts:
        """Valid within so many turns and cells of any of the labels' ``steps``."""
        turns, cells = box
        near = np.mgrid[-turns : turns + 1, -cells : cells + 1, -cells : cells + 1].reshape(3, -1).T
        valid = (steps[:, None] + near).reshape(-1, 3)
        valid[:, 0] %= TURNS
        return Potts(hinge, np.unique(valid, axis=0))

    @cached_property
    def _reach(self) -> int:
        return int(np.abs(self.valid[:, 1:]).max(initial=0))

    @cached_property
    def _table(self) -> np.ndarray:
        """Validity by turn, row and column, with an invalid rim. Negative steps wrap."""
        table = np.zeros((TURNS, *[2 * self._reach + 3] * 2), np.float32)
        table[tuple(self.valid.T)] = 1
        return table

    @cached_property
    def _steps(self) -> tuple[Steps, Steps]:
        """From the parent to the child, and back."""
        back = -self.valid
        back[:, 0] %= TURNS
        return Steps(self.valid, TURNS), Steps(back, TURNS)

    def _start(self) -> np.ndarray:
        return np.array([20.0])

    def _features(self, steps: np.ndarray) -> np.ndarray:
        rim = self._reach + 1
        rows, columns = (np.minimum(np.maximum(steps[:, axis], -rim), rim) for axis in (1, 2))
        return self._table[steps[:, 0], rows, columns][:, None]

    def _link(self, weights: np.ndarray, parent: Candidates, child: Candidates) -> PottsLink:
        if self not in child.notes or child.notes[self][0] is not parent:
            border, rows, columns = self.hinge.grid(parent, self._reach)
            stencils = tuple(steps.stencil(columns) for steps in self._steps)
            ends = []
            for states, is_parent in ((parent, True), (child, False)):
                cells = self.hinge.cells(states, is_parent=is_parent).astype(np.int32) + border
                ends.append(Cells(states.turns, cells[:, 1] * columns + cells[:, 2]))
            child.notes[self] = parent, (*ends, stencils, (TURNS, rows, columns))
        parent_cells, child_cells, stencils, shape = child.notes[self][1]
        return PottsLink(parent_cells, child_cells, stencils, shape, weights[0])


@dataclass(frozen=True, eq=False)
class Distance(Hinged):
    """Minus a linear or quadratic cost on each of x, y and the angle from rest.

    Attributes
    ----------
    power
        1 or 2.
    spread, bend
        The labels' typical gap in cells, and their typical turn from rest: one unit of cost.
    cap
        The number of those units at which each displacement is truncated, or None.
    """

    power: int
    spread: float
    bend: float
    cap: float | None = None

    @cached_property
    def _cost(self) -> Cost:
        return Cost(self.power, np.inf if self.cap is None else self.cap * self.spread)

    @cached_property
    def _bends(self) -> np.ndarray:
        """The cost of each change of turn."""
        turns = (np.arange(TURNS) - self.hinge.rest * TURNS / (2 * np.pi) + TURNS / 2) % TURNS
        return Cost(self.power, self.cap or np.inf)((turns - TURNS / 2) / self.bend)

    def _start(self) -> np.ndarray:
        return np.full(3, 1 / self.power)

    def _features(self, steps: np.ndarray) -> np.ndarray:
        gaps = self._cost(steps[:, :0:-1].astype(float)) / self.spread**self.power
        return -np.column_stack([gaps, self._bends[steps[:, 0]]])

    def _link(self, weights: np.ndarray, parent: Candidates, child: Candidates) -> DistanceLink:
        border, rows, columns = self.hinge.grid(parent, 0)
        above, below = (
            self.hinge.cells(states, is_parent=is_parent) @ (rows * columns, columns, 1)
            + border * (columns + 1)
            for states, is_parent in ((parent, True), (child, False))
        )
        bends = self._bends[np.arange(TURNS) - np.arange(TURNS)[:, None]]
        shape, unit = (TURNS, rows, columns), self.spread**-self.power
        return DistanceLink((above, below), shape, self._cost, unit, bends, weights)
