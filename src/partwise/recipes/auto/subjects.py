"""The labelled objects with their pixels, loaded within a memory budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from partwise.data.labels import Instance, Labels
from partwise.data.progress import Progress
from partwise.evaluation.calibrate import Labelled
from partwise.evaluation.duplicates import preview
from partwise.features.picture import Picture, redness_at
from partwise.media.images import read_images
from partwise.model.frame import Placement
from partwise.recipes.auto.survey import Survey
from partwise.recipes.reading import read_pictures, read_within

#: Bytes of pixels held for training. Past it, detail goes first and then images.
PIXEL_BUDGET = 600e6
#: Bytes more for held-out images, which are tried many times. Past it they are read again.
_WHOLE_BUDGET = 150e6
#: A pass may take an object for this many times smaller than it is, and so look closer.
_SIZE_ERROR = 1.5
#: Beyond this spread between its channels, in grey levels, a pixel has colour.
_TINT = 12


@dataclass(frozen=True, eq=False)
class Subject:
    """One labelled object.

    Attributes
    ----------
    number, image
        Its place among the labels' objects, and its image's among the images.
    placement, reflection
        The frame on it and, if it is symmetric, on its mirror image.
    xy : (points, 2) array
        Image pixels, with a guess for each point that is not ``located``.
    others : (objects, points, 2) array
        The other labelled objects in the picture.
    """

    number: int
    image: int
    picture: Picture
    placement: Placement
    reflection: Placement | None
    xy: np.ndarray
    located: np.ndarray
    hidden: np.ndarray
    others: np.ndarray


@dataclass(frozen=True, eq=False)
class Collection:
    """The images that training uses, by their index in ``labels``.

    Attributes
    ----------
    sharpest
        The most pixels across an object that the pictures keep.
    """

    labels: Labels
    colour: bool
    subjects: list[Subject]
    thumbnails: list[np.ndarray]
    sharpest: float
    _whole: dict[int, Picture] = field(default_factory=dict, repr=False)

    def whole(self, indices: Sequence[int]) -> Iterator[Labelled]:
        """Some of the images again, with nothing cut away, as prediction will meet them."""
        unread = [index for index in indices if index not in self._whole]
        fresh = read_pictures(self.labels, unread, self.colour, self._uncut)
        for index in indices:
            picture = self._whole.get(index)
            if picture is None:
                picture = next(fresh)
                if sum(kept.nbytes for kept in (picture, *self._whole.values())) < _WHOLE_BUDGET:
                    self._whole[index] = picture
            yield picture, self.labels.images[index].objects

    def _uncut(self, index: int, picture: Picture) -> Picture:
        smallest = min(s.placement.size for s in self.subjects if s.image == index)
        picture.forget_detail(_SIZE_ERROR * self.sharpest / smallest)
        return picture


def has_colour(labels: Labels) -> bool:
    """Whether a few of the images show more colour than compression leaves in a grey one."""
    few = labels.images[:: len(labels) // 12 + 1]
    samples = (pixels[::4, ::4] for pixels in read_images(image.source for image in few))
    return any(s.ndim == 3 and (np.ptp(s, axis=2) > _TINT).mean() > 0.002 for s in samples)


def usual_redness(labels: Labels) -> np.ndarray:
    """`Locator.redness`, from a few of the images."""
    few = labels.images[:: len(labels) // 12 + 1]
    images = zip(few, read_images((image.source for image in few), colour=True), strict=True)
    return np.mean([redness_at(rgb, one.xy) for image, rgb in images for one in image.objects], 0)


def collect(
    labels: Labels,
    survey: Survey,
    zooms: tuple[float, float],
    missing_is_hidden: bool,
    progress: Progress,
) -> Collection:
    """Read the images, keeping each whole at the search's zoom and sharper around its objects.

    ``zooms`` are the pixels across an object in the search and in the closer look.
    """
    colour, (wide, close) = has_colour(labels), zooms
    area = np.prod(np.ptp(survey.frame.shape, axis=0) + 1) * (3 if colour else 1)
    # A kept copy may be nearly twice as sharp as asked for, along each side.
    sharpest = max(np.sqrt(PIXEL_BUDGET / len(survey.shapes) / area / 4), close)
    placed = iter(enumerate(zip(survey.placements, survey.shapes, strict=True)))
    by_image = [list(islice(placed, len(image.objects))) for image in labels]

    def keep(index: int, picture: Picture) -> tuple[tuple[list[Subject], np.ndarray], float]:
        objects = zip(by_image[index], labels.images[index].objects, strict=True)
        own = [
            _subject(number, index, picture, survey, *place, instance, missing_is_hidden)
            for (number, place), instance in objects
        ]
        everyone, small = np.array([subject.xy for subject in own]), preview(picture)
        sizes = [subject.placement.size for subject in own]
        margin = max(sizes) * (0.5 + np.ptp(survey.shapes, axis=0).max() / 2)
        box = np.array([everyone.min(axis=(0, 1)) - margin, everyone.max(axis=(0, 1)) + margin])
        picture.forget_detail(1.3 * wide / min(sizes), box, sharpest / min(sizes))
        own = [replace(s, others=np.delete(everyone, i, 0)) for i, s in enumerate(own)]
        return (own, small), picture.nbytes

    kept = read_within(PIXEL_BUDGET, labels, colour, keep, progress)
    # Numbered by their place among the images that were kept.
    subjects = [replace(s, image=n) for n, (own, _) in enumerate(kept.values()) for s in own]
    thumbnails = [small for _, small in kept.values()]
    return Collection(labels.subset(kept), colour, subjects, thumbnails, sharpest)


def _subject(
    number: int,
    image: int,
    picture: Picture,
    survey: Survey,
    placement: Placement,
    shape: np.ndarray,
    instance: Instance,
    missing_is_hidden: bool,
) -> Subject:
    guess = placement.view(1, (1, 1), np.zeros(2)).to_image(shape)
    guess = guess[list(survey.frame.twins)] if placement.mirrored else guess
    located = instance.located
    reflection = None
    if survey.symmetry:
        mirror = replace(survey.frame, twins=survey.symmetry)
        reflection = mirror.place(instance.xy, placement.size, True)
    xy = np.where(located[:, None], instance.xy, guess)
    hidden = ~instance.visible & (located | missing_is_hidden)
    return Subject(number, image, picture, placement, reflection, xy, located, hidden, xy[:0])
