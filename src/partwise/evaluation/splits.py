"""Grouped cross-validation folds, so that near-identical images do not leak across a split."""

from collections.abc import Hashable, Sequence
from pathlib import PureWindowsPath

import numpy as np

from partwise.data.labels import LabelledImage, Labels
from partwise.evaluation.duplicates import duplicate_pairs


def groups(labels: Labels, previews: Sequence[np.ndarray]) -> np.ndarray:
    """A number for each image, shared by those that must stay on one side of a split.

    The labels' own groups come first, then videos or folders, then single images: the first of
    these that gives more than one. Duplicates, found from each image's `preview`, always share one.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count, duplicates = len(labels), duplicate_pairs(labels, previews)
    given: list[Hashable] = [image.group or index for index, image in enumerate(labels)]
    ways = [given] if any(image.group for image in labels) else []
    for keys in (*ways, list(map(_origin, labels)), range(count)):
        first: dict[Hashable, int] = {}
        ties = [(first.setdefault(key, index), index) for index, key in enumerate(keys)]
        rows, columns = np.transpose(ties + duplicates)
        graph = coo_array((np.ones(len(rows)), (rows, columns)), (count, count))
        found, numbers = connected_components(graph, directed=False)
        if found > 1:
            break
    return numbers


def _origin(image: LabelledImage) -> Hashable:
    source = image.source
    path = source.path or PureWindowsPath(source.name)
    return path.parent if source.frame is None else path


def folds(numbers: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The images' indices in up to ``count`` folds of whole groups, as even as may be."""
    shuffled = rng.permutation(np.unique(numbers))
    members = sorted((np.flatnonzero(numbers == n) for n in shuffled), key=len, reverse=True)
    filled: list[list[int]] = [[] for _ in range(min(count, len(members)))]
    for group in members:
        min(filled, key=len).extend(group)
    return [np.sort(fold) for fold in filled]


def held_out_folds(
    labels: Labels, numbers: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Folds of about a fifth of the images, kept only if the rest still label every point."""
    located = np.array([np.any([o.located for o in image.objects], axis=0) for image in labels])
    usable = []
    for fold in sorted(folds(numbers, 5, rng), key=lambda fold: abs(len(fold) - len(labels) / 5)):
        rest = np.delete(located, fold, axis=0)
        if len(rest) >= max(len(fold), 2) and rest.any(axis=0).all():
            usable.append(fold)
    return usable
