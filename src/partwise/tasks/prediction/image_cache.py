"""A cache of the latest image's appearance scores, so that a second call costs only inference."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource
from partwise.detector.detector import Detector
from partwise.detector.search import ScoredImage
from partwise.media.images import ImageLike, read_image
from partwise.support.files import file_stamp
from partwise.tasks.prediction.channel_order import EitherChannelOrder

#: A file up to this size is compared byte by byte, as it can be rewritten within one clock tick.
_COMPARED_BYTES = 8_000_000


@dataclass(eq=False)
class ImageCache:
    """Scores an image, unless it has the same content as the last. Threads may share one."""

    detector: Detector
    _latest: tuple[object, ScoredImage] | None = None
    _either_order: EitherChannelOrder = field(default_factory=EitherChannelOrder)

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
            score = self._either_order if isinstance(image, np.ndarray) else ScoredImage
            scored_image = score(self.detector, pixels)
        self._latest = content, scored_image
        return scored_image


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
