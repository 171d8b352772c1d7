"""Poses drawn on an image's pixels."""

from collections.abc import Sequence
from itertools import zip_longest

import cv2
import numpy as np

from partwise.data.pose import Pose
from partwise.support.palette import colour

#: Points less sure than this are drawn hollow, and without their edges.
_SURE = 0.5
_SUBPIXEL_BITS = 4
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)


def draw_poses(
    rgb: np.ndarray, poses: Sequence[Pose], identities: Sequence[str] | None = None
) -> np.ndarray:
    """A copy of the image with a disc on each confident point and a ring on the others."""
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
