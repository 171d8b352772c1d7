"""Geometric augmentation: jittered and mirrored views of the samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from partwise.data.transforms import View, similarity
from partwise.detector.closer_look import AlignedWindow
from partwise.detector.mean_shape import Alignment
from partwise.training.crowds import Crowd
from partwise.training.elastic import Deformation
from partwise.training.negatives import clutter
from partwise.training.photometric import patch_over, relit
from partwise.training.samples import Sample

#: Room left around an object, as a share of its size, before other things may be drawn.
CLEARANCE = 0.2
#: `WholeViews` show an image up to this many times the object's size across.
WIDEST = 3.0
#: How far around a point the pixels move with it, in object sizes.
_ELASTIC_REACH = 0.17
#: The share of a crowd's negatives that are of the usual kinds, and the tries at any other.
_NOT_MISPLACED, _ATTEMPTS = 0.1, 10


@dataclass(frozen=True)
class Jitter:
    """Standard deviations of angle in radians, log size, log stretch, and shift in object sizes.

    A share ``rare`` of the views have them all about twice as large.
    """

    angle: float = 0.0
    size: float = 0.0
    stretch: float = 0.0
    shift: float = 0.0
    rare: float = 0.0

    def matrix(self, rng: np.random.Generator) -> np.ndarray:
        angle, size, stretch, shear = (min(max(z, -2.2), 2.2) for z in rng.normal(size=4).tolist())
        stretch, shear = self.stretch * stretch, self.stretch * shear
        strain = np.array([[1 + stretch, shear], [shear, 1 - stretch]])
        return similarity(np.exp(self.size * size), self.angle * angle) @ strain

    def apply(self, view: View, pivot: np.ndarray, zoom: float, rng: np.random.Generator) -> View:
        """The view jittered about ``pivot``, for an object that is ``zoom`` view pixels across."""
        if self.rare and rng.random() < self.rare:
            wide = Jitter(2.5 * self.angle, 1.6 * self.size, 1.5 * self.stretch, 1.75 * self.shift)
            return wide.apply(view, pivot, zoom, rng)
        matrix = self.matrix(rng)
        moved = pivot + rng.normal(size=2) * self.shift * zoom
        return View(matrix @ view.linear, matrix @ (view.shift - pivot) + moved, view.size)


@dataclass(frozen=True)
class SearchViews:
    """The object at about ``zoom`` pixels across, anywhere in a canvas, with its surroundings."""

    zoom: float
    size: tuple[int, int]
    jitter: Jitter
    any_angle: bool

    def view(self, sample: Sample, mirror: bool, rng: np.random.Generator) -> View:
        alignment = _alignment(sample, mirror)
        angle = rng.uniform(-np.pi, np.pi) if self.any_angle else 0
        upright = similarity(self.zoom / alignment.size, angle, alignment.mirrored)
        linear = self.jitter.matrix(rng) @ upright
        points = sample.xy[sample.located] @ linear.T
        room = np.array(self.size) - 1 - np.ptp(points, axis=0)
        return View(linear, room * rng.uniform(0.1, 0.9, 2) - points.min(axis=0), self.size)

    def add_negatives(self, pixels: np.ndarray, augmented: "AugmentedSample") -> None:
        """Fill the view's widest empty side with clutter, a detail, or another part of the image.

        The search will meet images with no object, objects at the wrong size, and whole images.
        """
        points = augmented.view.from_image(augmented.sample.xy[augmented.sample.located])
        low = points.min(axis=0) - 2 * CLEARANCE * self.zoom
        high = points.max(axis=0) + 2 * CLEARANCE * self.zoom
        (left, top), (right, bottom) = np.clip([low, high], 0, self.size).astype(int)
        sides = pixels[:, :left], pixels[:, right:], pixels[:top], pixels[bottom:]
        side, choice = max(sides, key=np.size), augmented.rng.random()
        if not side.size or choice > 0.8:
            return
        if (other := _no_object(augmented, side.shape, self.zoom, choice)) is not None:
            side[:] = other


@dataclass(frozen=True)
class AlignedViews:
    """The object upright in a window, as nearly as an earlier pass would put it there."""

    window: AlignedWindow
    jitter: Jitter

    @property
    def zoom(self) -> float:
        return self.window.zoom

    def view(self, sample: Sample, mirror: bool, rng: np.random.Generator) -> View:
        exact = self.window.view(_alignment(sample, mirror))
        return self.jitter.apply(exact, self.window.origin, self.zoom, rng)


@dataclass(frozen=True, eq=False)
class WholeViews:
    """The image as it lies, scaled so that its object is ``zoom`` pixels across.

    Attributes
    ----------
    sizes
        Each sample's size in image pixels.
    multiple
        The number that a view's sides divide by.
    """

    zoom: float
    sizes: np.ndarray
    multiple: int
    jitter: Jitter

    def view(self, sample: Sample, mirror: bool, rng: np.random.Generator) -> View:
        linear = similarity(self.zoom / self.sizes[sample.number], mirror=mirror)
        whole = View.whole(sample.pyramid.size, linear, self.multiple)
        size = np.minimum(whole.size, int(WIDEST * self.zoom / self.multiple + 1) * self.multiple)
        points = whole.from_image(sample.xy[sample.located])
        middle = (points.min(axis=0) + points.max(axis=0)) / 2
        corner = np.clip(np.round(middle - size / 2), 0, whole.size - size)
        cropped = View(linear, whole.shift - corner, (int(size[0]), int(size[1])))
        return self.jitter.apply(cropped, middle - corner, self.zoom, rng)


class AugmentedSample(NamedTuple):
    """A view of a sample. Its properties give the points under the names that they have there.

    Attributes
    ----------
    order
        For each point in the view, which of the sample's it is.
    key
        Equal for two that show the same pixels.
    """

    sample: Sample
    view: View
    order: np.ndarray
    key: tuple[int, int]
    rng: np.random.Generator
    deformation: Deformation | None = None

    @property
    def xy(self) -> np.ndarray:
        """``(points, 2)`` view pixels, with a guess for each point that has no label."""
        xy = self.view.from_image(self.sample.xy[self.order])
        return self.deformation.move(xy) if self.deformation else xy

    @property
    def labelled(self) -> np.ndarray:
        """`xy` with NaN in place of the guesses."""
        return np.where(self.sample.located[self.order, None], self.xy, np.nan)

    @property
    def hidden(self) -> np.ndarray:
        return self.sample.hidden[self.order]

    @property
    def others(self) -> np.ndarray:
        """``(objects, points, 2)`` view pixels of the image's other objects."""
        return self.view.from_image(self.sample.others[:, self.order])

    def draw(self) -> np.ndarray:
        """The view's pixels, with no change of light or content."""
        pixels = self.sample.pyramid.draw(self.view)
        return self.deformation.warp(pixels) if self.deformation else pixels


