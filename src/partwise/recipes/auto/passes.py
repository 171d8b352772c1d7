"""Setting up each tree pass: its resolution, views, parts and share of the work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from partwise.data.workers import Mapper
from partwise.features.gradients import Gradients
from partwise.features.levels import Features
from partwise.inference.tree import Tree
from partwise.learning.generative import estimate
from partwise.learning.stochastic import Descent
from partwise.learning.structure import most_rigid_tree, offset_costs
from partwise.model.closer import Window
from partwise.model.frame import Placement
from partwise.model.stage import Stage
from partwise.recipes.auto.copies import AlignedViews, Copies, Examples, Jitter, SearchViews, Subject
from partwise.recipes.auto.layout import build_model, lay_out
from partwise.recipes.auto.survey import Survey
from partwise.recipes.auto.tune import T

_SEARCH_POINTS = 20


def search_views(survey: Survey, image_sizes: np.ndarray, multiple: int) -> SearchViews:
    zoom = min(T("szoom", 28) * np.sqrt(min(len(survey.frame.shape), 12)), 1.5 * survey.size)
    reach = np.quantile(np.ptp(survey.shapes, axis=1), 0.95, axis=0) * zoom
    if survey.any_angle:
        reach[:] = np.hypot(*reach)
    whole = np.median(image_sizes, axis=0) * zoom / survey.size
    size = np.maximum(np.minimum(whole, reach + T("margin", 110)), 1.2 * reach + 16)
    jitter = Jitter(T("sang", 0.12), T("ssize", 0.13), 0.04)
    return SearchViews(zoom, _rounded(size, multiple), jitter, survey.any_angle)


def aligned_views(survey: Survey, multiple: int) -> AlignedViews:
    low, high = np.quantile(survey.shapes.min(axis=1), 0.02, axis=0), np.quantile(survey.shapes.max(axis=1), 0.98, axis=0)
    area = np.prod(high - low + 0.3)
    zoom = min(T("azoom", 64) * np.sqrt(len(survey.frame.shape)), np.sqrt(T("aarea", 55000) / area), 1.5 * survey.size)
    size = _rounded((high - low + 0.15) * zoom + 32, multiple)
    window = Window(zoom, size, (np.array(size) - 1 - (low + high) * zoom) / 2)
    return AlignedViews(window, Jitter(T("aang", 0.08), T("asize", 0.07), T("astretch", 0.03), T("ashift", 0.025)))


def _rounded(size: np.ndarray, multiple: int) -> tuple[int, int]:
    width, height = np.maximum(np.round(size / multiple), 2).astype(int) * multiple
    return int(width), int(height)


def spread_points(survey: Survey) -> np.ndarray:
    """As many points as the search needs, each as far as may be from those before it."""
    shape = survey.frame.shape
    chosen = [int(survey.frame.variances.argmin())]
    if len(shape) <= _SEARCH_POINTS:
        return np.arange(len(shape))
    while len(chosen) < 12:
        gaps = np.linalg.norm(shape[:, None] - shape[chosen], axis=2).min(axis=1)
        chosen.append(int((gaps / survey.frame.variances**0.25).argmax()))
    return np.unique(chosen)


class Pass:
    """One tree pass in training."""

    def __init__(
        self,
        survey: Survey,
        copies: Copies,
        features: Features,
        points: np.ndarray,
        tree: Tree | None,
        examples: int,
        mapper: Mapper,
    ) -> None:
        rng = np.random.default_rng(copies.seed)
        aligned = isinstance(copies.views, AlignedViews)
        zoom = copies.views.window.zoom if aligned else copies.views.zoom
        xy, located, hidden = (a[:, points] for a in copies.points(max(300, len(copies.subjects))))
        stride = features.levels[0].stride
        if tree is None:
            tree = most_rigid_tree(offset_costs(np.where(located[..., None], xy, np.nan), stride / 2))
        most_types = 8 if survey.any_angle and not aligned else T("atypes" if aligned else "stypes", 3)
        layout = lay_out(points, tree, xy, hidden, most_types, stride, rng)
        model = build_model(layout, features, xy, hidden, aligned)
        self.supply = Examples(copies, layout, model.appearance, 0.2 * zoom)
        first = list(mapper(self.supply, range(int(np.clip(examples // 10, 16, 120)))))
        coordinates = estimate(model, first, rng, mapper)
        # The closed form takes every tap for independent evidence, and so is far too sure.
        weights = coordinates.generative.copy()
        weights[: model.appearance.size] *= T("init", 0.1)
        self.descent = Descent(model.with_weights(weights), coordinates, ridge=T("aridge" if aligned else "sridge", 0.03), examples=examples)
        self._points, self._survey = points, survey

    def learn(self, subjects: Sequence[Subject], until: float, mapper: Mapper, tick: Callable[[int], None]) -> None:
        supply = replace(self.supply, copies=replace(self.supply.copies, subjects=subjects))
        self.descent.run(supply, until, mapper, tick)

    @property
    def stage(self) -> Stage:
        frame = self._survey.frame
        return replace(Stage.of_points(self.descent.model, self._points, len(frame.shape)), twins=frame.twins)
