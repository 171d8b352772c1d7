"""Jittered views of the labelled objects, each made from its number alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from partwise.data.transforms import View, similarity
from partwise.model.closer import Window
from partwise.model.frame import Placement
from partwise.recipes.auto.distortions import patch_over, relit
from partwise.recipes.auto.subjects import Subject
from partwise.recipes.decoys import clutter

#: Room left around an object, as a share of its size, before other things may be drawn.
CLEARANCE = 0.2


@dataclass(frozen=True)
class Jitter:
    """Standard deviations of angle in radians, log size, log stretch, and shift in object sizes."""

    angle: float
    size: float
    stretch: float
    shift: float = 0.0

    def matrix(self, rng: np.random.Generator) -> np.ndarray:
        angle, size, stretch, shear = (min(max(z, -2.2), 2.2) for z in rng.normal(size=4).tolist())
        stretch, shear = self.stretch * stretch, self.stretch * shear
        strain = np.array([[1 + stretch, shear], [shear, 1 - stretch]])
        return similarity(np.exp(self.size * size), self.angle * angle) @ strain


@dataclass(frozen=True)
class SearchViews:
    """The object at about ``zoom`` pixels across, anywhere in a canvas, with its surroundings."""

    zoom: float
    size: tuple[int, int]
    jitter: Jitter
    any_angle: bool

    def view(self, subject: Subject, placement: Placement, rng: np.random.Generator) -> View:
        angle = rng.uniform(-np.pi, np.pi) if self.any_angle else 0
        upright = similarity(self.zoom / placement.size, angle, placement.mirrored)
        linear = self.jitter.matrix(rng) @ upright
        points = subject.xy[subject.located] @ linear.T
        room = np.array(self.size) - 1 - np.ptp(points, axis=0)
        return View(linear, room * rng.uniform(0.1, 0.9, 2) - points.min(axis=0), self.size)

    def draw(self, subject: Subject, view: View, rng: np.random.Generator) -> np.ndarray:
        """The view, with its widest empty side showing clutter, a detail, or somewhere else.

        The search will meet pictures with no object, objects at the wrong size, and whole images.
        """
        pixels = subject.picture.draw(view)
        points = view.from_image(subject.xy[subject.located])
        low = points.min(axis=0) - 2 * CLEARANCE * self.zoom
        high = points.max(axis=0) + 2 * CLEARANCE * self.zoom
        (left, top), (right, bottom) = np.clip([low, high], 0, self.size).astype(int)
        sides = pixels[:, :left], pixels[:, right:], pixels[:top], pixels[bottom:]
        side, choice = max(sides, key=np.size), rng.random()
        size = side.shape[1], side.shape[0]
        if not side.size or choice > 0.8:
            return pixels
        if choice < 0.25:
            side[:] = clutter(side.shape, rng)
        elif choice < 0.45:
            detail = rng.dirichlet(np.full(len(subject.xy), 0.5)) @ subject.xy
            enlarged = view.linear * rng.uniform(2, 3.5)
            side[:] = subject.picture.draw(View.around(detail, enlarged, size))
        else:
            elsewhere = View.around(rng.uniform(0, subject.picture.size), view.linear, size)
            objects = elsewhere.from_image(np.vstack([subject.xy, *subject.others]))
            beyond = np.maximum(-objects, objects - size).max(axis=1)
            if beyond.min() > 2 * CLEARANCE * self.zoom:
                side[:] = subject.picture.draw(elsewhere)
        return pixels


@dataclass(frozen=True)
class AlignedViews:
    """The object upright in a window, as nearly as an earlier pass would put it there."""

    window: Window
    jitter: Jitter

    @property
    def zoom(self) -> float:
        return self.window.zoom

    def view(self, subject: Subject, placement: Placement, rng: np.random.Generator) -> View:
        exact, matrix = self.window.view(placement), self.jitter.matrix(rng)
        origin = self.window.origin + rng.normal(size=2) * self.jitter.shift * self.zoom
        shift = matrix @ (exact.shift - self.window.origin) + origin
        return View(matrix @ exact.linear, shift, exact.size)

    def draw(self, subject: Subject, view: View, rng: np.random.Generator) -> np.ndarray:
        return subject.picture.draw(view)


class Copy(NamedTuple):
    """A view of a subject.

    Attributes
    ----------
    order
        For each point in the view, which of the subject's it is.
    key
        Equal for copies that show the same pixels.
    """

    subject: Subject
    view: View
    order: np.ndarray
    key: tuple[int, int]
    rng: np.random.Generator

    @property
    def xy(self) -> np.ndarray:
        return self.view.from_image(self.subject.xy[self.order])


@dataclass(frozen=True, eq=False)
class Copies:
    """An endless numbered series that goes through the subjects in ever new orders.

    Attributes
    ----------
    variants
        How many different copies of a subject there are before they repeat; None for no repeats.
    """

    subjects: Sequence[Subject]
    views: SearchViews | AlignedViews
    twins: tuple[int, ...]
    seed: int
    variants: int | None = None

    def copy(self, number: int) -> Copy:
        lap, position = divmod(number, len(self.subjects))
        subject = self.subjects[_shuffled(self.seed, lap, len(self.subjects))[position]]
        key = subject.number, lap % self.variants if self.variants else lap
        rng = np.random.default_rng([self.seed, 1, *key])
        placement = subject.reflection if subject.reflection and sum(key) % 2 else subject.placement
        order = np.array(self.twins) if placement.mirrored else np.arange(len(subject.xy))
        return Copy(subject, self.views.view(subject, placement, rng), order, key, rng)

    def pixels(self, copy: Copy) -> np.ndarray:
        pixels = relit(self.views.draw(copy.subject, copy.view, copy.rng), copy.rng)
        patch_over(pixels, 1.2 * CLEARANCE * self.views.zoom, copy.rng)
        return pixels

    def points(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The view pixels of the first copies' points, which are located, and which hidden."""
        copies = [self.copy(number) for number in range(count)]
        return (
            np.array([copy.xy for copy in copies]),
            np.array([copy.subject.located[copy.order] for copy in copies]),
            np.array([copy.subject.hidden[copy.order] for copy in copies]),
        )


@lru_cache(8)
def _shuffled(seed: int, lap: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, lap]).permutation(count)
