"""A cache of the latest image's appearance scores, so that a second call costs only inference."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource
from partwise.detector.detector import Detector
from partwise.detector.search import ScoredImage
from partwise.media.images import ImageLike, read_image
from partwise.media.pyramid import redness_at
from partwise.support.files import file_stamp

#: A file up to this size is compared byte by byte, as it can be rewritten within one clock tick.
_COMPARED_BYTES = 8_000_000
#: All but the weakest few held-out objects score this many times `softness` above the threshold.
_USUAL = 8
#: The least gain in score per part for which an array is taken to be BGR.
_BGR_GAIN = 0.5

log = logging.getLogger(__name__)


@dataclass(eq=False)
class ImageCache:
    """Scores an image, unless it has the same content as the last. Threads may share one."""

    detector: Detector
    _latest: tuple[object, ScoredImage] | None = None
    _warned: bool = False

    def __reduce__(self) -> tuple[type, tuple[Detector]]:
        """A pickled model leaves the user's last image behind."""
        return type(self), (self.detector,)

    def of(self, image: ImageLike) -> ScoredImage:
        colour, latest = self.detector.colour, self._latest
        if isinstance(image, ImageSource | str | os.PathLike):
            content = _file_content(image)
            if latest is not None and latest[0] == content:
                return latest[1]
            scored_image = ScoredImage(self.detector, read_image(image, colour=colour))
        else:
            # The pixels are read again later, by when the caller may have changed them.
            pixels = read_image(image, colour=colour).copy()
            content = pixels.shape, pixels.tobytes(), isinstance(image, np.ndarray)
            if latest is not None and latest[0] == content:
                return latest[1]
            scored_image = ScoredImage(self.detector, pixels)
            if colour and isinstance(image, np.ndarray):
                scored_image = self._in_either_order(scored_image, pixels)
        self._latest = content, scored_image
        return scored_image

    def _in_either_order(self, rgb: ScoredImage, pixels: np.ndarray) -> ScoredImage:
        """An array may be RGB or OpenCV's BGR, so a doubtful one is tried twice.

        It is in doubt if it matches weakly, or if its points are blue where the labels' were red.
        """
        calibration, usual = self.detector.calibration, self.detector.redness
        found = rgb.detection()
        score = found.score
        reversed_colours = len(usual) and usual @ redness_at(pixels, found.xy) < 0
        threshold = -np.inf if calibration.threshold is None else calibration.threshold
        if score > threshold + _USUAL * calibration.softness and not reversed_colours:
            return rgb
        bgr = ScoredImage(self.detector, np.ascontiguousarray(pixels[..., ::-1]))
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


def _file_content(image: ImageSource | str | os.PathLike[str]) -> object:
    source = image if isinstance(image, ImageSource) else ImageSource("", Path(image))
    if source.data is not None or source.path is None:
        return source
    stamp = file_stamp(source.path)
    try:
        small = stamp is not None and stamp[0] <= _COMPARED_BYTES
        return source.path.absolute(), source.frame, stamp, small and source.path.read_bytes()
    except OSError:
        return object()  # Equal to nothing; reading the image will name the cause.
