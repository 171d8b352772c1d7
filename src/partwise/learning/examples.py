"""A labelled view, in the model's own states."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from partwise.model.states import Mark
from partwise.model.terms import Scene


@dataclass(eq=False)
class Example:
    """One object in one scene.

    Attributes
    ----------
    marks
        Each part's labelled states, or None where its position is unknown.
    hidden
        The unmarked parts that are known to be hidden.
    excluded
        By part, the flat states that belong to other objects, and so are neither right nor wrong.
    right
        By part, the flat states that ``margin`` accepts as the label's. For a part that is left
        out, it accepts those nearby.
    """

    scene: Scene
    marks: Sequence[Mark | None]
    hidden: frozenset[int] = frozenset()
    excluded: dict[int, np.ndarray] = field(default_factory=dict)
    right: dict[int, np.ndarray] = field(default_factory=dict)
    #: The marked edges' features, kept by the learner that first needs them.
    pair_features: dict[int, np.ndarray] | None = field(default=None, repr=False)
