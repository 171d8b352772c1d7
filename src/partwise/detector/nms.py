"""Non-maximum suppression (NMS): telling a second object from the first one found again."""

import math

import cv2
import numpy as np

from partwise.data.pose import object_size
from partwise.detector.detection import Detection

#: Two poses are one object if their points are typically closer than this share of its size.
SAME_OBJECT = 0.15


def same_object(
    one: Detection, other: Detection, image_size: tuple[int, int], threshold: float | None
) -> bool:
    """Whether half their points coincide, or the smaller lies on the larger in any order.

    A piece of an object matches much worse than the whole, while a real neighbour matches about
    as well. So the weaker of the two must keep up to twice as far off, the nearer its score is to
    the ``threshold``.
    """
    (_, inner), (size, outer) = sorted(
        ((object_size(f.xy, image_size), f.xy) for f in (one, other)), key=lambda pair: pair[0]
    )
    # In a crowd, nearly every pair is too far apart to touch.
    if math.dist(inner[0].tolist(), outer[0].tolist()) > 3 * size:
        return False
    reach = SAME_OBJECT * size
    if np.nanquantile(np.hypot(*(inner - outer).T), 0.5, method="lower") < reach:
        return True
    weaker, stronger = sorted((one.score, other.score))
    strength = 1.0
    if threshold is not None and stronger > threshold:
        strength = max(weaker - threshold, 0) / (stronger - threshold)
    placed = np.isfinite(outer[:, 0])
    hull = cv2.convexHull(outer[placed].astype(np.float32))
    points = [*inner[placed], inner[placed].mean(axis=0)]
    depths = [cv2.pointPolygonTest(hull, point.tolist(), True) for point in points]
    return bool(np.quantile(depths, 0.34, method="higher") > -reach * (1 - strength / 2))
