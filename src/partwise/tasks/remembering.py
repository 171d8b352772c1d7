"""Keeping the latest image's appearance scores, so that asking again costs only inference."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource
from partwise.media.images import Picture, read_image
from partwise.model.locator import Locator, Sighting

#: A file up to this size is compared byte by byte, as it can be rewritten within one clock tick.
_COMPARED_BYTES = 8_000_000


@dataclass(eq=False)
class LatestSighting:
    """Looks at an image, unless its content is that of the image before. Threads may share one."""

    locator: Locator
    _latest: tuple[object, Sighting] | None = None

    def of(self, image: Picture) -> Sighting:
        named = isinstance(image, ImageSource | str | os.PathLike)
        content = _file_content(image) if named else np.asarray(image)  # type: ignore[arg-type]
        latest = self._latest
        if latest is not None and _same(latest[0], content):
            return latest[1]
        if isinstance(content, np.ndarray):
            # A sighting reads its pixels again later, by when the caller may have changed them.
            image = content = content.copy()
        sighting = self.locator.look(read_image(image, colour=self.locator.colour))
        self._latest = content, sighting
        return sighting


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


def _same(earlier: object, content: object) -> bool:
    if isinstance(earlier, np.ndarray) and isinstance(content, np.ndarray):
        return earlier.dtype == content.dtype and np.array_equal(earlier, content)
    return type(earlier) is type(content) and earlier == content
