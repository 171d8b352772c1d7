"""The bounds that a solver has proved so far, and when it may stop."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from partwise.learning.margin.problem import Hardest, Problem
from partwise.support.progress import Progress, silent

#: A solver whose gap has not narrowed in this many reports is given up.
_STALL = 100


class Bounds(NamedTuple):
    """The best ``dual <= optimum <= primal`` known after so many seconds."""

    seconds: float
    primal: float
    dual: float

    @property
    def gap(self) -> float:
        """The most that the primal can exceed the optimum, as a share of the primal."""
        return max(1 - self.dual / self.primal, 0.0)


@dataclass(eq=False)
class Certificate:
    """Keeps the best weights that a solver finds, with a proof of how good they are.

    Attributes
    ----------
    tolerance
        The relative gap at which the problem counts as solved.
    budget
        Seconds of ``clock`` after which the solver stops at its next report.
    """

    problem: Problem
    tolerance: float = 1e-3
    budget: float = np.inf
    progress: Progress = silent
    clock: Callable[[], float] = time.monotonic
    history: list[Bounds] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self.weights = np.zeros(self.problem.model.size)
        self.primal, self.dual = np.inf, 0.0
        self._started = self.clock()

    @property
    def seconds(self) -> float:
        return self.clock() - self._started

    @property
    def gap(self) -> float:
        return Bounds(0, self.primal, self.dual).gap

    @property
    def solved(self) -> bool:
        return self.gap <= self.tolerance

    @property
    def collapsed(self) -> bool:
        """Whether the weights are zero, or the dual proves that none do much better."""
        null = self.problem.null_objective
        return not self.weights.any() or self.dual >= null * (1 - 2 * min(self.tolerance, 1e-3))

    @property
    def finished(self) -> bool:
        stalled = len(self.history) > _STALL and self.history[-_STALL].gap <= self.gap
        return self.solved or stalled or (bool(self.history) and self.seconds >= self.budget)

    def report(self, z: np.ndarray, hardest: Sequence[Hardest], dual: float) -> None:
        """Take weights with their oracle pass, and a feasible dual's value."""
        primal, z = self.problem.primal(z, hardest)
        if primal < self.primal:
            self.weights, self.primal = z, primal
        self.dual = max(self.dual, dual)
        self.history.append(Bounds(self.seconds, self.primal, self.dual))
        goal = -np.log(self.tolerance)
        self.progress(
            f"Solving: primal {self.primal:.6g}, dual {self.dual:.6g}, gap {self.gap:.1e}",
            -np.log(max(self.gap, self.tolerance)),
            goal,
        )
