"""Unary terms that ignore the pixels: where a part lies in the view, and which way it points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partwise.model.pairwise.joints import Bend
from partwise.model.pairwise.springs import heavy_weights, stretch_features
from partwise.model.states import Grid
from partwise.model.terms import EncodedView, Estimate
from partwise.support.lazy import cached_property


@dataclass(frozen=True)
class Heading:
    """A von Mises distribution over the root ``part``'s angle. Its position stays free."""

    part: int
    bend: Bend

    @property
    def size(self) -> int:
        return 2

    def _features(self, encoded: EncodedView) -> np.ndarray:
        angles = encoded.states[self.part].shape[0]
        return self.bend.features(2 * np.pi * np.arange(angles) / angles).astype(np.float32)

    def scores(self, weights: np.ndarray, encoded: EncodedView) -> list[np.ndarray]:
        scores = [np.zeros(states.shape, np.float32) for states in encoded.states]
        scores[self.part] += (self._features(encoded) @ weights)[:, None, None]
        return scores

    def expected(self, encoded: EncodedView, marginals: Sequence[np.ndarray]) -> np.ndarray:
        return marginals[self.part].sum(axis=(1, 2)) @ self._features(encoded)

    def estimate(
        self, observed: np.ndarray, encoded_views: Sequence[EncodedView], rng: np.random.Generator
    ) -> Estimate:
        return Estimate(self.bend.weights, self.bend.weights)


@dataclass(frozen=True, eq=False)
class Places:
    """A heavy-tailed spring from each part's types to their usual places in an aligned view.

    Attributes
    ----------
    rest, spread : (types of all parts, 2) arrays
        In view pixels, as for `Springs`.
    """

    rest: np.ndarray
    spread: np.ndarray

    @property
    def size(self) -> int:
        return 3 * self.rest.size

    @cached_property
    def _bases(self) -> dict[tuple[int, int], list[np.ndarray]]:
        return {}

    def _both_bases(self, encoded: EncodedView) -> list[np.ndarray]:
        grid = encoded.states[0]
        assert isinstance(grid, Grid)
        key = grid.columns, grid.rows
        if key not in self._bases:
            self._bases[key] = [
                stretch_features(
                    (grid.centres(np.arange(n)) - rest[:, None]) / spread[:, None], True
                )
                for n, rest, spread in zip(key, self.rest.T, self.spread.T, strict=True)
            ]
        return self._bases[key]

    def scores(self, weights: np.ndarray, encoded: EncodedView) -> list[np.ndarray]:
        across, down = self._both_bases(encoded)
        x_weights, y_weights = weights.reshape(2, -1, 3, 1)
        return encoded.by_part(down @ y_weights + (across @ x_weights).transpose(0, 2, 1))

    def expected(self, encoded: EncodedView, marginals: Sequence[np.ndarray]) -> np.ndarray:
        across, down = self._both_bases(encoded)
        mass = np.concatenate(marginals)
        by_column = np.ones((1, mass.shape[1]), np.float32) @ mass
        by_row = mass @ np.ones(mass.shape[2], np.float32)
        return np.concatenate([by_column @ across, by_row[:, None] @ down], None)

    def estimate(
        self, observed: np.ndarray, encoded_views: Sequence[EncodedView], rng: np.random.Generator
    ) -> Estimate:
        start, lower, upper = heavy_weights(self.rest.size)
        # Every part feels the same error of alignment, so each starts with a share of the pull.
        return Estimate(start / 5, start / 5, None, np.minimum(lower, 0), upper)
