"""Predictions drawn over their pictures, as image files or video."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import zip_longest
from pathlib import Path

import cv2
import numpy as np

from partwise.data.errors import InputError
from partwise.data.palette import colour
from partwise.data.pose import Pose
from partwise.data.workers import Mapper
from partwise.media.folders import is_tiff
from partwise.media.images import frame_times
from partwise.media.shots import Shot
from partwise.media.video import Video, VideoWriter
from partwise.tasks.clips import Clip
from partwise.tasks.observing import Observation

#: Points less sure than this are drawn hollow, and without their edges.
_SURE = 0.5
_STILLS_PER_SECOND = 10
#: A stack with more seconds between its frames is a time-lapse, and is played like stills.
_LONGEST_INTERVAL = 5
_SUBPIXEL_BITS = 4
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)


def draw_poses(
    rgb: np.ndarray, poses: Sequence[Pose], identities: Sequence[str] | None = None
) -> np.ndarray:
    """A copy of the picture with a disc on each sure point and a ring on each doubtful one."""
    canvas = rgb.copy()
    unit = max(max(rgb.shape[:2]) / 640, 0.8)
    line, fine = max(round(unit), 1), 2**_SUBPIXEL_BITS
    for pose, identity in zip_longest(poses, identities or ()):
        placed = np.isfinite(pose.xy).all(axis=1)
        points = np.rint(np.nan_to_num(pose.xy) * fine).astype(int).tolist()
        sure = placed & (pose.confidence >= _SURE)
        radius = round(unit * fine * (4 if len(points) < 30 else 2))
        for start, end in pose.skeleton.edges:
            if sure[start] and sure[end]:
                cv2.line(
                    canvas, points[start], points[end], _WHITE, line, cv2.LINE_AA, _SUBPIXEL_BITS
                )
        for point in np.flatnonzero(placed):
            paint = [255 * level for level in colour(point)]
            rings = [(paint, cv2.FILLED), (_BLACK, line)] if sure[point] else [(paint, line)]
            for ink, width in rings:
                cv2.circle(canvas, points[point], radius, ink, width, cv2.LINE_AA, _SUBPIXEL_BITS)
        if identity is not None:
            corner = np.maximum(np.nanmin(pose.xy, axis=0) - (0, 8 * unit), (0, 12 * unit))
            for ink, width in ((_BLACK, line + 2), (_WHITE, line)):
                origin, font = corner.astype(int).tolist(), cv2.FONT_HERSHEY_SIMPLEX
                cv2.putText(canvas, identity, origin, font, 0.45 * unit, ink, width, cv2.LINE_AA)
    return canvas


def write_film(
    path: Path, clips: Sequence[tuple[Clip, Iterable[Observation]]], mapper: Mapper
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


def _drawn_at(pair: tuple[Shot, Observation]) -> tuple[np.ndarray | None, float | None]:
    return _drawn(pair), pair[0].time


def _paired(clip: Clip, results: Iterable[Observation]) -> Iterator[tuple[Shot, Observation]]:
    return zip(clip.shots(colour=True), results, strict=False)


def _drawn(pair: tuple[Shot, Observation]) -> np.ndarray | None:
    shot, seen = pair
    return None if seen.problem else draw_poses(shot.read(), seen.poses, seen.identities)


def _letterboxed(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Padded to the shape of ``size``, so that scaling to it does not stretch the picture."""
    height, width = rgb.shape[:2]
    if (width, height) == size:
        return rgb
    zoom = max(width / size[0], height / size[1])
    right, below = round(zoom * size[0]) - width, round(zoom * size[1]) - height
    return cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_CONSTANT)
