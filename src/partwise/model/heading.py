"""A prior on which way an oriented part points in the view."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partwise.data.stored import stored
from partwise.model.joints import Bend
from partwise.model.terms import Estimate, Scene


@stored("heading")
@dataclass(frozen=True)
class Heading:
    """A von Mises distribution over the root ``part``'s angle. Its position stays free."""

    part: int
    bend: Bend

    @property
    def size(self) -> int:
        return 2

    def _features(self, scene: Scene) -> np.ndarray:
        angles = scene.states[self.part].shape[0]
        return self.bend.features(2 * np.pi * np.arange(angles) / angles).astype(np.float32)

    def scores(self, weights: np.ndarray, scene: Scene) -> list[np.ndarray]:
        scores = [np.zeros(states.shape, np.float32) for states in scene.states]
        scores[self.part] += (self._features(scene) @ weights)[:, None, None]
        return scores

    def expected(self, scene: Scene, marginals: Sequence[np.ndarray]) -> np.ndarray:
        return marginals[self.part].sum(axis=(1, 2)) @ self._features(scene)

    def estimate(
        self, observed: np.ndarray, scenes: Sequence[Scene], rng: np.random.Generator
    ) -> Estimate:
        return Estimate(self.bend.weights, self.bend.weights)
