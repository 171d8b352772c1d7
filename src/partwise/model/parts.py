"""The one model: a tree of parts whose score is linear in a single vector of weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from partwise.inference.semiring import plus
from partwise.inference.tree import Beliefs, Link, Tree
from partwise.model.states import States, Target
from partwise.model.terms import Appearance, EncodedView, PairTerm, UnaryTerm
from partwise.support.compiled import brief_kernel
from partwise.support.lazy import cached_property

_CACHED_SHAPES = 12


class _FixedTerms(NamedTuple):
    """The scores that depend on the states but not on the pixels."""

    priors: list[list[np.ndarray]]
    links: list[Link | None]


@dataclass(frozen=True, eq=False)
class PartModel:
    """``score(view, pose) = weights @ features(view, pose)``, a pose being one state per part.

    Attributes
    ----------
    pairs
        Each part's term with its parent; None for a root.
    priors
        Unary terms that ignore the pixels.
    weights
        float32: the appearance's, then each prior's, then each pair term's in part order.
    """

    tree: Tree
    appearance: Appearance
    pairs: tuple[PairTerm | None, ...]
    priors: tuple[UnaryTerm, ...] = ()
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32), repr=False)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Pickle without the cached links, which can be far larger than the model."""
        return PartModel, (self.tree, self.appearance, self.pairs, self.priors, self.weights)

    def with_weights(self, weights: np.ndarray) -> PartModel:
        return replace(self, weights=np.asarray(weights, np.float32))

    @cached_property
    def _slices(self) -> list[slice]:
        terms = (self.appearance, *self.priors, *self.pairs)
        sizes = [0 if term is None else term.size for term in terms]
        return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]

    @property
    def size(self) -> int:
        return self._slices[-1].stop

    @cached_property
    def unary_terms(self) -> list[tuple[UnaryTerm, slice]]:
        """Each unary term with its slice of the weights."""
        return list(zip((self.appearance, *self.priors), self._slices, strict=False))

    @cached_property
    def pair_terms(self) -> dict[int, tuple[PairTerm, slice]]:
        """Each pair term with its slice of the weights, by child."""
        spans = self._slices[1 + len(self.priors) :]
        return {part: (pair, spans[part]) for part, pair in enumerate(self.pairs) if pair}

    def unaries(self, encoded: EncodedView) -> list[np.ndarray]:
        """Each part's score for each of its states."""
        unaries = self.appearance.scores(self.weights[self._slices[0]], encoded)
        for scores in self._fixed_terms(encoded).priors:
            unaries = list(map(plus, unaries, scores))
        return unaries

    def links(self, encoded: EncodedView) -> list[Link | None]:
        """Each part's link to its parent."""
        return self._fixed_terms(encoded).links

    @cached_property
    def _fixed(self) -> dict[tuple[States, ...], _FixedTerms]:
        return {}

    def _fixed_terms(self, encoded: EncodedView) -> _FixedTerms:
        """Shared between views with equal states."""
        fixed = self._fixed.get(encoded.states)
        if fixed is None:
            links: list[Link | None] = [None] * len(self.tree)
            for child, (pair, at) in self.pair_terms.items():
                parent_states = encoded.states[self.tree.parents[child]]
                links[child] = pair.link(self.weights[at], parent_states, encoded.states[child])
            priors = [term.scores(self.weights[at], encoded) for term, at in self.unary_terms[1:]]
            if len(self._fixed) >= _CACHED_SHAPES:
                self._fixed.clear()
            fixed = self._fixed[encoded.states] = _FixedTerms(priors, links)
        return fixed

    def beliefs(
        self, encoded: EncodedView, unaries: Sequence[np.ndarray] | None = None, *, soft: bool
    ) -> Beliefs:
        """Exact inference, with ``unaries`` in place of the view's own if given."""
        if unaries is None:
            unaries = self.unaries(encoded)
        return Beliefs(self.tree, unaries, self.links(encoded), soft)

    def expected(
        self, encoded: EncodedView, marginals: Sequence[np.ndarray], pairs: Mapping[int, np.ndarray]
    ) -> np.ndarray:
        """One feature vector from the parts' marginals and the edges' features by child."""
        features = np.zeros(self.size, np.float32)
        for term, at in self.unary_terms:
            features[at] = term.expected(encoded, marginals)
        for child, values in pairs.items():
            features[self.pair_terms[child][1]] = values
        return features

    def pair_features(
        self, encoded: EncodedView, targets: Sequence[Target | None]
    ) -> dict[int, np.ndarray]:
        """The mean features, by child, of each edge with both ends labelled."""
        features = {}
        for child, (pair, _) in self.pair_terms.items():
            parent = self.tree.parents[child]
            above, below = targets[parent], targets[child]
            if above is not None and below is not None:
                shares, *states = _every_pair(*above, *below)
                spaces = encoded.states[parent], encoded.states[child]
                features[child] = shares @ pair.features(*spaces, *states)
        return features

    def target_features(self, encoded: EncodedView, targets: Sequence[Target | None]) -> np.ndarray:
        """The mean features of the labelled parts and the edges between them."""
        marginals = [np.zeros(states.shape, np.float32) for states in encoded.states]
        for marginal, target in zip(marginals, targets, strict=True):
            if target is not None:
                np.add.at(marginal.reshape(-1), target.states, target.shares)
        return self.expected(encoded, marginals, self.pair_features(encoded, targets))

    def features(self, encoded: EncodedView, pose: np.ndarray) -> np.ndarray:
        """The features of one state per part."""
        certain = np.ones(1, np.float32)
        return self.target_features(encoded, [Target(np.array([state]), certain) for state in pose])


@brief_kernel
def _every_pair(
    states: np.ndarray, shares: np.ndarray, other_states: np.ndarray, other_shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The joint share and the two states of each pairing of two targets."""
    count = len(states) * len(other_states)
    joint, firsts, seconds = (
        np.empty(count, np.float32),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
    )
    for pair in range(count):
        i, j = divmod(pair, len(other_states))
        joint[pair], firsts[pair], seconds[pair] = (
            shares[i] * other_shares[j],
            states[i],
            other_states[j],
        )
    return joint, firsts, seconds
