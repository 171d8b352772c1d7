"""A second tree pass, on a sharper view aligned to the object."""

from dataclasses import dataclass

import numpy as np

from partwise.data.transforms import View
from partwise.detector.detection import Detection, decode
from partwise.detector.mean_shape import Alignment, MeanShape
from partwise.detector.stage import Heatmaps, Stage
from partwise.media.pyramid import ImagePyramid

#: A view whose corners are within this share of its size of another's can stand in for it.
_SAME_VIEW = 0.04


@dataclass(frozen=True, eq=False)
class AlignedWindow:
    """A canvas with the mean shape upright at ``origin``, ``zoom`` pixels to its unit."""

    zoom: float
    size: tuple[int, int]
    origin: np.ndarray

    def view(self, alignment: Alignment) -> View:
        return alignment.view(self.zoom, self.size, self.origin)


@dataclass(frozen=True, eq=False)
class CloserLook:
    """Aligns the window to the points so far, and finds every point again in it.

    Attributes
    ----------
    search_zoom
        The pixels per unit that the search expects, which say how large the object in its view
        should be.
    trust_hidden
        By point, the share of its hidden labels that had a position.
    """

    stage: Stage
    mean_shape: MeanShape
    window: AlignedWindow
    search_zoom: float
    trust_hidden: np.ndarray

    def refine(
        self, pyramid: ImagePyramid, detection: Detection, cache: list[Heatmaps]
    ) -> Detection:
        earlier = detection.heatmaps.view
        alignment = self.mean_shape.align(
            detection.xy, self.search_zoom / earlier.zoom, earlier.mirrored
        )
        view = self.window.view(alignment)
        heatmaps = next(
            (s for s in cache if s.stage.model is self.stage.model and _alike(s.view, view)), None
        )
        if heatmaps is None:
            heatmaps = self.stage.score_view(pyramid, view)
            cache.append(heatmaps)
        closer = decode(heatmaps, detection.hints, "median", self.trust_hidden)
        closer.earlier, closer.score = detection, (detection.score + closer.score) / 2
        return closer

    def distances_from(self, point: int) -> np.ndarray:
        """``(points, 2)``: how near and how far each point may be, in the search's pixels."""
        shape, variances = self.mean_shape.shape, self.mean_shape.variances
        usual = np.hypot(*(shape - shape[point]).T)
        slack = 0.25 * usual + 3 * np.sqrt(variances + variances[point])
        return self.search_zoom * np.column_stack([np.maximum(usual - slack, 0), usual + slack])


def _alike(one: View, other: View) -> bool:
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * one.size
    return np.abs(other.from_image(one.to_image(corners)) - corners).max() < _SAME_VIEW * max(
        one.size
    )
