"""Oriented rectangles, each scored by a weight on its bar response, and a bias."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partwise.data.stored import stored
from partwise.features.bars import bar_responses
from partwise.model.states import Grid
from partwise.model.terms import Estimate, Scene


@stored("bars")
@dataclass(frozen=True, eq=False)
class Bars:
    """A part's state is the position of its top end and one of ``angles`` directions.

    Attributes
    ----------
    boxes : (parts, 2) array
        Each rectangle's length and width, in view pixels.
    """

    boxes: np.ndarray
    angles: int = 15
    stride: int = 4

    @property
    def size(self) -> int:
        return 2 * len(self.boxes)

    @property
    def multiple(self) -> int:
        return self.stride

    def grid(self, view_size: tuple[int, int]) -> Grid:
        """Every part's states in a view of this ``(width, height)``."""
        columns, rows = (side // self.stride for side in view_size)
        return Grid(self.angles, rows, columns, self.stride, turning=True)

    def observe(self, pixels: np.ndarray) -> Scene:
        responses = bar_responses(pixels, self.boxes, self.angles, self.stride)
        return Scene((self.grid((pixels.shape[1], pixels.shape[0])),) * len(responses), responses)

    def scores(self, weights: np.ndarray, scene: Scene) -> list[np.ndarray]:
        parts = zip(weights.reshape(-1, 2), scene.features, strict=True)
        return [weight * responses + bias for (weight, bias), responses in parts]

    def expected(self, scene: Scene, marginals: Sequence[np.ndarray]) -> np.ndarray:
        parts = zip(scene.features, marginals, strict=True)
        return np.ravel([(np.vdot(responses, mass), mass.sum()) for responses, mass in parts])

    def estimate(
        self, observed: np.ndarray, scenes: Sequence[Scene], rng: np.random.Generator
    ) -> Estimate:
        """``w = (part mean - background mean) / background variance``: equation (10)."""
        from scipy.linalg import block_diag

        mean, deviation = background([scene.features for scene in scenes])
        sums, seen = observed.reshape(-1, 2).T
        white = (sums / np.maximum(seen, 1e-9) - mean) / deviation * (seen > 0)
        blocks = ([[1 / d, -m / d], [0, 1]] for m, d in zip(mean, deviation, strict=True))
        basis = block_diag(*blocks).astype(np.float32)
        weights = np.column_stack([white, -(white**2) / 2]).ravel() @ basis
        return Estimate(weights, np.zeros(self.size), basis)


def background(responses: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each box's mean response and standard deviation over every state of some views."""
    flat = [view.reshape(len(view), -1) for view in responses]
    mean = np.mean([view.mean(axis=1) for view in flat], axis=0)
    square = np.mean([(view**2).mean(axis=1) for view in flat], axis=0)
    return mean, np.sqrt(np.maximum(square - mean**2, 1e-4))
