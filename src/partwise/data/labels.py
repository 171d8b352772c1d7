"""Labelled images: where each picture comes from and the objects marked in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from partwise.data.skeleton import Skeleton


@dataclass(frozen=True, slots=True)
class ImageSource:
    """One picture: a file, a frame of a video or page of a stack, or embedded bytes.

    Attributes
    ----------
    name
        What the label file or the user called it.
    path
        Where it was found; None if it is embedded or was not found.
    frame
        0-based frame or page within ``path``.
    data
        An encoded image held in the label file itself.
    """

    name: str
    path: Path | None = None
    frame: int | None = None
    data: bytes | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return self.name if self.frame is None else f"{self.name} (frame {self.frame})"


@dataclass(eq=False, slots=True)
class Instance:
    """One object's points.

    Attributes
    ----------
    xy : (points, 2) float64 array
        Pixels of the image as displayed, (0, 0) at the centre of the top-left one. NaN where a
        point was left out.
    visible : (points,) bool array
        False where a point is marked hidden or left out.
    box
        ``(x, y, width, height)``, if the file gave one.
    identity
        The individual's or track's name.
    score, confidence
        For predictions: the object's score and each point's probability of being right.
    """

    xy: np.ndarray
    visible: np.ndarray
    box: tuple[float, float, float, float] | None = None
    identity: str | None = None
    score: float | None = None
    confidence: np.ndarray | None = None

    @property
    def located(self) -> np.ndarray:
        """(points,) bool: which points have a position."""
        return np.isfinite(self.xy).all(axis=1)


@dataclass(eq=False, slots=True)
class LabelledImage:
    """A picture and its objects, of which there may be none.

    Attributes
    ----------
    size
        ``(width, height)`` as displayed, if known.
    group
        Images of one group (a subject, a recording) stay on one side of a held-out split.
    scale
        Real units per pixel, as in a TPS file.
    """

    source: ImageSource
    instances: list[Instance] = field(default_factory=list)
    size: tuple[int, int] | None = None
    group: str | None = None
    scale: float | None = None

    @property
    def objects(self) -> list[Instance]:
        """The instances that have at least one located point."""
        return [instance for instance in self.instances if instance.located.any()]


@dataclass(eq=False)
class Labels:
    """Objects of one category over a list of images, in file order.

    Attributes
    ----------
    path
        The file they were read from, for messages.
    predicted
        True if a model, not a person, placed the points.
    skipped
        One message for each record of the file that could not be resolved and was left out.
    """

    skeleton: Skeleton
    images: list[LabelledImage]
    path: Path | None = None
    predicted: bool = False
    skipped: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.images)

    def __iter__(self) -> Iterator[LabelledImage]:
        return iter(self.images)

    def __repr__(self) -> str:
        return f"<Labels: {len(self)} images, {len(self.skeleton)} points, from {self.origin}>"

    @property
    def origin(self) -> str:
        """How messages name these labels."""
        return "the labels" if self.path is None else str(self.path)

    def subset(self, indices: Iterable[int]) -> Labels:
        """The images at ``indices``, shared rather than copied."""
        return replace(self, images=[self.images[index] for index in indices])

    def labelled(self, first: int | None = None) -> Labels:
        """The images that hold an object, or the ``first`` so many of them."""
        return replace(self, images=[image for image in self.images if image.objects][:first])
