"""A last pass that moves each point by a linear function of a sharp patch around it."""

from dataclasses import dataclass

import numpy as np

from partwise.data.stored import stored
from partwise.data.transforms import View
from partwise.features.gradients import Gradients
from partwise.features.picture import Picture
from partwise.model.finding import Finding
from partwise.model.stage import Sight

PATCH = 48
#: Points whose patches are described side by side, as one strip.
STRIP = 8
_GRADIENTS = Gradients((1, 1, 1))
#: The cells kept at each level: fine ones only near the middle.
_KEPT = (slice(4, 8), slice(1, 5), slice(0, 3))


def draw_strip(picture: Picture, xy: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """The patches around image points, side by side."""
    return np.hstack([picture.draw(View.around(point, linear, (PATCH, PATCH))) for point in xy])


def describe_strip(strip: np.ndarray) -> np.ndarray:
    """``(points, length)`` descriptors, each ending in a constant."""
    count = strip.shape[1] // PATCH
    pieces = [
        cells.reshape(len(cells), count, len(cells), -1)[kept, :, kept].swapaxes(0, 1)
        for cells, kept in zip(_GRADIENTS.extract(strip), _KEPT, strict=True)
    ]
    return np.hstack([*(p.reshape(count, -1) for p in pieces), np.ones((count, 1), np.float32)])


@stored("polish")
@dataclass(frozen=True, eq=False)
class Polish:
    """Ridge regression from each point's patch to the step that it still has to take.

    Attributes
    ----------
    magnification
        The patches' zoom over that of the aligned view before this pass.
    weights : (points, length, 2) array
        Steps are in patch pixels.
    reach
        The longest step, about as long as any that it learned from.
    twins
        The point that each becomes in a mirrored view.
    """

    magnification: float
    weights: np.ndarray
    reach: float
    twins: tuple[int, ...] = ()

    def refine(self, picture: Picture, finding: Finding, sights: list[Sight]) -> Finding:
        view = finding.sight.view
        order = np.array(self.twins) if view.mirrored else np.arange(len(finding.xy))
        xy, linear = finding.xy[order], view.linear * self.magnification
        strips = (draw_strip(picture, xy[i : i + STRIP], linear) for i in range(0, len(xy), STRIP))
        descriptors = np.concatenate([describe_strip(strip) for strip in strips])
        steps = (descriptors[:, None] @ self.weights)[:, 0]
        steps *= self.reach / np.maximum(np.hypot(*steps.T), self.reach)[:, None]
        moved = xy + steps @ view.inverse.T / self.magnification
        return Finding(moved[order], finding.sight, finding.hints, finding.score, finding)
