"""Keeping the latest image's appearance scores, so that asking again costs only inference."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource
from partwise.features.picture import redness_at
from partwise.media.images import Picture, read_image
from partwise.model.locator import Locator, Sighting

#: A file up to this size is compared byte by byte, as it can be rewritten within one clock tick.
_COMPARED_BYTES = 8_000_000
#: The presence that all but the weakest few held-out objects have.
_SURELY_PRESENT = 0.9997
#: The least gain in score per part for which an array is taken to be BGR.
_BGR_GAIN = 0.5

log = logging.getLogger(__name__)


@dataclass(eq=False)
class LatestSighting:
    """Looks at an image, unless its content is that of the image before. Threads may share one."""

    locator: Locator
    _latest: tuple[object, Sighting] | None = None
    _warned: bool = False

    def __reduce__(self) -> tuple[type, tuple[Locator]]:
        """A pickled model leaves the user's last image behind."""
        return type(self), (self.locator,)

    def of(self, image: Picture) -> Sighting:
        colour, latest = self.locator.colour, self._latest
        if isinstance(image, ImageSource | str | os.PathLike):
            content = _file_content(image)
            if latest is not None and latest[0] == content:
                return latest[1]
            sighting = self.locator.look(read_image(image, colour=colour))
        else:
            # A sighting reads its pixels again later, by when the caller may have changed them.
            pixels = read_image(image, colour=colour).copy()
            content = pixels.shape, pixels.tobytes(), isinstance(image, np.ndarray)
            if latest is not None and latest[0] == content:
                return latest[1]
            sighting = self.locator.look(pixels)
            if colour and isinstance(image, np.ndarray):
                sighting = self._in_either_order(sighting, pixels)
        self._latest = content, sighting
        return sighting

    def _in_either_order(self, rgb: Sighting, pixels: np.ndarray) -> Sighting:
        """An array may be RGB or OpenCV's BGR, so a doubtful one is tried twice.

        It is in doubt if it matches weakly, or if its points are blue where the labels' were red.
        """
        calibration, usual, found = self.locator.calibration, self.locator.redness, rgb.finding()
        score = found.score
        reversed_colours = len(usual) and usual @ redness_at(pixels, found.xy) < 0
        if calibration.presence(score) > _SURELY_PRESENT and not reversed_colours:
            return rgb
        bgr = self.locator.look(np.ascontiguousarray(pixels[..., ::-1]))
        swapped = bgr.finding().score
        gain = _BGR_GAIN if calibration.threshold is None else 4 * calibration.softness
        if swapped < score + max(gain, _BGR_GAIN) or calibration.presence(swapped) < 0.5:
            return rgb
        if not self._warned:
            self._warned = True
            log.warning(
                "This array matches far better with red and blue swapped, so it was read as "
                "OpenCV's BGR. Pass image[..., ::-1], which is RGB and twice as fast."
            )
        return bgr


def file_stamp(path: Path) -> tuple[int, int, int] | None:
    """What changes when a file is rewritten or replaced; None if it is not there."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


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
