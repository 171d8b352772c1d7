"""Each pass's resolution, features and amount of work, set from the survey."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from partwise.features.dino import Dino
from partwise.features.gradients import Gradients
from partwise.model.closer import Window
from partwise.model.pyramid import Pyramid
from partwise.recipes.auto.copies import AlignedViews, Jitter, SearchViews
from partwise.recipes.auto.survey import Survey

#: With more points than this, the search looks for only a dozen well-spread ones.
_SEARCHED_POINTS = 20
#: Small objects are enlarged at most this much.
MOST_ZOOM = 1.5
#: How much larger and smaller than any labelled object the search is ready for.
SPARE_STEP = 1.4
_SPARE_HANDICAP = 2.0
_MULTIPLE = 32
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
        How many copies the learner sees.
    distinct
        How many of them differ, where features are too costly to compute afresh; else None.
    maps
        Those features by copy, kept so that each is computed once for all the fits.
    """

    views: SearchViews | AlignedViews
    features: Gradients | Dino
    points: np.ndarray
    most_types: int
    ridge: float
    shrinkage: float
    examples: int
    distinct: int | None = None
    maps: dict[tuple[int, int], list[np.ndarray]] = field(default_factory=dict, repr=False)


def plan_network(folder: str | None) -> Dino:
    """The deep features, with their weights loaded and signed."""
    found = str(Path(folder).resolve()) if folder else None
    return Dino(Gradients((3, 3, 3)), 10.5, folder=found).signed()


def plan_search(survey: Survey, effort: float, deep: Dino | None = None) -> Plan:
    points = _spread_points(survey)
    # A shape that is nearly rigid can be told from its outline; loose parts need detail.
    looseness = np.sqrt(np.median(survey.frame.variances))
    zoom = np.clip(18 * np.sqrt(len(points)) * (1 + 6 * looseness), 40, 100)
    zoom = min(zoom, MOST_ZOOM * survey.size)
    reach = np.quantile(np.ptp(survey.shapes, axis=1), 0.95, axis=0) * zoom
    if survey.any_angle:
        reach[:] = np.hypot(*reach)
    whole = survey.image_size * zoom / survey.size
    size = np.maximum(np.minimum(whole, reach + (45 if deep else 110)), 1.2 * reach + 16)
    jitter = Jitter(0.12, 0.2 if deep else 0.13, 0.04)
    features = deep or Gradients((3,) * (3 if zoom < 64 else 4))
    views = SearchViews(float(zoom), _rounded(size), jitter, survey.any_angle)
    types = 8 if survey.any_angle else 1
    examples = _examples(survey, 900 * (2.2 if survey.any_angle else 1), effort)
    if deep:
        coarse = replace(deep, cell=12.0)
        return Plan(views, coarse, points, types, *_DEEP, examples, _distinct(survey, effort))
    return Plan(views, features, points, types, *_SEARCH, examples)


def plan_closer(survey: Survey, effort: float, deep: Dino | None = None) -> Plan:
    count = len(survey.frame.shape)
    low = np.quantile(survey.shapes.min(axis=1), 0.02, axis=0)
    high = np.quantile(survey.shapes.max(axis=1), 0.98, axis=0)
    affordable = np.sqrt((40_000 if deep else 55_000) / np.prod(high - low + 0.3))
    zoom = min(64 * np.sqrt(max(count, 3)), affordable, MOST_ZOOM * survey.size)
    size = _rounded((high - low + 0.15) * zoom + (16 if deep else 32))
    window = Window(float(zoom), size, (np.array(size) - 1 - (low + high) * zoom) / 2)
    views = AlignedViews(window, Jitter(0.065, 0.06, 0.03, 0.022))
    examples = _examples(survey, 1400 * min(1, np.sqrt(25 / count)), effort)
    points = np.arange(count)
    if deep:
        return Plan(views, deep, points, 1, *_DEEP, examples, _distinct(survey, effort))
    features = Gradients((3, 3, 3, 3), smoothed=True)
    return Plan(views, features, points, 1, *_CLOSER, examples)


def plan_pyramid(survey: Survey, search: Plan) -> Pyramid:
    """Enough levels that nearly every labelled size is within the search's jitter of one."""
    assert isinstance(search.views, SearchViews)
    covered = 2.3 * search.views.jitter.size
    low, high = np.quantile(survey.log_sizes, [0.03, 0.97])
    count = int(np.clip(np.ceil((high - low) / covered - 0.4), 1, 7))
    levels = low + (high - low) * (np.arange(count) + 0.5) / count
    zooms = search.views.zoom / survey.size / np.exp(levels)
    spare = zooms.min() / SPARE_STEP, zooms.max() * SPARE_STEP
    # A larger view has more states to sum over, and a spare size should have to earn its place.
    lean = -2.0, float(2 * _SPARE_HANDICAP / (np.log(spare[1] / spare[0]) / 2) ** 2)
    return Pyramid(
        tuple(zooms.tolist()),
        survey.side,
        survey.relative,
        tuple(map(float, spare)),
        mirror=bool(survey.frame.twins),
        lean=lean,
    )


def _examples(survey: Survey, usual: float, effort: float) -> int:
    return int(effort * np.clip(3 * len(survey.shapes), usual, 6 * usual))


def _distinct(survey: Survey, effort: float) -> int:
    return max(int(effort * np.clip(len(survey.shapes), 200, 400)), 12)


def _rounded(size: np.ndarray) -> tuple[int, int]:
    width, height = np.maximum(np.round(size / _MULTIPLE), 2).astype(int) * _MULTIPLE
    return int(width), int(height)


def _spread_points(survey: Survey) -> np.ndarray:
    """All the points or, of many, a few steady ones that lie far apart."""
    shape, variances = survey.frame.shape, survey.frame.variances
    if len(shape) <= _SEARCHED_POINTS:
        return np.arange(len(shape))
    chosen = [int(variances.argmin())]
    for _ in range(11):
        gaps = np.linalg.norm(shape[:, None] - shape[chosen], axis=2).min(axis=1)
        chosen.append(int((gaps / variances**0.25).argmax()))
    twins = survey.frame.twins
    return np.unique(chosen + [twins[point] for point in chosen if twins])
