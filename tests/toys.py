"""Tiny models and scenes that can be enumerated."""

from dataclasses import dataclass

import numpy as np

from partwise.features.levels import Level
from partwise.inference.tree import Tree
from partwise.learning.examples import Example
from partwise.model.appearance.templates import Templates
from partwise.model.pairwise.joints import Bend, Joint
from partwise.model.pairwise.springs import Springs
from partwise.model.parts import PartModel
from partwise.model.priors import Places


@dataclass(frozen=True)
class BlockMeans:
    """The mean of each cell at two cell sizes."""

    levels = (Level(2, 1), Level(4, 1))

    def extract(self, pixels):
        height, width = pixels.shape
        blocks = (pixels.reshape(height // s, s, width // s, s, 1) for s in (2, 4))
        return [(block.mean(axis=(1, 3)) / 64 - 2).astype(np.float32) for block in blocks]


def toy_model(rng, heavy=False, types=(1, 2, 2)):
    """A three-part chain with off-centre springs, a hideable last part and random weights."""
    tree = Tree((-1, 0, 1))
    pairs = [None] + [
        Springs(
            rng.normal(0, 2, (types[child], 2)),
            rng.uniform(1, 3, (types[child], 2)),
            rng.normal(size=(types[parent], types[child])),
            heavy,
        )
        for parent, child in tree.edges
    ]
    places = Places(rng.uniform(0, 4, (sum(types), 2)), rng.uniform(1, 3, (sum(types), 2)))
    templates = Templates(BlockMeans(), types, (False, False, types[2] > 1))
    model = PartModel(tree, templates, tuple(pairs), (places,))
    return model.with_weights(rng.normal(0, 0.5, model.size))


def toy_example(model, rng, unmarked=(), hidden=()):
    encoded = model.appearance.encode(rng.integers(256, size=(4, 8), dtype=np.uint8))
    targets = [
        None if part in unmarked else grid.around(rng.uniform([0, 0], [7, 3]), 0)
        for part, grid in enumerate(encoded.states)
    ]
    return Example(encoded, targets, frozenset(hidden))


def toy_joint(rng, turning, full=True):
    """An off-centre, tilted spring whose window a small grid both overflows and cuts."""
    root = rng.normal(0, 1, (2, 2))
    bend = Bend(rng.uniform(-3, 3), rng.uniform(0.2, 6)) if turning else None
    return Joint(rng.normal(0, 3, 2), root @ root.T + np.eye(2), 3.0, full, bend)
