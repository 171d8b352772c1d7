"""Pictures that wait to be decoded by whichever thread works on them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from partwise.data.errors import InputError
from partwise.data.labels import ImageSource
from partwise.media.frames import Frame
from partwise.media.images import read_image, read_images
from partwise.media.video import Video


@dataclass(frozen=True, slots=True)
class Shot:
    """One picture. ``read()`` gives its pixels, or raises ``InputError`` if it is unreadable.

    Attributes
    ----------
    time
        Seconds into its video, if it came from one.
    """

    source: ImageSource
    read: Callable[[], np.ndarray]
    time: float | None = None


def still_shots(sources: Iterable[ImageSource], colour: bool) -> Iterator[Shot]:
    """A shot for each source. Frames of one video or stack are read here, through one decoder."""
    for path, run in groupby(sources, key=_container):
        if path is None:
            yield from (Shot(one, partial(read_image, one, colour=colour)) for one in run)
            continue
        members = list(run)
        done = 0
        while done < len(members):
            try:
                for pixels in read_images(members[done:], colour=colour):
                    yield Shot(members[done], partial(np.asarray, pixels))
                    done += 1
            except InputError as error:
                yield Shot(members[done], partial(_fail, error))
                done += 1


def video_shots(
    video: ImageSource, colour: bool, start: int = 0, stop: int | None = None
) -> Iterator[Shot]:
    """Frames ``start`` to ``stop - 1``. If the file fails, the last shot has no frame number."""
    try:
        for frame in Video(video.path or video.name).frames(colour=colour, start=start, stop=stop):
            source = ImageSource(video.name, video.path, frame.index)
            yield Shot(source, partial(_frame_pixels, frame), frame.time)
    except InputError as error:
        yield Shot(video, partial(_fail, error))


def _container(source: ImageSource) -> Path | None:
    return source.path if source.frame is not None and source.data is None else None


def _frame_pixels(frame: Frame) -> np.ndarray:
    return frame.pixels


def _fail(error: InputError) -> np.ndarray:
    raise error
