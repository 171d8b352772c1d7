"""Non-maximum suppression (NMS): choosing, all at once, detections that are separate objects."""

import math
from collections.abc import Sequence
from statistics import median_low

import cv2
import numpy as np

from partwise.data.pose import Pose, object_size
from partwise.detector.detection import Detection

#: Two poses are one object if their points are typically closer than this share of its size.
SAME_OBJECT = 0.15


def separate_objects(
    detections: Sequence[Detection], clashes: Sequence[tuple[int, int]], threshold: float | None
) -> list[Detection]:
    """The set without ``clashes`` whose scores exceed ``threshold`` by most in all, best first.

    So a pose that spans two objects gives way to their own, even if it outscores each. Detections
    below the threshold are added where there is room.
    """
    scores = np.array([detection.score for detection in detections])
    gains = np.maximum(scores - (np.inf if threshold is None else threshold), 0)
    rivals = np.zeros((len(scores), len(scores)), bool)
    for one, other in clashes:
        rivals[one, other] = rivals[other, one] = True
    order = np.argsort(-scores, kind="stable").tolist()
    kept = _greedy(order, rivals)
    if (rivals[kept] @ gains > gains[kept]).any():
        kept = _greedy([*_heaviest_independent_set(gains, clashes), *order], rivals)
    return [detections[index] for index in order if index in kept]


def _greedy(order: Sequence[int], rivals: np.ndarray) -> list[int]:
    kept: list[int] = []
    for index in dict.fromkeys(order):
        if not rivals[index, kept].any():
            kept.append(index)
    return kept


def _heaviest_independent_set(gains: np.ndarray, clashes: Sequence[tuple[int, int]]) -> list[int]:
    from scipy.optimize import Bounds, LinearConstraint, milp

    pairs = np.zeros((len(clashes), len(gains)))
    np.put_along_axis(pairs, np.array(clashes), 1, axis=1)
    at_most_one = LinearConstraint(pairs, ub=1)
    taken = milp(-gains, integrality=1, bounds=Bounds(0, 1), constraints=at_most_one).x
    return np.flatnonzero((taken > 0.5) & (gains > 0)).tolist()


def same_object(
    one: Detection | Pose,
    other: Detection | Pose,
    body: np.ndarray,
    image_size: tuple[int, int],
    threshold: float | None,
) -> bool:
    """Whether half their ``body`` points coincide, or the smaller lies on the larger in any order.

    A piece of an object matches much worse than the whole, while a real neighbour matches about
    as well. So the weaker of the two must keep up to twice as far off, the nearer its score is to
    the ``threshold``.
    """
    (_, inner), (size, outer) = sorted(
        ((object_size(xy, image_size), xy) for xy in (one.xy[body], other.xy[body])),
        key=lambda pair: pair[0],
    )
    # In a crowd, nearly every pair is too far apart to touch.
    if math.dist(inner[0].tolist(), outer[0].tolist()) > 3 * size:
        return False
    reach = SAME_OBJECT * size
    if median_low(np.hypot(*(inner - outer).T).tolist()) < reach:
        return True
    weaker, stronger = sorted((one.score, other.score))
    strength = 1.0
    if threshold is not None and stronger > threshold:
        strength = max(weaker - threshold, 0) / (stronger - threshold)
    hull = cv2.convexHull(outer.astype(np.float32))
    points = [*inner.tolist(), inner.mean(axis=0).tolist()]
    depths = sorted(cv2.pointPolygonTest(hull, point, True) for point in points)
    return depths[math.ceil(0.34 * (len(depths) - 1))] > -reach * (1 - strength / 2)
