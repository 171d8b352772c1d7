"""A pass's tree, part types and springs, from where its points fall in jittered views."""

from dataclasses import dataclass

import numpy as np

from partwise.inference.tree import Tree
from partwise.model.appearance.templates import Templates
from partwise.model.pairwise.springs import Springs
from partwise.model.parts import PartModel
from partwise.model.priors import Places
from partwise.support.lazy import cached_property


@dataclass(frozen=True, eq=False)
class PartTypes:
    """Which of the skeleton's points are parts, and how a labelled part gets its type.

    A part's type is the cluster that its offset from another part falls in: from its parent or,
    for the root, from a child.

    Attributes
    ----------
    centres
        For each part, its ``(visible types, 2)`` cluster centres in view pixels.
    """

    points: np.ndarray
    tree: Tree
    references: np.ndarray
    centres: list[np.ndarray]
    hideable: tuple[bool, ...]

    @property
    def counts(self) -> tuple[int, ...]:
        """Each part's number of types, its hidden one included."""
        return tuple(len(c) + hides for c, hides in zip(self.centres, self.hideable, strict=True))

    def types(self, xy: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """The ``(..., parts)`` types of parts at ``(..., parts, 2)`` view pixels."""
        offsets = xy - xy[..., self.references, :]
        counts, padded = self._padded_centres
        nearest = ((offsets[..., None, :] - padded) ** 2).sum(axis=-1).argmin(axis=-1)
        return np.where(hidden & np.array(self.hideable), counts, nearest)

    @cached_property
    def _padded_centres(self) -> tuple[np.ndarray, np.ndarray]:
        counts = np.array([len(centres) for centres in self.centres])
        padded = np.full((len(counts), counts.max(), 2), np.inf)
        padded[np.arange(counts.max()) < counts[:, None]] = np.concatenate(self.centres)
        return counts, padded


def cluster_types(
    points: np.ndarray,
    tree: Tree,
    xy: np.ndarray,
    hidden: np.ndarray,
    most_types: int,
    stride: int,
    rng: np.random.Generator,
) -> PartTypes:
    """Cluster ``(views, parts, 2)`` positions; a part gets more types the more it moves."""
    references = np.array(tree.parents)
    for root in tree.roots:
        children = np.flatnonzero(references == root)
        reach = np.linalg.norm(xy[:, children] - xy[:, [root]], axis=2).mean(axis=0)
        references[root] = children[reach.argmax()] if len(children) else root
    hideable = hidden.mean(axis=0) > 0.01
    centres = []
    for part, reference in enumerate(references):
        seen = ~hidden[:, part] | hidden[:, part].all()
        offsets = (xy[:, part] - xy[:, reference])[seen]
        movement = np.sqrt(offsets.var(axis=0).sum())
        length = np.linalg.norm(offsets, axis=1).mean()
        wanted = 7 * movement / (length + 2 * stride)
        centres.append(_clusters(offsets, int(np.clip(round(wanted), 1, most_types)), rng))
    return PartTypes(points, tree, references, centres, tuple(hideable.tolist()))


def _clusters(offsets: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    from scipy.cluster.vq import kmeans

    if count == 1:
        return offsets.mean(axis=0, keepdims=True)
    return kmeans(offsets, count, iter=4, thresh=0.01, rng=rng)[0]


def build_model(
    part_types: PartTypes, templates: Templates, xy: np.ndarray, hidden: np.ndarray, aligned: bool
) -> PartModel:
    """An unfitted model whose springs, and places if ``aligned``, describe the positions."""
    types = part_types.types(xy, hidden)
    counts, stride = part_types.counts, templates.stride
    pairs: list[Springs | None] = [None] * len(counts)
    for parent, child in part_types.tree.edges:
        # No pair of types is impossible just because no view showed it.
        shape = counts[parent], counts[child]
        together = np.full(shape, 0.02 * len(xy) / np.prod(shape))
        np.add.at(together, (types[:, parent], types[:, child]), 1)
        offsets = xy[:, child] - xy[:, parent]
        rest, spread = _moments(offsets, types[:, child], counts[child], 0.5 * stride)
        pairs[child] = Springs(
            rest, spread, np.log(together / together.sum(1, keepdims=True)), True
        )
    priors = []
    if aligned:
        places = [_moments(xy[:, p], types[:, p], n, stride) for p, n in enumerate(counts)]
        priors.append(Places(*map(np.concatenate, zip(*places, strict=True))))
    return PartModel(part_types.tree, templates, tuple(pairs), tuple(priors))


def _moments(
    xy: np.ndarray, types: np.ndarray, count: int, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each type's mean and spread, the spread drawn a little towards that of all types."""
    groups = [xy[types == kind] if (types == kind).any() else xy for kind in range(count)]
    variances = np.array([0.95 * group.var(axis=0) + 0.05 * xy.var(axis=0) for group in groups])
    # New images stray further than the labelled ones; learning tightens what is too loose.
    return np.array([group.mean(axis=0) for group in groups]), np.sqrt(2 * variances + floor**2)
