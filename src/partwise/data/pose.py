"""One object as a model found it."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from partwise.data.labels import Instance
from partwise.data.skeleton import Skeleton

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A point is right when it lies within this share of the object's size of the truth.
TOLERANCE = 0.05
#: A confidence below this is in doubt, for a point or an identity.
DOUBTFUL = 0.5
_TURNS = ("turned right", "upside down", "turned left")
#: How an object may lie, against the labelled ones. A mirrored one was mirrored before it turned.
ORIENTATIONS = ("usual", *_TURNS, "mirrored", *(f"mirrored and {turn}" for turn in _TURNS))
_FILLERS = {"xy": np.nan, "confidence": 0, "covariance": np.nan, "visible": False}


@dataclass(frozen=True, eq=False)
class Pose:
    """Predicted points, in the order of ``skeleton.names``.

    Attributes
    ----------
    xy : (points, 2) array
        Image pixels. A hidden point still has its best position.
    confidence : (points,) array
        The probability that the point is visible and within 5% of the object's size of the truth.
    covariance : (points, 2, 2) array
        The uncertainty of ``xy``, in squared pixels.
    visible : (points,) bool array
    score
        Higher for a better match; comparable between images under one model.
    identity_confidence
        For a tracked object: from 0 to 1, how sure its identity is. Below 0.5 it is in doubt.
    descriptor
        For a tracked object: how it looks, by which it is told from the others.
    orientation
        "usual", or how it lies if no labelled object did, such as "mirrored" or "upside down".
    """

    skeleton: Skeleton
    xy: np.ndarray
    confidence: np.ndarray
    covariance: np.ndarray
    visible: np.ndarray
    score: float
    identity_confidence: float | None = None
    descriptor: np.ndarray | None = field(default=None, repr=False)
    orientation: str = ORIENTATIONS[0]

    def __getitem__(self, name: str) -> np.ndarray:
        """The ``(x, y)`` of the point called ``name``."""
        return self.xy[self.skeleton.index(name)]

    def as_instance(self, identity: str | None = None) -> Instance:
        """This pose as a label file holds it."""
        scores = self.score, self.confidence, self.identity_confidence
        return Instance(self.xy, self.visible, None, identity, *scores)

    def plot(
        self, ax: "Axes | None" = None, image: np.ndarray | None = None, *, names: bool = True
    ) -> "Axes":
        """Draw the points and their 95% ellipses on a Matplotlib axis, over ``image`` if given."""
        from partwise.support import drawing

        ax = drawing.image_axes(ax, image)
        drawing.draw_points(ax, self.xy, self.covariance, self.visible, self.skeleton.edges)
        if names:
            drawing.name_points(ax, self.skeleton.names, self.xy)
        return ax

    def _repr_html_(self) -> str:
        from partwise.support.drawing import Figure, figure_with_table

        figure = Figure((3.2, 3.2))
        self.plot(figure.subplots())
        points = zip(self.skeleton.names, self.xy, self.confidence, self.visible, strict=True)
        rows = [
            (name, f"{x:.1f}", f"{y:.1f}", f"{confidence:.2f}", "" if visible else "hidden")
            for name, (x, y), confidence, visible in points
        ]
        return figure_with_table(figure, [("", "x", "y", "confidence", ""), *rows])


def object_size(xy: np.ndarray, image_size: tuple[int, int]) -> float:
    """The longer side of the box around ``xy``'s finite points; of the image, if they coincide."""
    points = [point for point in xy.tolist() if math.isfinite(sum(point))]
    side = max((max(axis) - min(axis) for axis in zip(*points, strict=True)), default=0.0)
    return side or float(max(image_size))


Points = TypeVar("Points", Pose, Instance)


def reordered(one: Points, old: Skeleton, new: Skeleton) -> Points:
    """An object's points, by name, in the order of ``new``; NaN for names that ``old`` lacks."""
    if old.names == new.names:
        return one
    place = {name: index for index, name in enumerate(old.names)}
    order = [place.get(name, -1) for name in new.names]
    changes: dict[str, Any] = {"skeleton": new} if isinstance(one, Pose) else {}
    for name, filler in _FILLERS.items():
        if (values := getattr(one, name, None)) is not None:
            changes[name] = np.concatenate([values, np.full_like(values[:1], filler)])[order]
    return replace(one, **changes)
