"""Scoring a caller's array, which may be RGB or OpenCV's BGR."""

import logging

import numpy as np

from partwise.detector.detector import Detector
from partwise.detector.search import ScoredImage
from partwise.media.pyramid import redness_at

#: All but the weakest few held-out objects score this many times `softness` above the threshold.
_USUAL = 8
#: The least gain in score per part for which an array is taken to be BGR.
_BGR_GAIN = 0.5

log = logging.getLogger(__name__)


class EitherChannelOrder:
    """Makes a `ScoredImage`, trying a doubtful array both ways round. It warns of BGR once.

    An array is in doubt if it matches weakly, or if its points are blue where the labels' were red.
    """

    def __init__(self) -> None:
        self._warned = False

    def __call__(self, detector: Detector, pixels: np.ndarray) -> ScoredImage:
        rgb = ScoredImage(detector, pixels)
        if not detector.colour:
            return rgb
        calibration, usual = detector.calibration, detector.redness
        found = rgb.detection()
        score = found.score
        reversed_colours = len(usual) and usual @ redness_at(pixels, found.xy) < 0
        threshold = -np.inf if calibration.threshold is None else calibration.threshold
        if score > threshold + _USUAL * calibration.softness and not reversed_colours:
            return rgb
        bgr = ScoredImage(detector, np.ascontiguousarray(pixels[..., ::-1]))
        swapped = bgr.detection().score
        gain = _BGR_GAIN if calibration.threshold is None else 4 * calibration.softness
        if swapped < score + max(gain, _BGR_GAIN) or swapped < threshold:
            return rgb
        if not self._warned:
            self._warned = True
            log.warning(
                "This array matches far better with red and blue swapped, so it was read as "
                "OpenCV's BGR. Pass image[..., ::-1], which is RGB and twice as fast."
            )
        return bgr
