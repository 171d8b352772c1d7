"""Searching only a part of each picture, with answers in the whole picture's coordinates."""

import math
import operator
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from partwise.data.pose import Pose
from partwise.detector.detector import Detector
from partwise.media.pyramid import ImagePyramid
from partwise.support.errors import InputError


class Crop(NamedTuple):
    """Whole pixels of the picture as displayed. Whatever lies beyond its edges is left out."""

    x: int
    y: int
    width: int
    height: int

    @staticmethod
    def of(given: Iterable[int]) -> "Crop":
        try:
            crop = Crop(*map(operator.index, given))
            if min(crop.x, crop.y) >= 0 and min(crop.width, crop.height) > 0:
                return crop
        except TypeError:
            pass
        raise InputError(
            f"Cannot crop to {given}. Give the left, top, width and height in whole pixels."
        )

    def cut(
        self, detector: Detector, pixels: np.ndarray, name: object
    ) -> tuple[Detector, np.ndarray]:
        """The crop's pixels, and a detector that sees them as it would in the whole picture."""
        part = pixels[self.y : self.y + self.height, self.x : self.x + self.width]
        if not part.size:
            raise InputError(
                f"The crop starts at {self.x}, {self.y}, outside {name}, which is "
                f"{pixels.shape[1]} by {pixels.shape[0]} pixels. Give --crop X,Y,W,H inside it."
            )
        # A crop makes objects neither smaller nor dimmer, and overrules where they usually lie.
        side = detector.scales.side * math.sqrt(part.size / pixels.size)
        dimmer = (ImagePyramid(part).brightness + 1) / (ImagePyramid(pixels).brightness + 1)
        adapted = replace(
            detector,
            scales=replace(detector.scales, side=side),
            brightness=detector.brightness * dimmer,
            position_prior=None,
        )
        return adapted, np.ascontiguousarray(part)

    def restore(self, pose: Pose) -> Pose:
        """A pose that was found in the crop, in the whole picture."""
        return replace(pose, xy=pose.xy + np.array([self.x, self.y]))
