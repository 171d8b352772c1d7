"""Each pass's resolution, features and amount of work, set from the labels' statistics."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from partwise.detector.closer_look import AlignedWindow
from partwise.detector.scales import SearchScales
from partwise.features.dino import Dino
from partwise.features.gradients import Gradients
from partwise.training.augmentation import AlignedViews, Jitter, SearchViews
from partwise.training.shape_statistics import ShapeStatistics

#: With more points than this, the search looks for only a dozen well-spread ones.
_SEARCHED_POINTS = 20
#: Small objects are enlarged at most this much.
MOST_ZOOM = 1.5
#: How much larger and smaller than any labelled object the search is ready for.
FALLBACK_STEP = 1.4
_FALLBACK_PENALTY = 2.0
_MULTIPLE = 32
#: A closer look below this share of full resolution is sharpened. Reading so large an image takes
#: longer anyway.
_COARSE = 0.25
#: In a crowd the search is rough: it looks for three points, which span this many pixels.
_BODY_PIXELS = 30
#: How far off a search leaves the closer look's window, and how far a rough one does.
_CLOSER_JITTER, _ROUGH_JITTER = (
    Jitter(0.065, 0.06, 0.03, 0.022),
    Jitter(0.13, 0.07, 0.03, 0.04, 0.2),
)
#: The ridge and the shrinkage for each kind of pass.
_SEARCH, _CLOSER, _DEEP = (0.02, 0.3), (0.01, 0.15), (0.05, 3.0)


@dataclass(frozen=True, eq=False)
class Plan:
    """How one tree pass is trained.

    Attributes
    ----------
    points
        The skeleton's points that are its parts.
    examples
        How many augmented views the learner sees.
    distinct
        How many of them differ, where features are too costly to compute afresh; else None.
    """

    views: SearchViews | AlignedViews
    features: Gradients | Dino
    points: np.ndarray
    most_types: int
    ridge: float
    shrinkage: float
    examples: int
    distinct: int | None = None


def plan_dino(folder: str | None) -> Dino:
    """The deep features, with their weights loaded and signed."""
    found = str(Path(folder).resolve()) if folder else None
    return Dino(Gradients((3, 3, 3)), 10.5, folder=found).signed()


def plan_search(statistics: ShapeStatistics, effort: float, deep: Dino | None = None) -> Plan:
    rough = statistics.crowded and not deep
    points = _body_points(statistics) if rough else _spread_points(statistics)
    # A shape that is nearly rigid can be told from its outline; loose parts need detail.
    looseness = np.sqrt(np.median(statistics.mean_shape.variances))
    zoom = np.clip(18 * np.sqrt(len(points)) * (1 + 6 * looseness), 40, 100)
    if rough:
        body = max(np.hypot(*np.ptp(statistics.mean_shape.shape[points], axis=0)), 0.3)
        zoom = _BODY_PIXELS / body
    zoom = min(zoom, MOST_ZOOM * statistics.sizes.usual)
    reach = np.quantile(np.ptp(statistics.shapes, axis=1), 0.95, axis=0) * zoom
    if statistics.any_angle:
        reach[:] = np.hypot(*reach)
    whole = statistics.image_size * zoom / statistics.sizes.usual
    size = np.maximum(np.minimum(whole, reach + (45 if deep else 110)), 1.2 * reach + 16)
    jitter = Jitter(0.12, 0.2 if deep else 0.13, 0.04)
    features = deep or Gradients((3,) * (3 if zoom < 64 else 4))
    views = SearchViews(float(zoom), _rounded(size), jitter, statistics.any_angle)
    types = 8 if statistics.any_angle else 1
    examples = _examples(statistics, 900 * (2.2 if statistics.any_angle else 1), effort)
    if deep:
        coarse = replace(deep, cell=12.0)
        return Plan(views, coarse, points, types, *_DEEP, examples, _distinct(statistics, effort))
    return Plan(views, features, points, types, *_SEARCH, examples)


def plan_closer(statistics: ShapeStatistics, effort: float, deep: Dino | None = None) -> Plan:
    count = len(statistics.mean_shape.shape)
    low = np.quantile(statistics.shapes.min(axis=1), 0.02, axis=0)
    high = np.quantile(statistics.shapes.max(axis=1), 0.98, axis=0)
    rough = statistics.crowded and not deep
    # In a crowd there are many windows to an image, and nearly half the examples are negatives.
    pixels = 40_000 if deep else 30_000 if rough else 55_000
    affordable = np.sqrt(pixels / np.prod(high - low + 0.3))
    zoom = min(64 * np.sqrt(max(count, 3)), affordable, MOST_ZOOM * statistics.sizes.usual)
    coarse = zoom < _COARSE * statistics.sizes.usual
    if coarse and len(statistics.shapes) >= 5 and not (deep or rough):
        zoom *= 1.45
    size = _rounded((high - low + 0.15) * zoom + (16 if deep else 32))
    window = AlignedWindow(float(zoom), size, (np.array(size) - 1 - (low + high) * zoom) / 2)
    views = AlignedViews(window, _ROUGH_JITTER if statistics.crowded else _CLOSER_JITTER)
    usual = (3000 if rough else 1400) * min(1, np.sqrt(25 / count))
    examples = _examples(statistics, usual, effort)
    points = np.arange(count)
    if deep:
        return Plan(views, deep, points, 1, *_DEEP, examples, _distinct(statistics, effort))
    features = Gradients((3, 3, 3, 3), smoothed=True)
    return Plan(views, features, points, 1, *_CLOSER, examples)


def plan_scales(statistics: ShapeStatistics, search: Plan) -> SearchScales:
    """Enough levels that nearly every labelled size is within the search's jitter of one."""
    scales = statistics.sizes.scales(search.views.zoom, 2.3 * search.views.jitter.size)
    fallback = min(scales.zooms) / FALLBACK_STEP, max(scales.zooms) * FALLBACK_STEP
    # A larger view has more states to sum over, and a fallback should have to earn its place.
    prior = -2.0, float(2 * _FALLBACK_PENALTY / (np.log(fallback[1] / fallback[0]) / 2) ** 2)
    mirror = bool(statistics.mean_shape.flip_indices)
    return replace(
        scales, fallback_zooms=fallback, fallback_below=-np.inf, mirror=mirror, prior=prior
    )


