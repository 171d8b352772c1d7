"""Everything a recipe learned: a search over the whole image, then any further passes."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from partwise.data.pose import Pose
from partwise.data.skeleton import Skeleton
from partwise.detector.calibration import Calibration, Evidence
from partwise.detector.detection import Detection, Estimator
from partwise.detector.position_prior import PositionPrior
from partwise.detector.scales import SearchScales
from partwise.detector.stage import Heatmaps, Stage
from partwise.detector.summary import Summary
from partwise.media.pyramid import ImagePyramid


class Refiner(Protocol):
    """A further pass over an object that has been found."""

    def refine(
        self, pyramid: ImagePyramid, detection: Detection, cache: list[Heatmaps]
    ) -> Detection:
        """A better detection. ``cache`` holds heatmaps to reuse, and gains any new ones."""


@dataclass(frozen=True, eq=False)
class Detector:
    """What a model file holds. It is immutable, so threads may share one.

    `partwise.detector.search.ScoredImage` runs it on an image.

    Attributes
    ----------
    colour
        Whether it expects RGB rather than grey pixels.
    estimator
        How points are read from the search when no refiner follows it.
    training_digests
        Each training image's `ImagePyramid.digest`, by which evaluation knows them again.
    redness
        Red less blue at each point in the training images, which tells RGB from BGR. May be empty.
    retry_below, position_prior
        An answer whose score, less the prior's penalty, is below this is compared with others.
    brightness
        An image whose `ImagePyramid.brightness` is lower is brightened to this.
    """

    skeleton: Skeleton
    colour: bool
    search: Stage
    scales: SearchScales
    refiners: tuple[Refiner, ...] = ()
    estimator: Estimator = "best"
    calibration: Calibration = field(default_factory=Calibration)
    summary: Summary = field(default_factory=Summary)
    training_digests: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    redness: np.ndarray = field(default_factory=lambda: np.zeros(0))
    retry_below: float = -np.inf
    position_prior: PositionPrior | None = None
    brightness: float = 0.0

    def pose(self, detection: Detection, image_size: tuple[int, int]) -> Pose:
        """A detection with its calibrated confidence."""
        calibration, hints = self.calibration, detection.hints
        evidence = Evidence.of(detection, image_size)
        visible = calibration.visible(evidence)
        presence = 1.0 if hints.pins else calibration.presence(detection.score)
        confidence = presence * visible * calibration.right(evidence)
        covariance = evidence.moments * calibration.inflation
        xy = np.minimum(np.maximum(detection.xy, -0.5), np.subtract(image_size, 0.5))
        for point, pin in hints.pins.items():
            xy[point], confidence[point], visible[point], covariance[point] = pin, 1, 1, 0
        for point in hints.hidden:
            confidence[point] = visible[point] = 0
        return Pose(self.skeleton, xy, confidence, covariance, visible > 0.5, detection.score)
