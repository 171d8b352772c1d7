"""A convolutional network's heatmaps as an appearance term, added to templates' scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from partwise.features.network import MULTIPLE, STRIDE, Network, network_inputs
from partwise.model.appearance.templates import Templates, grids
from partwise.model.terms import EncodedView, Estimate


class NetworkMaps(NamedTuple):
    """The network's ``(types of all parts, rows, columns)`` heatmaps, and the templates' view."""

    heatmaps: np.ndarray
    for_templates: EncodedView | None = None


@dataclass(frozen=True, eq=False)
class LearnedAppearance:
    """The weights are the templates', if there are any, and then one gain on the heatmaps.

    Attributes
    ----------
    network, templates
        Both are None while the network is being trained, when the learner supplies the heatmaps.
    types, hideable
        As for `Templates`. The network has a heatmap for each type of each part.
    """

    network: Network | None
    types: tuple[int, ...]
    hideable: tuple[bool, ...]
    templates: Templates | None = None

    @property
    def size(self) -> int:
        return 1 + (self.templates.size if self.templates else 0)

    @property
    def multiple(self) -> int:
        return MULTIPLE

    def encode(self, pixels: np.ndarray) -> EncodedView:
        assert self.network and self.templates
        own = self.templates.encode(pixels)
        tokens = own.features[-1] if self.network.takes_tokens else None
        inputs = network_inputs(pixels, own.features[0])
        return self.from_heatmaps(self.network.heatmaps(inputs, tokens), own)

    def from_heatmaps(self, heatmaps: np.ndarray, own: EncodedView | None = None) -> EncodedView:
        states = grids(self.types, self.hideable, *heatmaps.shape[1:], STRIDE)
        return EncodedView(states, NetworkMaps(heatmaps, own))

    def scores(self, weights: np.ndarray, encoded: EncodedView) -> list[np.ndarray]:
        heatmaps, own = encoded.features
        scores = encoded.by_part(heatmaps * weights[-1])
        if self.templates:
            for total, more in zip(scores, self.templates.scores(weights[:-1], own), strict=True):
                total += more
        return scores

    def expected(self, encoded: EncodedView, marginals: Sequence[np.ndarray]) -> np.ndarray:
        heatmaps, own = encoded.features
        features = self.templates.expected(own, marginals) if self.templates else ()
        return np.append(features, np.vdot(np.concatenate(marginals), heatmaps))

    def estimate(
        self, observed: np.ndarray, encoded_views: Sequence[EncodedView], rng: np.random.Generator
    ) -> Estimate:
        """The heatmaps are log-odds already, so they start at full strength, and alone."""
        weights = np.append(np.zeros(self.size - 1), 1)
        return Estimate(weights, weights, lower=np.append(np.full(self.size - 1, -np.inf), 0.1))