def _examples(statistics: ShapeStatistics, usual: float, effort: float) -> int:
    return int(effort * np.clip(3 * len(statistics.shapes), usual, 6 * usual))


def _distinct(statistics: ShapeStatistics, effort: float) -> int:
    return max(int(effort * np.clip(len(statistics.shapes), 200, 400)), 12)


def _rounded(size: np.ndarray) -> tuple[int, int]:
    width, height = np.maximum(np.round(size / _MULTIPLE), 2).astype(int) * _MULTIPLE
    return int(width), int(height)


def _spread_points(statistics: ShapeStatistics) -> np.ndarray:
    """All the points or, of many, a dozen."""
    count = len(statistics.mean_shape.shape)
    return np.arange(count) if count <= _SEARCHED_POINTS else _steady_points(statistics, 12, 0.25)


def _body_points(statistics: ShapeStatistics) -> np.ndarray:
    """Just enough points to tell where an object is and which way it faces."""
    return _steady_points(statistics, 3, 1)


def _steady_points(statistics: ShapeStatistics, count: int, power: float) -> np.ndarray:
    """A few that lie far apart. The higher the ``power``, the more their steadiness counts."""
    shape, variances = statistics.mean_shape.shape, statistics.mean_shape.variances
    chosen = [int(variances.argmin())]
    for _ in range(count - 1):
        gaps = np.linalg.norm(shape[:, None] - shape[chosen], axis=2).min(axis=1)
        chosen.append(int((gaps / variances**power).argmax()))
    flip_indices = statistics.mean_shape.flip_indices
    return np.unique(chosen + [flip_indices[point] for point in chosen if flip_indices])
