"""Describing how one animal looks, and the individuals that the labels name."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from partwise.data.pose import object_size
from partwise.data.transforms import View, similarity
from partwise.media.pyramid import ImagePyramid

#: An object is drawn this many pixels across, and read at this many spots between its points.
_ZOOM, _SPOTS = 28, 24
#: The most distances between points that are measured.
_LENGTHS = 16


def describe(pyramid: ImagePyramid, xy: np.ndarray) -> np.ndarray:
    """An object's colour at spots on it and its points' distances, which do not turn with it."""
    size, side = object_size(xy, (min(pyramid.size) // 5 + 1,) * 2), _ZOOM + 4
    middle = (xy.min(axis=0) + xy.max(axis=0)) / 2
    view = View.around(middle, similarity(_ZOOM / size), (side, side))
    mixtures, ends = _layout(len(xy))
    x, y = np.clip(view.from_image(mixtures @ xy).round(), 0, side - 1).astype(int).T
    colours = np.log(pyramid.draw(view)[y, x].ravel() + 16.0)
    lengths = np.log(np.linalg.norm(xy[ends[0]] - xy[ends[1]], axis=1) + size / 10)
    return np.concatenate([colours, lengths], dtype=np.float32)


@cache
def _layout(points: int) -> tuple[np.ndarray, np.ndarray]:
    """Each spot's share of each point, and the pairs of points that are measured."""
    pairs = np.array(np.triu_indices(points, 1))
    pairs = pairs[:, np.linspace(0, pairs.shape[1] - 1, min(pairs.shape[1], _LENGTHS), dtype=int)]
    # Each spot lies in a triangle of points. Irrational steps spread them with no random numbers.
    steps = np.arange(1, _SPOTS + 1)[:, None] * np.sqrt([2, 3, 5, 7, 11, 13]) % 1
    mixtures = np.zeros((_SPOTS, points))
    corners = (steps[:, :3] * points).astype(int)
    np.add.at(mixtures, (np.arange(_SPOTS)[:, None], corners), steps[:, 3:] + 0.05)
    return mixtures / mixtures.sum(axis=1, keepdims=True), pairs


def precision_of(covariance: np.ndarray) -> np.ndarray:
    """The inverse of descriptors' covariance, shrunk since few separate moments make it up."""
    return np.linalg.inv(0.7 * covariance + np.diag(0.3 * np.diag(covariance) + 1e-3))


def squared_distances(offsets: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The squared Mahalanobis lengths of differences between descriptors, along the last axis."""
    return ((offsets @ precision) * offsets).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Individuals:
    """The animals of a closed arena: those that the labels name, or as many as they always show.

    Attributes
    ----------
    means, precision
        Of each one's descriptors; the precision is shared. Empty if the labels give no names.
    """

    names: tuple[str, ...]
    means: np.ndarray
    precision: np.ndarray
