"""COCO's object keypoint similarity (OKS) and average precision."""

from collections.abc import Sequence

import numpy as np

from partwise.data.labels import Instance
from partwise.data.pose import Pose

#: The spread of a labeller's clicks over the root of the object's area.
SIGMA = 0.1
_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


def similarities(
    truths: Sequence[Instance],
    areas: Sequence[float],
    poses: Sequence[Pose],
    sigma: float | Sequence[float],
) -> np.ndarray:
    """``(poses, truths)`` means over the labelled points of exp(-d^2 / (2 area (2 sigma)^2))."""
    table = np.empty((len(poses), len(truths)))
    xy = np.array([pose.xy for pose in poses])
    for column, (truth, area) in enumerate(zip(truths, areas, strict=True) if poses else ()):
        exponents = ((xy - truth.xy) ** 2).sum(axis=2) / (8 * area * np.square(sigma))
        table[:, column] = np.nan_to_num(np.exp(-exponents[:, truth.located])).mean(axis=1)
    return table


def average_precisions(images: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The average precision at OKS 0.5, 0.55 ... 0.95, from images' scores and `similarities`."""
    objects = sum(table.shape[1] for _, table in images)
    scores = np.concatenate([some for some, _ in images])
    hits = np.hstack([_hits(*image) for image in images])[:, np.argsort(-scores, kind="stable")]
    found = hits.cumsum(axis=1)
    precisions = np.pad(found / np.arange(1, len(scores) + 1), ((0, 0), (0, 1)))
    best_from_here = np.maximum.accumulate(precisions[:, ::-1], axis=1)[:, ::-1]
    reached = [np.searchsorted(row / max(objects, 1), _RECALLS) for row in found]
    return np.take_along_axis(best_from_here, np.array(reached), axis=1).mean(axis=1)


def _hits(scores: np.ndarray, table: np.ndarray) -> np.ndarray:
    """``(thresholds, poses)``: whether each pose, the best first, has an object left to take."""
    hits = np.zeros((len(_THRESHOLDS), len(scores)), bool)
    free = np.ones((len(_THRESHOLDS), table.shape[1]), bool)
    for pose in np.argsort(-scores, kind="stable") if table.size else ():
        offers = np.where(free, table[pose], -1)
        hits[:, pose] = offers.max(axis=1) >= _THRESHOLDS
        free[hits[:, pose], offers.argmax(axis=1)[hits[:, pose]]] = False
    return hits
