"""A second tree pass, on a sharper view aligned to the object."""

from dataclasses import dataclass

import numpy as np

from partwise.data.transforms import View
from partwise.detector.detection import Detection, Estimator, decode
from partwise.detector.mean_shape import Alignment, MeanShape
from partwise.detector.stage import Heatmaps, Stage
from partwise.media.pyramid import ImagePyramid

#: A view whose corners are within this share of its size of another's can stand in for it.
_SAME_VIEW = 0.04
#: A look that verifies is repeated when its own points would move the window this far.
_REALIGN = 0.1
#: The log-odds above which it is sure of an object.
_SURE = 4.0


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
    verifies
        It has learned to mark only the object in its middle, and its log Z is the log-odds that
        there is one. That, per part, is then two thirds of the detection's score.
    """

    stage: Stage
    mean_shape: MeanShape
    window: AlignedWindow
    search_zoom: float
    trust_hidden: np.ndarray
    verifies: bool = False

    def refine(
        self, pyramid: ImagePyramid, detection: Detection, cache: list[Heatmaps]
    ) -> Detection:
        closer = self._look(pyramid, self._view(detection.xy, detection), detection, cache)
        if self.verifies and _log_odds(closer) > -_SURE:
            view = self._view(closer.xy, detection)
            if _shift(closer.heatmaps.view, view) > _REALIGN:
                again = self._look(pyramid, view, detection, cache)
                closer = max(closer, again, key=lambda one: one.score)
        return closer

    @staticmethod
    def is_sure(detection: Detection) -> bool:
        """Whether a look that `verifies` leaves little doubt that this is an object."""
        return _log_odds(detection) > _SURE

    def _view(self, xy: np.ndarray, proposal: Detection) -> View:
        """The window on some points, which are aligned the way up that the search saw them."""
        earlier, flip_indices = proposal.heatmaps.view, self.mean_shape.flip_indices
        xy = xy[list(flip_indices)] if earlier.mirrored and flip_indices else xy
        turn = earlier.linear / earlier.zoom
        alignment = self.mean_shape.align(xy @ turn.T, self.search_zoom / earlier.zoom, False)
        upright = self.window.view(alignment)
        return View(upright.linear @ turn, upright.shift, upright.size)

    def _look(
        self, pyramid: ImagePyramid, view: View, proposal: Detection, cache: list[Heatmaps]
    ) -> Detection:
        own = (one for one in cache if one.stage.model is self.stage.model)
        heatmaps = next((one for one in own if _shift(one.view, view) < _SAME_VIEW), None)
        if heatmaps is None:
            heatmaps = self.stage.score_view(pyramid, view)
            cache.append(heatmaps)
        # The mean's score is log Z per part.
        scoring: Estimator = "mean" if self.verifies else "median"
        weight = 2 if self.verifies else 1
        closer = decode(heatmaps, proposal.hints, "median", self.trust_hidden, scoring)
        closer.earlier = proposal
        closer.score = (proposal.score + weight * closer.score) / (1 + weight)
        return closer

    def distances_from(self, point: int) -> np.ndarray:
        """``(points, 2)``: how near and how far each point may be, in the search's pixels."""
        shape, variances = self.mean_shape.shape, self.mean_shape.variances
        usual = np.hypot(*(shape - shape[point]).T)
        slack = 0.25 * usual + 3 * np.sqrt(variances + variances[point])
        return self.search_zoom * np.column_stack([np.maximum(usual - slack, 0), usual + slack])


def _log_odds(detection: Detection) -> float:
    return detection.heatmaps.beliefs(detection.hints, soft=True).total


def _shift(one: View, other: View) -> float:
    """How far apart two views' corners are at most, as a share of their size."""
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * one.size
    return np.abs(other.from_image(one.to_image(corners)) - corners).max() / max(one.size)
