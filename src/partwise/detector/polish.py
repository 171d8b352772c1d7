"""A last pass that moves each point by a linear function of a sharp patch around it."""

from dataclasses import dataclass

import numpy as np

from partwise.data.transforms import View
from partwise.detector.detection import Detection
from partwise.detector.stage import Heatmaps
from partwise.features.gradients import CHANNELS, Gradients
from partwise.media.pyramid import ImagePyramid
from partwise.support.compiled import brief_kernel

PATCH = 48
#: Points whose patches are described side by side, as one strip.
STRIP = 8
_GRADIENTS = Gradients((1, 1, 1))
#: The cells kept at each level: fine ones only near the middle.
_KEPT = ((4, 8), (1, 5), (0, 3))
_LENGTH = CHANNELS * sum((last - first) ** 2 for first, last in _KEPT) + 1


def draw_strip(pyramid: ImagePyramid, xy: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """The patches around image points, side by side."""
    patches = [pyramid.draw(View.around(point, linear, (PATCH, PATCH))) for point in xy]
    return np.concatenate(patches, axis=1)


def describe_strip(strip: np.ndarray) -> np.ndarray:
    """``(points, length)`` descriptors, each ending in a constant."""
    return _descriptors(tuple(_GRADIENTS.extract(strip)))


@brief_kernel
def _descriptors(maps: tuple[np.ndarray, ...]) -> np.ndarray:
    descriptors = np.ones((maps[0].shape[1] // len(maps[0]), _LENGTH), np.float32)
    for patch, descriptor in enumerate(descriptors):
        at = 0
        for level, cells in enumerate(maps):
            first, last = _KEPT[level]
            for row in range(first, last):
                for column in range(first, last):
                    for channel in range(CHANNELS):
                        descriptor[at + channel] = cells[row, patch * len(cells) + column, channel]
                    at += CHANNELS
    return descriptors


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
    flip_indices
        The index that each point has in a mirrored view.
    """

    magnification: float
    weights: np.ndarray
    reach: float
    flip_indices: tuple[int, ...] = ()

    def refine(
        self, pyramid: ImagePyramid, detection: Detection, cache: list[Heatmaps]
    ) -> Detection:
        view = detection.heatmaps.view
        renamed = view.mirrored and self.flip_indices
        order = np.array(self.flip_indices) if renamed else np.arange(len(detection.xy))
        xy, linear = detection.xy[order], view.linear * self.magnification
        strips = (draw_strip(pyramid, xy[i : i + STRIP], linear) for i in range(0, len(xy), STRIP))
        descriptors = np.concatenate([describe_strip(strip) for strip in strips])
        steps = (descriptors[:, None] @ self.weights)[:, 0]
        steps *= self.reach / np.maximum(np.hypot(*steps.T), self.reach)[:, None]
        moved = xy + steps @ view.inverse.T / self.magnification
        return Detection(
            moved[order], detection.heatmaps, detection.hints, detection.score, detection
        )
