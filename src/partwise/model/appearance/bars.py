"""Oriented rectangles, each scored by a weight on its bar response, and a bias."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partwise.features.bars import bar_responses
from partwise.model.appearance.whitening import Background
from partwise.model.states import Grid
from partwise.model.terms import EncodedView, Estimate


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

    def encode(self, pixels: np.ndarray) -> EncodedView:
        responses = bar_responses(pixels, self.boxes, self.angles, self.stride)
        return EncodedView(
            (self.grid((pixels.shape[1], pixels.shape[0])),) * len(responses), responses
        )

    def scores(self, weights: np.ndarray, encoded: EncodedView) -> list[np.ndarray]:
        parts = zip(weights.reshape(-1, 2), encoded.features, strict=True)
        return [weight * responses + bias for (weight, bias), responses in parts]

    def expected(self, encoded: EncodedView, marginals: Sequence[np.ndarray]) -> np.ndarray:
        parts = zip(encoded.features, marginals, strict=True)
        return np.ravel([(np.vdot(responses, mass), mass.sum()) for responses, mass in parts])

    def estimate(
        self, observed: np.ndarray, encoded_views: Sequence[EncodedView], rng: np.random.Generator
    ) -> Estimate:
        from scipy.linalg import block_diag

        backgrounds = bar_backgrounds([encoded.features for encoded in encoded_views])
        parts = zip(backgrounds, observed.reshape(-1, 1, 2), strict=True)
        weights = np.ravel([background.templates(sums) for background, sums in parts])
        return Estimate(weights, np.zeros(self.size), block_diag(*(b.basis for b in backgrounds)))


def bar_backgrounds(responses: Sequence[np.ndarray]) -> list[Background]:
    """The distribution of each box's response over every state of some views."""
    return [Background(np.concatenate(box, None)[:, None]) for box in zip(*responses, strict=True)]
