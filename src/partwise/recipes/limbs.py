"""Ramanan and Sminchisescu's articulated model: bars joined by springs that turn with them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from partwise.data.transforms import View, similarity
from partwise.detector.detector import Detector
from partwise.detector.stage import Stage
from partwise.features.bars import bar_responses
from partwise.inference.tree import Tree
from partwise.learning.examples import Example
from partwise.learning.scale_prior import conditional_scale_prior, generative_scale_prior
from partwise.model.appearance.bars import Bars
from partwise.model.pairwise.joints import Bend, Joint, into_frame, relative_poses
from partwise.model.parts import PartModel
from partwise.model.priors import Heading
from partwise.model.states import Grid, Target
from partwise.recipes.single_pass import Parts, SinglePass, evenly, offset_moments
from partwise.support.lazy import cached_property
from partwise.training.augmentation import AugmentedSample
from partwise.training.learners import Schedule
from partwise.training.pipeline import TrainingRun
from partwise.training.samples import Sample
from partwise.training.sticks import Sticks

#: The points' span in view pixels.
_SIZE = 110.0
_ANGLES, _STRIDE = 15, 4
#: The variance of an angle that is rounded to one of those.
_ROUNDING = (2 * np.pi / _ANGLES) ** 2 / 12
_SCHEDULE = Schedule(ridge=0.3, steps=15, rates=(0.8, 0.1), penalty=0.1)
#: A joint is summed over at least this many of the labels' standard deviations.
_REACH = 3.5
#: The widths that a rectangle may have, in view pixels, and the most views that choose them.
_WIDTHS = (3, 4, 6, 8, 11, 16, 22, 32)
_WIDTH_VIEWS = 24
#: The most images that the prior over scales is fitted to.
_PRIOR_VIEWS = 50


def recipe(run: TrainingRun) -> SinglePass:
    sticks = Sticks.of(run.labels, "limbs")
    return SinglePass(
        run,
        partial(Limbs, sticks),
        _SCHEDULE,
        limbs=np.array(sticks.ends),
        zoom=_SIZE,
        multiple=_STRIDE,
        pixel_bytes=4 * len(sticks) * _ANGLES / _STRIDE**2,  # A float for each state of each part.
        mirror=True,
        estimate="mean",
        can_learn=lambda labels: all(sticks.labelled(labels)),
    )


class Limbs(Parts):
    """A rectangle of fixed size for each stick, located by the end that is nearer its parent."""

    def __init__(self, sticks: Sticks, recipe: SinglePass, samples: Sequence[Sample]) -> None:
        super().__init__(recipe, samples)
        self.names, self._sticks = sticks.names, sticks
        self._least, self._full = self.least_spread(_STRIDE), self.options.covariance != "diagonal"
        self._lengths = np.maximum(np.nanmedian(sticks.lengths(self.xy), axis=0), _STRIDE)

    def costs(self) -> np.ndarray:
        directed = self._looseness.min(axis=2)
        return (directed + directed.T) / 2

    def build(self, tree: Tree) -> tuple[Stage, list[Example]]:
        sticks = self._hung_from(tree)
        bars = Bars(self._boxes(sticks), _ANGLES, _STRIDE)
        examples = list(self.mapper(partial(self._example, sticks, bars), self.views))
        joints = tuple(
            None if parent < 0 else self._joint(examples, parent, part)
            for part, parent in enumerate(tree.parents)
        )
        (root,) = tree.roots
        angles = sticks.angles(self.xy)[:, root]
        heading = Heading(root, self._bend(angles[np.isfinite(angles)], root))
        model = PartModel(tree, bars, joints, (heading,))
        return Stage(model, sticks.attachments(self._lengths)), examples

    def finish(self, detector: Detector) -> Detector:
        """Add a prior over the scales, fitted by the same learner as the weights."""
        scales, few = detector.scales, evenly(self.views[: self.originals], _PRIOR_VIEWS)
        own = np.array([scales.log_scale(one.view, one.sample.pyramid.size) for one in few])
        if detector.summary.learner == "generative":
            slope, curve = generative_scale_prior(own)
        else:
            totals = np.array(list(self.mapper(partial(_level_totals, detector), few)))
            levels = np.log(scales.zooms) - np.log(scales.zooms).mean()
            slope, curve = conditional_scale_prior(own, levels, totals)
        return replace(detector, scales=replace(scales, prior=(float(slope), float(curve))))

    @cached_property
    def _looseness(self) -> np.ndarray:
        """``[parent, child, end]``: log det of the covariance of a child's end and angle.

        Both are taken in the parent's frame. Pairs never labelled together are the loosest.
        """
        segments, angles = self._sticks.segments(self.xy), self._sticks.angles(self.xy)
        looseness = np.full((len(self._sticks), len(self._sticks), 2), np.nan)
        for parent, child, end in np.ndindex(looseness.shape):
            turns = angles[:, child] - angles[:, parent]
            known = np.isfinite(turns)
            if known.any():
                offsets = segments[known, child, end] - segments[known, parent].mean(axis=1)
                offsets = into_frame(offsets, angles[known, parent])
                _, covariance = offset_moments(offsets, self._least, self._full)
                wobble = 2 * (1 - abs(np.exp(1j * turns[known]).mean())) + _ROUNDING
                doubt = 3 * (1 - known.mean()) / known.sum()
                looseness[parent, child, end] = np.log(np.linalg.det(covariance) * wobble) + doubt
        return np.nan_to_num(looseness, nan=np.nanmax(looseness) + 10)

    def _hung_from(self, tree: Tree) -> Sticks:
        """The sticks, each starting at the end that moves least against its parent."""
        looseness, ends = self._looseness, list(self._sticks.ends)
        for parent, child in tree.edges:
            if looseness[parent, child, 1] < looseness[parent, child, 0]:
                ends[child] = ends[child][::-1]
        return replace(self._sticks, ends=tuple(ends))

    def _states(self, sticks: Sticks, grid: Grid, xy: np.ndarray) -> list[Target | None]:
        """Each part's state at the nearest angle, with its middle on the labelled stick's."""
        targets = []
        middles = sticks.segments(xy).mean(axis=1)
        for middle, angle, length in zip(middles, sticks.angles(xy), self._lengths, strict=True):
            kind = round(np.nan_to_num(angle) * grid.types / (2 * np.pi)) % grid.types
            half = into_frame(np.array([length / 2, 0]), -2 * np.pi * kind / grid.types)
            near = grid.around(middle - half, kind)
            targets.append(
                near and Target(near.states[[near.shares.argmax()]], np.ones(1, np.float32))
            )
        return targets

    def _boxes(self, sticks: Sticks) -> np.ndarray:
        """For each part, the rectangle whose response best tells the labels from background."""
        boxes = np.array([(length, width) for length in self._lengths for width in _WIDTHS])
        few = evenly(self.views, _WIDTH_VIEWS)
        contrasts = np.array(list(self.mapper(partial(self._contrasts, sticks, boxes), few)))
        best = np.nansum(contrasts, axis=0).argmax(axis=1)
        return boxes.reshape(len(sticks), -1, 2)[np.arange(len(sticks)), best]

    def _contrasts(self, sticks: Sticks, boxes: np.ndarray, view: AugmentedSample) -> np.ndarray:
        """``[part, width]``: the labelled state's response, in the view's standard deviations."""
        grid = Bars(boxes, _ANGLES, _STRIDE).grid(view.view.size)
        responses = bar_responses(view.draw(), boxes, _ANGLES, _STRIDE)
        responses = responses.reshape(len(sticks), len(_WIDTHS), -1)
        contrasts = np.full(responses.shape[:2], np.nan)
        for part, target in enumerate(self._states(sticks, grid, view.labelled)):
            if target is not None:
                own = responses[part]
                deviation = np.maximum(own.std(axis=1), 0.01)
                contrasts[part] = (own[:, target.states[0]] - own.mean(axis=1)) / deviation
        return contrasts

    def _example(self, sticks: Sticks, bars: Bars, view: AugmentedSample) -> Example:
        targets = self._states(sticks, bars.grid(view.view.size), view.labelled)
        return self.example(bars.encode(view.draw()), targets, view, [a for a, _ in sticks.ends])

    def _joint(self, examples: Sequence[Example], parent: int, child: int) -> Joint:
        """The sample moments of the labelled states, so that rounding to states is allowed for."""
        poses = []
        for one in examples:
            grid, above, below = one.encoded.states[0], one.targets[parent], one.targets[child]
            assert isinstance(grid, Grid)
            if above is not None and below is not None:
                poses.append(relative_poses(grid, above.states, below.states))
        if not poses:
            loose = np.eye(2) * (self.zoom / 4) ** 2
            return Joint(np.zeros(2), loose, _REACH, self._full, Bend(0.0, 0.0))
        offsets, turns = map(np.concatenate, zip(*poses, strict=True))
        moments = offset_moments(offsets, self._least, self._full)
        return Joint(*moments, _REACH, self._full, self._bend(turns, child)).covering(offsets)

    def _bend(self, angles: np.ndarray, part: int) -> Bend:
        return Bend.fitted(angles, _ROUNDING + (self._least / self._lengths[part]) ** 2)


def _level_totals(detector: Detector, one: AugmentedSample) -> list[float]:
    """The search's total at each scale, over the part of the image that a training view shows."""
    scales, stage, pyramid = detector.scales, detector.search, one.sample.pyramid
    own = scales.log_scale(one.view, pyramid.size) + np.log(scales.zooms).mean()
    centre, totals = one.view.to_image((np.array(one.view.size) - 1) / 2), []
    for factor in scales.zooms / np.exp(own):
        canvas = View.whole(one.view.size, similarity(factor), _STRIDE)
        heatmaps = stage.score_view(
            pyramid, View.around(centre, factor * one.view.linear, canvas.size)
        )
        totals.append(heatmaps.beliefs(soft=detector.estimator != "best").total)
    return totals
