"""Overlay videos, with the timing of their inputs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import cv2
import numpy as np

from partwise.media.folders import is_tiff
from partwise.media.images import frame_times
from partwise.media.lazy_images import LazyImage
from partwise.media.video import Video, VideoWriter
from partwise.plots.overlays import draw_poses
from partwise.support.errors import InputError
from partwise.support.threads import Mapper
from partwise.tasks.prediction.inputs import Clip
from partwise.tasks.prediction.per_image import ImageResult

_STILLS_PER_SECOND = 10
#: A stack with more seconds between its frames is a time-lapse, and is played like stills.
_LONGEST_INTERVAL = 5


def write_film(
    path: Path, clips: Sequence[tuple[Clip, Iterable[ImageResult]]], mapper: Mapper
) -> None:
    """One video of the clips, at the first picture's size and with each clip's own timing.

    A video's damaged frame repeats the last.
    """
    with ExitStack() as stack:
        writer, latest, start = None, None, 0.0
        for clip, results in clips:
            rate, time = _own_rate(clip), None
            step = 1 / (rate or _STILLS_PER_SECOND)
            for canvas, stamp in mapper(_drawn_at, _paired(clip, results)):
                latest = latest if canvas is None and clip.video else canvas
                if latest is None:
                    continue
                if writer is None:
                    size = latest.shape[1], latest.shape[0]
                    writer = stack.enter_context(VideoWriter(path, size, 1 / step))
                following = 0.0 if time is None else time + step
                time = stamp if rate and stamp is not None else following
                writer.write(_letterboxed(latest, writer.size), start + time)
            start += 0 if time is None else time + step


def _own_rate(clip: Clip) -> float | None:
    """Frames per second of a video, or of a stack that states them and is no time-lapse."""
    first = clip.sources[0]
    with suppress(InputError):
        if clip.video:
            return Video(first.path or "").rate
        if first.path and is_tiff(first.path) and first.frame is not None and not first.data:
            interval = float(np.median(np.diff(frame_times(first.path) or (0, 0))))
            return 1 / interval if 0 < interval <= _LONGEST_INTERVAL else None
    return None


def _drawn_at(pair: tuple[LazyImage, ImageResult]) -> tuple[np.ndarray | None, float | None]:
    return _drawn(pair), pair[0].time


def _paired(clip: Clip, results: Iterable[ImageResult]) -> Iterator[tuple[LazyImage, ImageResult]]:
    return zip(clip.lazy_images(colour=True), results, strict=False)


def _drawn(pair: tuple[LazyImage, ImageResult]) -> np.ndarray | None:
    lazy, seen = pair
    return None if seen.problem else draw_poses(lazy.read(), seen.poses, seen.identities)


def _letterboxed(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Padded to the shape of ``size``, so that scaling to it does not stretch the picture."""
    height, width = rgb.shape[:2]
    if (width, height) == size:
        return rgb
    zoom = max(width / size[0], height / size[1])
    right, below = round(zoom * size[0]) - width, round(zoom * size[1]) - height
    return cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_CONSTANT)