@dataclass(frozen=True, eq=False)
class Augmenter:
    """An endless numbered series of views, which goes through the samples in ever new orders.

    Attributes
    ----------
    mirror
        Whether every second view of a sample is mirrored.
    variants
        How many different views of a sample there are before they repeat; None for no repeats.
    crowd
        For `AlignedViews` of objects that have neighbours.
    elastic
        How far each point is moved on its own, in object sizes.
    """

    samples: Sequence[Sample]
    views: SearchViews | AlignedViews | WholeViews
    flip_indices: tuple[int, ...]
    mirror: bool
    seed: int
    variants: int | None = None
    crowd: Crowd | None = None
    elastic: float = 0.0

    def __getitem__(self, number: int) -> AugmentedSample:
        epoch, position = divmod(number, len(self.samples))
        sample = self.samples[_shuffled(self.seed, epoch, len(self.samples))[position]]
        variant = epoch % self.variants if self.variants else epoch
        return self.augment(sample, self.mirror and (sample.number + variant) % 2 == 1, variant)

    def augment(self, sample: Sample, mirror: bool, variant: int = 0) -> AugmentedSample:
        key = sample.number, variant
        rng = np.random.default_rng([self.seed, 1, *key])
        view = self.views.view(sample, mirror, rng)
        order = np.array(self.flip_indices) if view.mirrored else np.arange(len(sample.xy))
        deformation, zoom = None, self.views.zoom
        if self.elastic:
            pushes = rng.normal(size=sample.xy.shape).clip(-2, 2) * self.elastic * zoom
            deformation = Deformation(view.from_image(sample.xy), pushes, _ELASTIC_REACH * zoom)
        return AugmentedSample(sample, view, order, key, rng, deformation)

    def pixels(self, augmented: AugmentedSample) -> np.ndarray:
        """The view's pixels, relit and partly covered."""
        pixels = augmented.draw()
        if isinstance(self.views, SearchViews):
            self.views.add_negatives(pixels, augmented)
        if self.crowd:
            self.crowd.paste_neighbour(pixels, augmented.xy, self.samples, augmented.rng)
        return self._relit_and_covered(pixels, augmented.rng)

    def negative(self, augmented: AugmentedSample, faces_one_way: bool) -> np.ndarray:
        """Pixels of the view's size with no object, or with one that faces the wrong way."""
        rng = augmented.rng
        if self.crowd and rng.random() > _NOT_MISPLACED:
            for _ in range(_ATTEMPTS):
                if (other := self.crowd.misplaced(augmented.sample, rng)) is not None:
                    return self._relit_and_covered(other, rng)
        pixels = augmented.draw()
        if faces_one_way and rng.random() < 0.4 and not len(augmented.others):
            return relit(np.ascontiguousarray(pixels[:, ::-1]), rng)
        while (other := _no_object(augmented, pixels.shape, self.views.zoom, rng.random())) is None:
            pass
        return relit(other, rng)

    def _relit_and_covered(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        pixels = relit(pixels, rng)
        patch_over(pixels, 1.2 * CLEARANCE * self.views.zoom, rng)
        return pixels


def with_rare_repeated(samples: Sequence[Sample], shapes: np.ndarray) -> list[Sample]:
    """The samples, with up to four copies of those whose aligned shape is like few others."""
    from scipy.spatial.distance import cdist

    flat = shapes[[sample.number for sample in samples]].reshape(len(samples), -1)
    gaps = np.sort(cdist(flat, flat[:: len(flat) // 600 + 1]), axis=1)[:, :6].max(axis=1)
    copies = np.clip(np.round(gaps / (np.median(gaps) or 1)) ** 1.5, 1, 4).astype(int)
    # A copy needs a number of its own, or it would be jittered just like the first.
    return [
        replace(sample, number=sample.number + copy * len(shapes))
        for sample, count in zip(samples, copies, strict=True)
        for copy in range(count)
    ]


def _no_object(
    augmented: AugmentedSample, shape: tuple[int, ...], zoom: float, choice: float
) -> np.ndarray | None:
    """By rising ``choice``: clutter, an enlarged detail, or elsewhere if no object is there."""
    (sample, view, _, _, rng, _), size = augmented, (shape[1], shape[0])
    if choice < 0.25:
        return clutter(shape, rng)
    if choice < 0.45:
        detail = rng.dirichlet(np.full(len(sample.xy), 0.5)) @ sample.xy
        return sample.pyramid.draw(View.around(detail, view.linear * rng.uniform(2, 3.5), size))
    elsewhere = View.around(rng.uniform(0, sample.pyramid.size), view.linear, size)
    objects = elsewhere.from_image(np.vstack([sample.xy, *sample.others]))
    beyond = np.maximum(-objects, objects - size).max(axis=1)
    return sample.pyramid.draw(elsewhere) if beyond.min() > 2 * CLEARANCE * zoom else None


def _alignment(sample: Sample, mirror: bool) -> Alignment:
    return sample.mirror_alignment if mirror and sample.mirror_alignment else sample.alignment


@lru_cache(8)
def _shuffled(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)
