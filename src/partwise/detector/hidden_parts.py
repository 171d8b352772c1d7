"""Where to report a hidden part, which has no position of its own."""

from dataclasses import dataclass

import numpy as np

from partwise.inference.tree import Tree
from partwise.model.candidates import as_xy, candidates
from partwise.model.pairwise.hinges import Hinge, Poses
from partwise.model.terms import EncodedView


@dataclass(frozen=True)
class HiddenOffsets:
    """Each hidden part lies at its usual offset from a neighbour that has been placed."""

    tree: Tree
    hinges: tuple[Hinge | None, ...]

    def place(
        self, encoded: EncodedView, states: np.ndarray, part: int, reach: float
    ) -> np.ndarray:
        """As `States.place` for one part of ``(poses, parts)`` states, but never NaN."""
        poses = [candidates(encoded, p).poses(states[:, p]) for p in range(len(self.tree))]
        edges = [(parent, child, self.hinges[child]) for parent, child in self.tree.edges]
        for parent, child, hinge in reversed(edges):
            assert hinge is not None
            poses[parent] = _either(poses[parent], hinge.at_rest(poses[child], is_parent=False))
        for root in self.tree.roots:
            # With every part hidden, the object rests in the middle of the view.
            view = candidates(encoded, root)
            middle = np.array(complex(*view.view_size) / 2), view.directions[view.turns[:1]]
            poses[root] = _either(poses[root], middle)
        for parent, child, hinge in edges:
            assert hinge is not None
            poses[child] = _either(poses[child], hinge.at_rest(poses[parent], is_parent=True))
        return as_xy(poses[part][0] + reach * poses[part][1])


def _either(known: Poses, usual: Poses) -> Poses:
    placed = np.isfinite(known[0])
    return np.where(placed, known[0], usual[0]), np.where(placed, known[1], usual[1])
