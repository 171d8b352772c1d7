"""Labelled objects brought to one size for training, and the scales to search for others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from partwise.data.pose import object_size
from partwise.data.transforms import View, similarity
from partwise.evaluation.calibrate import Labelled
from partwise.features.picture import Picture
from partwise.model.pyramid import Pyramid

#: Small objects are enlarged at most this much, which bounds the cost of searching an image.
_MOST_ZOOM = 2.0
#: A training view shows the whole image, up to this many times the object's size across.
WIDEST = 3.0
_JITTER, _TURN = 0.1, 0.08
_LEVEL_STEP, _MOST_LEVELS = 0.15, 9


class Shot(NamedTuple):
    """A view of one object, with its ``(points, 2)`` and any other objects' points in the view."""

    picture: Picture
    view: View
    xy: np.ndarray
    others: np.ndarray

    def pixels(self) -> np.ndarray:
        return self.picture.draw(self.view)

    def jittered(self, rng: np.random.Generator) -> "Shot":
        """A copy that is off in size and angle by as much as an object in a search may be."""
        matrix = similarity(np.exp(rng.uniform(-1, 1) * _JITTER), rng.uniform(-1, 1) * _TURN)
        middle = np.nanmean(self.xy, axis=0)
        shift = middle - matrix @ middle + rng.uniform(-2, 2, 2)
        view = View(matrix @ self.view.linear, matrix @ self.view.shift + shift, self.view.size)
        return Shot(self.picture, view, self.xy @ matrix.T + shift, self.others @ matrix.T + shift)

    def mirrored(self, twins: Sequence[int]) -> "Shot":
        """The mirror image, in which each point takes its twin's name."""
        flip, shift = np.array([-1, 1]), np.array([self.view.size[0] - 1, 0])
        view = View(
            flip[:, None] * self.view.linear, flip * self.view.shift + shift, self.view.size
        )
        xy, others = (points[..., twins, :] * flip + shift for points in (self.xy, self.others))
        return Shot(self.picture, view, xy, others)


@dataclass(frozen=True, eq=False)
class Shots:
    """Every labelled object, about ``size`` view pixels across, and a pyramid that finds such."""

    all: Sequence[Shot]
    size: float
    pyramid: Pyramid

    @property
    def xy(self) -> np.ndarray:
        """``(shots, points, 2)`` view pixels; NaN where unlabelled."""
        return np.array([shot.xy for shot in self.all])

    def originals(self, most: int) -> Sequence[Shot]:
        """Up to ``most`` shots, evenly chosen among those that are neither mirrored nor turned."""
        plain = [s for s in self.all if not s.view.mirrored and s.view.linear[0, 1] == 0]
        return plain[:: (len(plain) - 1) // most + 1]

    def padded(self, count: int, seed: int) -> "Shots":
        """These shots, and as many jittered copies of each as keep the total within ``count``."""
        rng = np.random.default_rng(seed)
        laps = range(count // len(self.all) - 1)
        return replace(
            self, all=[*self.all, *(shot.jittered(rng) for _ in laps for shot in self.all)]
        )

    def least_spread(self, chosen: float | None, stride: int) -> float:
        """The view pixels added in quadrature to the labels' standard deviations.

        ``chosen`` is in image pixels. Without it, a few labels are not trusted to show how far
        parts can move.
        """
        if chosen is None:
            return float(np.hypot(stride / 2, 0.04 * self.size / np.sqrt(len(self.all))))
        zoom = np.median([shot.view.zoom for shot in self.all])
        return float(np.clip(chosen * zoom, stride / 2, self.size / 2))


def take_shots(images: Sequence[Labelled], rulers: np.ndarray, size: float, multiple: int) -> Shots:
    """Scale each object so that the ``(n, 2)`` pairs of points ``rulers`` have their usual lengths.

    The usual object becomes ``size`` pixels across, in a view whose sides divide by ``multiple``.
    """
    found = [(picture, objects, one) for picture, objects in images for one in objects]
    sides = np.array([np.sqrt(np.prod(picture.size)) for picture, _, _ in found])
    sizes = _sizes(np.array([one.xy for _, _, one in found]), rulers, sides)
    size = min(size, _MOST_ZOOM * float(np.median(sizes)))
    shots = []
    for (picture, objects, one), zoom in zip(found, size / sizes, strict=True):
        view = _view(picture.size, one.xy[one.located], zoom, WIDEST * size, multiple)
        others = np.array([o.xy for o in objects if o is not one]).reshape(-1, *one.xy.shape)
        shots.append(Shot(picture, view, view.from_image(one.xy), view.from_image(others)))
    return Shots(shots, size, _pyramid(size / sizes, sides))


def _sizes(xy: np.ndarray, rulers: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Each object's size in image pixels, little changed by its pose or by missing points."""
    lengths = np.linalg.norm(xy[:, rulers[:, 0]] - xy[:, rulers[:, 1]], axis=2)
    known, lengths = lengths > 0, np.nan_to_num(lengths)
    measured = known.any(axis=1)
    if not measured.any():
        # A lone point has no size of its own; its surroundings stand in for it.
        return sides / 3
    known, lengths = known[measured], lengths[measured]
    scales = np.ones(len(known))
    for _ in range(3):
        usual = lengths.sum(axis=0) / np.maximum(scales @ known, 1e-9)
        scales = lengths.sum(axis=1) / (known @ usual)
    extents = np.array([object_size(one, (1, 1)) for one in xy[measured]])
    scales *= np.median(extents / scales)
    sizes = np.full(len(xy), np.median(scales))
    sizes[measured] = scales
    return sizes


def _view(
    image_size: tuple[int, int], points: np.ndarray, zoom: float, widest: float, multiple: int
) -> View:
    whole = View.whole(image_size, similarity(zoom), multiple)
    size = np.minimum(whole.size, int(widest / multiple + 1) * multiple)
    seen = whole.from_image(points)
    corner = (seen.min(axis=0) + seen.max(axis=0) - size) / 2
    corner = np.clip(np.round(corner), 0, whole.size - size)
    return View(whole.linear, whole.shift - corner, (int(size[0]), int(size[1])))


def _pyramid(zooms: np.ndarray, sides: np.ndarray) -> Pyramid:
    """Levels over the zooms that the labelled objects needed, but for the rarest."""
    side = float(np.median(sides))
    fixed, resized = np.log(zooms), np.log(zooms * sides / side)
    # Where the labels cannot tell, an image of another size is taken to be a rescaled one.
    relative = bool(resized.std() <= fixed.std() + 1e-9)
    low, high = np.quantile(resized if relative else fixed, [0.05, 0.95])
    doubt = 0.3 / np.sqrt(len(zooms))
    count = min(round((high - low + 2 * doubt) / _LEVEL_STEP), _MOST_LEVELS - 1) + 1
    step = max(_LEVEL_STEP, (high - low) / (_MOST_LEVELS - 1))
    levels = (low + high) / 2 + step * (np.arange(count) - (count - 1) / 2)
    return Pyramid(tuple(np.exp(levels).tolist()), side, relative)
