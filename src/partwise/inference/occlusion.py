"""A link between parts that may each take one more state, hidden, which has no position."""

import numpy as np

from partwise.inference.semiring import FORBIDDEN, largest, normalise
from partwise.inference.tree import Link


class OcclusionLink:
    """Adds a last, hidden state to either end of a link between flat lists of visible states.

    The pair's features are the visible link's, then: only the parent is hidden, only the child is,
    both are. One hidden state stands for the paper's h hidden copies, which all score alike.

    Parameters
    ----------
    weights
        The scores of those three cases.
    counts
        The parent's and the child's numbers of visible states.
    hideable
        Whether the parent, and the child, has a hidden state.
    """

    def __init__(
        self,
        visible: Link,
        weights: np.ndarray,
        counts: tuple[int, int],
        hideable: tuple[bool, bool],
    ) -> None:
        self._visible, self._hideable = visible, hideable
        self._parents, self._children = counts
        self._parent_hidden, self._child_hidden, self._both = np.asarray(weights, np.float32)

    def send_up(self, child: np.ndarray, soft: bool) -> np.ndarray:
        message = self._visible.send_up(child[: self._children], soft)
        costs = self._child_hidden, self._parent_hidden
        return self._complete(message, child, self._children, costs, self._hideable[0], soft)

    def send_down(self, parent: np.ndarray, soft: bool) -> np.ndarray:
        message = self._visible.send_down(parent[: self._parents], soft)
        costs = self._parent_hidden, self._child_hidden
        return self._complete(message, parent, self._parents, costs, self._hideable[1], soft)

    def _complete(
        self,
        message: np.ndarray,
        scores: np.ndarray,
        count: int,
        costs: tuple[np.float32, np.float32],
        to_hidden: bool,
        soft: bool,
    ) -> np.ndarray:
        """Add the cases in which the sender, and the receiver, is hidden."""
        either = np.logaddexp if soft else np.maximum
        hidden = FORBIDDEN
        if len(scores) > count:
            hidden = scores[count]
            message = either(message, costs[0] + hidden)
        if to_hidden:
            seen = normalise(scores[:count])[0] if soft else largest(scores[:count])
            last = either(costs[1] + seen, self._both + hidden)
            message = np.append(message, np.float32(last))
        return message

    def given(self, parent_state: int) -> np.ndarray:
        if parent_state < self._parents:
            scores, last = self._visible.given(parent_state), self._child_hidden
        else:
            scores, last = np.full(self._children, self._parent_hidden), self._both
        return np.append(scores, last) if self._hideable[1] else scores

    def spread(
        self, child: np.ndarray, message: np.ndarray, parent_marginal: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        parents, children = self._parents, self._children
        marginal = np.zeros_like(child)
        marginal[:children], features = self._visible.spread(
            child[:children], message[:parents], parent_marginal[:parents]
        )
        cases = np.zeros(3, np.float32)
        if self._hideable[1]:
            likely = np.flatnonzero(parent_marginal[:parents] > 0)
            odds = self._child_hidden + child[children] - message[likely]
            cases[1] = marginal[children] = parent_marginal[likely] @ np.exp(odds)
        if self._hideable[0] and parent_marginal[parents] > 0:
            joint = parent_marginal[parents] * np.exp(
                self.given(parents) + child - message[parents]
            )
            cases[0], cases[2] = joint[:children].sum(), joint[children:].sum()
            marginal += joint
        return marginal, np.concatenate([features, cases])
