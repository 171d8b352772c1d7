"""Augmentation for images with several objects: pasted neighbours, and windows on no one object."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from partwise.data.transforms import View, similarity
from partwise.detector.closer_look import AlignedWindow
from partwise.detector.mean_shape import MeanShape
from partwise.evaluation.counting import near_edge
from partwise.training.samples import Sample

#: A window shows an object if the object's steady points lie this near their places, in its sizes.
_CENTRED = 0.25
_PASTED = 0.5
_ATTEMPTS = 20


@dataclass(frozen=True, eq=False)
class Crowd:
    """Teaches a closer look to mark only the object in its middle, and to say when there is none.

    Attributes
    ----------
    false_alarms
        Places where the search proposed an object that the labels do not have.
    """

    mean_shape: MeanShape
    window: AlignedWindow
    false_alarms: Sequence[Sample] = ()

    def paste_neighbour(
        self, pixels: np.ndarray, xy: np.ndarray, donors: Sequence[Sample], rng: np.random.Generator
    ) -> None:
        """Sometimes draw another object into a window, touching the one whose points are ``xy``."""
        if rng.random() > _PASTED:
            return
        donor, zoom = donors[int(rng.integers(len(donors)))], self.window.zoom
        # Lying alongside is the contact in which two are most easily mixed up.
        turn = rng.normal(0, 0.2) if rng.random() < 0.4 else rng.uniform(-np.pi, np.pi)
        linear = similarity(1, turn) @ self.window.view(donor.alignment).linear
        for _ in range(_ATTEMPTS):
            contact = xy[rng.integers(len(xy))] + rng.normal(size=2) * 0.15 * zoom
            view = View(linear, contact - linear @ rng.choice(donor.xy), self.window.size)
            theirs = view.from_image(donor.xy)
            if np.linalg.norm(np.median(theirs, axis=0) - np.median(xy, axis=0)) > 0.3 * zoom:
                _paste(pixels, donor.pyramid.draw(view), theirs, 0.1 * zoom)
                return

    def misplaced(self, sample: Sample, rng: np.random.Generator) -> np.ndarray | None:
        """A window's pixels with no object aligned in them; None if this try showed one."""
        choice, turn, shift = rng.random(), 0.15 * rng.normal(), 0.05 * rng.normal(size=2)
        if choice < 0.45 and self.false_alarms:
            sample = self.false_alarms[int(rng.integers(len(self.false_alarms)))]
            objects = sample.others
        else:
            objects = np.concatenate([sample.xy[None], sample.others])
            if choice < 0.65:
                turn, shift = np.pi + 2 * turn, 2.5 * shift
            else:
                turn, shift = rng.uniform(-np.pi, np.pi), (9 if choice < 0.9 else 40) * shift
        _, size, angle, _ = alignment = sample.alignment
        centre = alignment.centre + shift * size
        view = self.window.view(alignment._replace(centre=centre, angle=angle + turn))
        if near_edge(centre, size, sample.pyramid.size) or self.shows_any(view, objects):
            return None
        return sample.pyramid.draw(view)

    def shows_any(self, view: View, objects: np.ndarray) -> bool:
        """Whether any of ``(objects, points, 2)`` image pixels is aligned in a window's view."""
        window, weights = self.window, 1 / self.mean_shape.variances
        seen = (self.mean_shape.upright(objects, view) - window.origin) / window.zoom
        gaps = np.linalg.norm(seen - self.mean_shape.shape, axis=2) @ weights / weights.sum()
        return bool((gaps < _CENTRED).any())


def _paste(pixels: np.ndarray, donor: np.ndarray, xy: np.ndarray, margin: float) -> None:
    """Near ``xy``, keep whichever pixel stands out more from the background.

    That cuts the object out without a mask, whether it is darker or lighter than its surroundings.
    """
    hull, near = cv2.convexHull(xy.astype(np.int32)), np.zeros(pixels.shape[:2], np.uint8)
    cv2.fillConvexPoly(near, hull, 1)
    cv2.polylines(near, [hull], True, 1, int(2 * margin) + 1)

    def contrast(image: np.ndarray) -> np.ndarray:
        planes = np.atleast_3d(image).astype(np.float32)
        return np.abs(planes - np.median(planes[::8, ::8], axis=(0, 1))).sum(axis=2)

    share = cv2.blur(near * (contrast(donor) > 1.2 * contrast(pixels)).astype(np.float32), (3, 3))
    pixels[:] = cv2.blendLinear(donor, pixels, share, 1 - share)
