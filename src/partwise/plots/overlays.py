"""Poses drawn on an image's pixels. Every mark has a dark rim, so that it shows on any ground."""

import re
import zlib
from collections.abc import Sequence
from itertools import zip_longest

import cv2
import numpy as np

from partwise.data.pose import DOUBTFUL, Pose, object_size
from partwise.support.palette import colour, object_colour

Ink = Sequence[float]

_SUBPIXEL_BITS = 4
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_poses(
    rgb: np.ndarray,
    poses: Sequence[Pose],
    identities: Sequence[str] | None = None,
    *,
    individuals: Sequence[str] = (),
    numbered: bool = False,
) -> np.ndarray:
    """A copy of the image with a disc on each confident point and a ring on the others.

    A lone object has a colour for each point. Several have one each, which follows their names.

    Parameters
    ----------
    individuals
        The names that take the first colours.
    numbered
        Write each point's number beside it, from 1.
    """
    pen = _Pen(rgb.copy())
    for order, (pose, identity) in enumerate(zip_longest(poses, identities or ())):
        if not np.isfinite(pose.xy).any():
            continue
        own = None
        if identity is not None or len(poses) > 1:
            slot = order if identity is None else _slot(identity, individuals)
            own = _ink(object_colour(slot))
        pen.pose(pose, own)
        if numbered:
            pen.numbers(pose)
        if identity is not None and own is not None:
            pen.name(pose, identity, own)
    return pen.canvas


def _slot(name: str, individuals: Sequence[str]) -> int:
    """A name's place in the palette, which does not depend on what else is in the picture."""
    if name in individuals:
        return individuals.index(name)
    number = re.search(r"[1-9][0-9]{0,8}$", name)
    return int(number[0]) - 1 if number else zlib.crc32(ascii(name).encode())


def _ink(levels: Sequence[float]) -> Ink:
    return [255 * level for level in levels]


class _Pen:
    """Draws marks in proportion to the picture."""

    def __init__(self, canvas: np.ndarray) -> None:
        self.canvas = canvas
        self._unit = max(max(canvas.shape[:2]) / 640, 0.8)
        self._width = max(round(self._unit), 1)

    def pose(self, pose: Pose, own: Ink | None) -> None:
        placed = np.isfinite(pose.xy).all(axis=1)
        sure = (placed & (pose.confidence >= DOUBTFUL)).tolist()
        points = np.rint(np.nan_to_num(pose.xy) * 2**_SUBPIXEL_BITS).astype(np.int32)
        firm = [edge for edge in pose.skeleton.edges if sure[edge[0]] and sure[edge[1]]]
        if own is not None:
            # Among several objects, a thin line must still show whose a doubtful point is.
            seen = placed & pose.visible
            self._edges(points, [(a, b) for a, b in pose.skeleton.edges if seen[a] & seen[b]], own)
        self._edges(points, firm, own or _WHITE, max(self._width, 2) if own else self._width)
        radius, centres = self._radius(pose), points.tolist()
        for point in np.flatnonzero(placed).tolist():
            centre, ink = centres[point], own or _ink(colour(point))
            if not sure[point]:
                self._circle(centre, radius, _BLACK, 3)
                self._circle(centre, radius, ink, 1)
                continue
            self._circle(centre, radius + max(self._unit / 2, 1), _BLACK)
            self._circle(centre, radius, ink)
        if own is not None and len(sure) > 1 and sure[0]:
            self._circle(centres[0], 0.55 * radius, _WHITE)  # It shows which way an animal faces.

    def numbers(self, pose: Pose) -> None:
        """Each on the side away from the object's middle, where it hides the least."""
        middle, scale = np.nanmean(pose.xy, axis=0), 0.4 * self._unit
        reach = self._radius(pose) + 3 * self._unit
        for point in np.flatnonzero(np.isfinite(pose.xy).all(axis=1)):
            text, away = str(point + 1), pose.xy[point] - middle
            size = np.array(cv2.getTextSize(text, _FONT, scale, self._width)[0])
            away = away / np.hypot(*away) if away.any() else np.array([1.0, 0.0])
            centre = pose.xy[point] + away * (reach + size / 2)
            self._tag(text, centre - size / 2, scale, _WHITE, _BLACK)

    def name(self, pose: Pose, name: str, own: Ink) -> None:
        """A tag above the object. A doubtful identity has a question mark and a box."""
        margin = 8 * self._unit
        low, high = np.nanmin(pose.xy, axis=0) - margin, np.nanmax(pose.xy, axis=0) + margin
        doubtful = pose.identity_confidence is not None and pose.identity_confidence < DOUBTFUL
        if doubtful:
            corners = low.astype(int).tolist(), high.astype(int).tolist()
            for ink, width in ((_BLACK, self._width + 2), (own, self._width)):
                cv2.rectangle(self.canvas, *corners, ink, width)
        inks = (own, _BLACK) if doubtful else (_BLACK, own)
        corner = low + np.array([2, -10]) * self._unit
        self._tag(f"{name} ?" if doubtful else name, corner, 0.35 * self._unit, *inks)

    def _radius(self, pose: Pose) -> float:
        """Smaller where discs of the usual size would hide the object."""
        extent = object_size(pose.xy, (0, 0))
        roomy = extent / (3 * len(pose.xy)) if extent else np.inf
        return min(max(roomy, 1.5 * self._unit, 2), 3 * self._unit)

    def _edges(
        self, points: np.ndarray, edges: Sequence[tuple[int, int]], ink: Ink, width: int = 1
    ) -> None:
        lines = [points[list(edge)] for edge in edges]
        for paint, thickness in ((_BLACK, width + min(width, 2)), (ink, width)):
            cv2.polylines(self.canvas, lines, False, paint, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)

    def _circle(self, centre: list[int], radius: float, ink: Ink, width: int = cv2.FILLED) -> None:
        fine = round(radius * 2**_SUBPIXEL_BITS)
        width += self._width // 3 if width > 0 else 0
        cv2.circle(self.canvas, centre, fine, ink, width, cv2.LINE_AA, _SUBPIXEL_BITS)

    def _tag(self, text: str, corner: np.ndarray, scale: float, ink: Ink, ground: Ink) -> None:
        """Text on a plate, with its top left at ``corner`` or as near as the picture allows."""
        weight, pad = max(round(self._unit / 2), 1), round(1.5 * self._unit)
        (width, height), _ = cv2.getTextSize(text, _FONT, scale, weight)
        room = np.subtract(self.canvas.shape[1::-1], (width + pad, height + pad))
        x, y = np.maximum(np.minimum(corner, room), pad).astype(int).tolist()
        plate = (x - pad, y - pad), (x + width + pad, y + height + pad)
        cv2.rectangle(self.canvas, *plate, ground, cv2.FILLED)
        cv2.putText(self.canvas, text, (x, y + height), _FONT, scale, ink, weight, cv2.LINE_AA)
