"""A second tree pass, on a sharper view aligned to the object."""

from dataclasses import dataclass

import numpy as np

from partwise.data.stored import stored
from partwise.data.transforms import View
from partwise.features.picture import Picture
from partwise.model.finding import Finding, find
from partwise.model.frame import Frame, Placement
from partwise.model.stage import Sight, Stage

#: A view whose corners are within this share of its size of another's can stand in for it.
_SAME_VIEW = 0.04


@stored("window")
@dataclass(frozen=True, eq=False)
class Window:
    """A canvas on which a frame stands upright, ``zoom`` pixels to its unit, at ``origin``."""

    zoom: float
    size: tuple[int, int]
    origin: np.ndarray

    def view(self, placement: Placement) -> View:
        return placement.view(self.zoom, self.size, self.origin)


@stored("closer look")
@dataclass(frozen=True, eq=False)
class CloserLook:
    """Aligns the window to the points so far, and finds every point again in it.

    Attributes
    ----------
    earlier_zoom
        The pixels per unit that the pass before this one expects, which say how large the object
        in its view should be.
    trust_hidden
        By point, the share of its hidden labels that had a position.
    """

    stage: Stage
    frame: Frame
    window: Window
    earlier_zoom: float
    trust_hidden: np.ndarray

    def refine(self, picture: Picture, finding: Finding, sights: list[Sight]) -> Finding:
        earlier = finding.sight.view
        placement = self.frame.place(finding.xy, self.earlier_zoom / earlier.zoom, earlier.mirrored)
        view = self.window.view(placement)
        sight = next(
            (s for s in sights if s.stage.model is self.stage.model and _alike(s.view, view)), None
        )
        if sight is None:
            sight = self.stage.look(picture, view)
            sights.append(sight)
        closer = find(sight, finding.hints, "median", self.trust_hidden)
        closer.earlier, closer.score = finding, (finding.score + closer.score) / 2
        return closer

    def distances_from(self, point: int) -> np.ndarray:
        """``(points, 2)``: how near and how far each point may be, in the earlier pass's pixels."""
        shape, variances = self.frame.shape, self.frame.variances
        usual = np.hypot(*(shape - shape[point]).T)
        slack = 0.25 * usual + 3 * np.sqrt(variances + variances[point])
        return self.earlier_zoom * np.column_stack([np.maximum(usual - slack, 0), usual + slack])


def _alike(one: View, other: View) -> bool:
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * one.size
    return np.abs(other.from_image(one.to_image(corners)) - corners).max() < _SAME_VIEW * max(
        one.size
    )
