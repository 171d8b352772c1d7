"""Axis-aligned springs between parts on grids."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from partwise.inference.separable import SeparableLink
from partwise.model.states import Grid
from partwise.model.terms import Estimate
from partwise.support.compiled import brief_kernel
from partwise.support.lazy import cached_property

#: A heavy-tailed spring is Gaussian to this many spreads, then a power law, then flat.
_CORE, _TAIL = 2.5, 20.0


def stretch_features(stretch: np.ndarray, heavy: bool) -> np.ndarray:
    """A last axis of features for displacements measured in spreads.

    Against the Gaussian's ``(u, -u^2 / 2)``, weights are its natural parameters, in which the
    conditional likelihood is concave. The heavy tail starts at a distance that the labels fix,
    so it is linear too.
    """
    if not heavy:
        return np.stack([stretch, -(stretch**2) / 2], axis=-1, dtype=np.float32)
    core = np.clip(stretch, -_CORE, _CORE)
    tail = np.log(np.clip(np.abs(stretch), _CORE, _TAIL) / _CORE)
    return np.stack([core, -(core**2) / 2, -tail], axis=-1, dtype=np.float32)


def heavy_weights(axes: int) -> np.ndarray:
    """Three rows: the weights at the labels' own rest and spread, their lower and upper bounds."""
    return np.tile([[0, 1, 2.5], [-2, 0.02, 0.5], [2, 3.5, 4.5]], axes)


@dataclass(frozen=True, eq=False)
class Springs:
    """A spring for each of the child's types, and a score for each pair of types.

    Attributes
    ----------
    rest, spread : (child types, 2) arrays
        The labels' typical ``(x, y)`` offset from the parent and its standard deviation, in view
        pixels. They only scale the features: the weights move and stiffen the spring.
    odds : (parent types, child types) array
        The log-probability of each child type given the parent's, among the labels.
    heavy
        Heavy-tailed rather than Gaussian.
    """

    rest: np.ndarray
    spread: np.ndarray
    odds: np.ndarray
    heavy: bool = False

    @property
    def size(self) -> int:
        return self.rest.size * (3 if self.heavy else 2) + self.odds.size

    @cached_property
    def _bases(self) -> dict[tuple[int, int, int, int], np.ndarray]:
        return {}

    def _basis(self, axis: int, parents: int, children: int, stride: int) -> np.ndarray:
        """``[type, offset, feature]`` for every offset along one axis."""
        key = axis, parents, children, stride
        if key not in self._bases:
            offsets = np.arange(1 - parents, children) * stride
            stretch = (offsets - self.rest[:, axis, None]) / self.spread[:, axis, None]
            self._bases[key] = stretch_features(stretch, self.heavy)
        return self._bases[key]

    def _both_bases(self, parent: Grid, child: Grid) -> tuple[np.ndarray, np.ndarray]:
        return (
            self._basis(0, parent.columns, child.columns, child.stride),
            self._basis(1, parent.rows, child.rows, child.stride),
        )

    def link(self, weights: np.ndarray, parent: Grid, child: Grid) -> SeparableLink:
        across, down = self._both_bases(parent, child)
        x_weights, y_weights = weights[: -self.odds.size].reshape(2, len(self.rest), -1, 1)
        return SeparableLink(
            (down @ y_weights)[..., 0],
            (across @ x_weights)[..., 0],
            weights[-self.odds.size :].reshape(self.odds.shape),
            (parent.rows, parent.columns),
            partial(_expected_features, across, down),
        )

    def features(
        self, parent: Grid, child: Grid, parent_states: np.ndarray, child_states: np.ndarray
    ) -> np.ndarray:
        bases = self._both_bases(parent, child)
        return _pair_features(*bases, parent.shape, child.shape, parent_states, child_states)

    def estimate(self, observed: np.ndarray) -> Estimate:
        """The labels' own spring, which ``rest``, ``spread`` and ``odds`` already describe."""
        # A wider spring spreads its type's probability over more states.
        odds = self.odds - np.log(self.spread).sum(axis=1)
        odds = (odds - odds.max()).ravel()
        if self.heavy:
            free = [odds, odds - np.inf, odds + np.inf]
            weights, lower, upper = np.hstack([heavy_weights(self.rest.size), free])
            return Estimate(weights, weights, None, lower, upper)
        weights = np.r_[np.tile([0, 1], self.rest.size), odds]
        lower = np.r_[np.tile([-np.inf, 1e-3], self.rest.size), odds - np.inf]
        return Estimate(weights, weights, lower=lower)


def _expected_features(
    across: np.ndarray, down: np.ndarray, rows: np.ndarray, columns: np.ndarray, types: np.ndarray
) -> np.ndarray:
    return np.concatenate([columns[:, None] @ across, rows[:, None] @ down, types], None)


@brief_kernel
def _pair_features(
    across: np.ndarray,
    down: np.ndarray,
    parent_shape: tuple[int, int, int],
    child_shape: tuple[int, int, int],
    parent_states: np.ndarray,
    child_states: np.ndarray,
) -> np.ndarray:
    (parent_types, height, width), (types, rows, columns) = parent_shape, child_shape
    length = across.shape[2]
    features = np.zeros((len(child_states), types * (2 * length + parent_types)), np.float32)
    for pair, own in enumerate(features):
        s, cell = divmod(parent_states[pair], height * width)
        y, x = divmod(cell, width)
        t, cell = divmod(child_states[pair], rows * columns)
        v, u = divmod(cell, columns)
        for k in range(length):
            own[t * length + k] = across[t, u - x + width - 1, k]
            own[(types + t) * length + k] = down[t, v - y + height - 1, k]
        own[types * (2 * length + s) + t] = 1
    return features
