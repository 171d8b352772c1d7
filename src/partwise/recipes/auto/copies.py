"""Jittered views of the labelled objects, each made from its number alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from partwise.data.transforms import View, similarity
from partwise.features.picture import Picture
from partwise.learning.examples import Example
from partwise.model.closer import Window
from partwise.model.frame import Placement
from partwise.model.states import Grid
from partwise.model.terms import Appearance
from partwise.recipes.auto.layout import Layout
from partwise.recipes.auto.tune import T


@dataclass(frozen=True, eq=False)
class Subject:
    """One labelled object.

    Attributes
    ----------
    xy : (points, 2) array
        Image pixels, with a guess for each point that is not ``located``.
    others : (objects, points, 2) array
        The other labelled objects in the picture.
    """

    picture: Picture
    placement: Placement
    xy: np.ndarray
    located: np.ndarray
    hidden: np.ndarray
    others: np.ndarray


class Copy(NamedTuple):
    """A view of a subject, and for each point in the view, which of the subject's it is."""

    subject: Subject
    view: View
    order: np.ndarray

    @property
    def xy(self) -> np.ndarray:
        return self.view.from_image(self.subject.xy[self.order])


@dataclass(frozen=True)
class Jitter:
    """Standard deviations of angle in radians, log size, log stretch, and shift in frame units."""

    angle: float
    size: float
    stretch: float
    shift: float = 0.0

    def matrix(self, rng: np.random.Generator) -> np.ndarray:
        angle, size, stretch, shear = np.clip(rng.normal(size=4), -2.2, 2.2)
        strain = np.eye(2) + self.stretch * np.array([[stretch, shear], [shear, -stretch]])
        return similarity(np.exp(self.size * size), self.angle * angle) @ strain


@dataclass(frozen=True)
class SearchViews:
    """The object at about ``zoom`` pixels across, anywhere in a canvas, with its surroundings."""

    zoom: float
    size: tuple[int, int]
    jitter: Jitter
    any_angle: bool

    def __call__(self, subject: Subject, placement: Placement, rng: np.random.Generator) -> View:
        angle = rng.uniform(-np.pi, np.pi) if self.any_angle else 0
        upright = similarity(self.zoom / placement.size, angle, placement.mirrored)
        linear = self.jitter.matrix(rng) @ upright
        points = subject.xy[subject.located] @ linear.T
        room = np.array(self.size) - 1 - np.ptp(points, axis=0)
        shift = room * rng.uniform(0.1, 0.9, 2) - points.min(axis=0)
        return View(linear, shift, self.size)


@dataclass(frozen=True)
class AlignedViews:
    """The object upright in a window, as nearly as an earlier pass would put it there."""

    window: Window
    jitter: Jitter

    def __call__(self, subject: Subject, placement: Placement, rng: np.random.Generator) -> View:
        exact, matrix = self.window.view(placement), self.jitter.matrix(rng)
        origin = self.window.origin + rng.normal(size=2) * self.jitter.shift * self.window.zoom
        return View(matrix @ exact.linear, matrix @ (exact.shift - self.window.origin) + origin, exact.size)


@dataclass(frozen=True, eq=False)
class Copies:
    """An endless numbered series that goes through the subjects in ever new orders.

    Attributes
    ----------
    reflect
        Gives a subject's placement as seen in a mirror, if half the copies should be mirrored.
    """

    subjects: Sequence[Subject]
    views: Callable[[Subject, Placement, np.random.Generator], View]
    twins: tuple[int, ...]
    reflect: Callable[[Subject], Placement] | None
    seed: int

    def copy(self, number: int) -> tuple[Copy, np.random.Generator]:
        lap, position = divmod(number, len(self.subjects))
        shuffled = np.random.default_rng([self.seed, lap]).permutation(len(self.subjects))
        subject = self.subjects[shuffled[position]]
        rng = np.random.default_rng([self.seed, lap, position + 1])
        placement = subject.placement
        if self.reflect and (lap + shuffled[position]) % 2:
            placement = self.reflect(subject)
        order = np.array(self.twins) if placement.mirrored else np.arange(len(subject.xy))
        return Copy(subject, self.views(subject, placement, rng), order), rng

    def points(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The view pixels of the first copies' points, which are located, and which hidden."""
        copies = [self.copy(number)[0] for number in range(count)]
        return (
            np.array([copy.xy for copy in copies]),
            np.array([copy.subject.located[copy.order] for copy in copies]),
            np.array([copy.subject.hidden[copy.order] for copy in copies]),
        )


def relit(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The pixels under another exposure and tone curve."""
    gamma, gain = np.exp(rng.normal(size=2) * [T("gamma", 0.2), 0.15])
    curve = np.minimum(255 * gain * np.linspace(0, 1, 256) ** gamma + 0.5, 255)
    return cv2.LUT(pixels, curve.astype(np.uint8))


@dataclass(frozen=True, eq=False)
class Examples:
    """Copies as a learner takes them."""

    copies: Copies
    layout: Layout
    appearance: Appearance
    #: Another object's parts are excluded within this many view pixels.
    clearance: float

    def __call__(self, number: int) -> Example:
        copy, rng = self.copies.copy(number)
        scene = self.appearance.observe(relit(copy.subject.picture.draw(copy.view), rng))
        points = copy.order[self.layout.points]
        xy, hidden = copy.xy[self.layout.points], copy.subject.hidden[points]
        types = self.layout.types(xy, hidden)
        marks, excluded = [], {}
        for part, grid in enumerate(scene.states):
            assert isinstance(grid, Grid)
            located = copy.subject.located[points[part]]
            marks.append(grid.around(xy[part], types[part]) if located else None)
            if len(copy.subject.others):
                theirs = copy.view.from_image(copy.subject.others[:, points[part]])
                nearest = np.min([grid.squared_gaps(other) for other in theirs], axis=0)
                barred = nearest < np.minimum(self.clearance**2, grid.squared_gaps(xy[part]) / 4)
                excluded[part] = np.flatnonzero(np.broadcast_to(barred, grid.shape))
        return Example(scene, marks, frozenset(np.flatnonzero(hidden).tolist()), excluded)
