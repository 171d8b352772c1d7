"""Ramanan and Sminchisescu's articulated model: bars joined by springs that turn with them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from partwise.data.labels import Labels
from partwise.data.progress import Progress
from partwise.data.workers import Mapper
from partwise.evaluation.calibrate import Labelled
from partwise.features.bars import bar_responses
from partwise.inference.tree import Tree
from partwise.learning.examples import Example
from partwise.learning.structure import most_rigid_tree
from partwise.model.bars import Bars, background
from partwise.model.heading import Heading
from partwise.model.joints import Bend, Joint, into_frame, relative_poses
from partwise.model.locator import Locator
from partwise.model.parts import PartModel
from partwise.model.stage import Stage
from partwise.model.states import Grid, Mark
from partwise.recipes.auto.twins import twins_by_name
from partwise.recipes.learners import Schedule
from partwise.recipes.options import Options
from partwise.recipes.shots import Shot, take_shots
from partwise.recipes.single_pass import Recipe, example, fit_single_pass, offset_moments
from partwise.recipes.sticks import Sticks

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
_WIDTH_SHOTS = 24
#: Mirror images are used unless they raise the joints' mean `_looseness` by this much.
_UNLIKE = 0.7


def fit(labels: Labels, options: Options, mapper: Mapper, progress: Progress) -> Locator:
    sticks = Sticks.of(labels, "limbs")
    names = labels.skeleton.names
    twins = twins_by_name(names) or tuple(range(len(names)))
    design = partial(Limbs, sticks, twins, options)
    # A float for each state of each part, in the view and in its mirror image.
    pixel_bytes = 2 * 4 * len(sticks) * _ANGLES / _STRIDE**2
    recipe = Recipe(
        design, _SCHEDULE, _SIZE, pixel_bytes, uses_colour=True, estimate="mean", leans=True
    )
    return fit_single_pass(
        recipe, labels, options, mapper, progress, lambda some: all(sticks.labelled(some))
    )


class Limbs:
    """A rectangle of fixed size for each stick, located by the end that is nearer its parent."""

    def __init__(
        self, sticks: Sticks, twins: Sequence[int], options: Options, images: Sequence[Labelled]
    ) -> None:
        self.names: Sequence[str] = sticks.names
        self._sticks = sticks
        self._full = options.covariance != "diagonal"
        self.shots = take_shots(images, np.array(sticks.ends), _SIZE, _STRIDE)
        self._least = self.shots.least_spread(options.spread, _STRIDE)
        self.choices = [f"Objects are seen {self.shots.size:.0f} pixels across."]
        shots = self.shots.all
        both = replace(self.shots, all=[*shots, *(shot.mirrored(list(twins)) for shot in shots)])
        if options.mirror or (options.mirror is None and self._alike(both.xy)):
            self.shots = both
            self.choices.append("Each image is also used mirrored.")
        self._lengths = np.maximum(np.nanmedian(sticks.lengths(self.shots.xy), axis=0), _STRIDE)

    def costs(self) -> np.ndarray:
        return self._costs(self.shots.xy)

    def build(self, tree: Tree, mapper: Mapper) -> tuple[Stage, list[Example]]:
        sticks = self._hung_from(tree)
        bars = Bars(self._boxes(sticks, mapper), _ANGLES, _STRIDE)
        examples = list(mapper(partial(self._example, sticks, bars), self.shots.all))
        joints = tuple(
            None if parent < 0 else self._joint(examples, parent, part)
            for part, parent in enumerate(tree.parents)
        )
        (root,) = tree.roots
        angles = sticks.angles(self.shots.xy)[:, root]
        heading = Heading(root, self._bend(angles[np.isfinite(angles)], root))
        model = PartModel(tree, bars, joints, (heading,))
        return Stage(model, sticks.carriers(self._lengths)), examples

    def _looseness(self, xy: np.ndarray) -> np.ndarray:
        """``[parent, child, end]``: log det of the covariance of a child's end and angle.

        Both are taken in the parent's frame. Pairs never labelled together are the loosest.
        """
        segments, angles = self._sticks.segments(xy), self._sticks.angles(xy)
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

    def _costs(self, xy: np.ndarray) -> np.ndarray:
        directed = self._looseness(xy).min(axis=2)
        return (directed + directed.T) / 2

    def _alike(self, both: np.ndarray) -> bool:
        """Whether the second half of these poses, the mirrored ones, resemble the first."""
        own, pooled = self._costs(both[: len(both) // 2]), self._costs(both)
        rises = [pooled[edge] - own[edge] for edge in most_rigid_tree(own).edges]
        return sum(rises) <= _UNLIKE * len(rises)

    def _hung_from(self, tree: Tree) -> Sticks:
        """The sticks, each starting at the end that moves least against its parent."""
        looseness = self._looseness(self.shots.xy)
        ends = list(self._sticks.ends)
        for parent, child in tree.edges:
            if looseness[parent, child, 1] < looseness[parent, child, 0]:
                ends[child] = ends[child][::-1]
        return replace(self._sticks, ends=tuple(ends))

    def _states(self, sticks: Sticks, grid: Grid, xy: np.ndarray) -> list[Mark | None]:
        """Each part's state at the nearest angle, with its middle on the labelled stick's."""
        marks = []
        middles = sticks.segments(xy).mean(axis=1)
        for middle, angle, length in zip(middles, sticks.angles(xy), self._lengths, strict=True):
            kind = round(np.nan_to_num(angle) * grid.types / (2 * np.pi)) % grid.types
            half = into_frame(np.array([length / 2, 0]), -2 * np.pi * kind / grid.types)
            near = grid.around(middle - half, kind)
            marks.append(near and Mark(near.states[[near.shares.argmax()]], np.ones(1, np.float32)))
        return marks

    def _boxes(self, sticks: Sticks, mapper: Mapper) -> np.ndarray:
        """For each part, the rectangle whose response best tells the labels from background."""
        boxes = np.array([(length, width) for length in self._lengths for width in _WIDTHS])
        few = self.shots.all[:: (len(self.shots.all) - 1) // _WIDTH_SHOTS + 1]
        contrasts = np.array(list(mapper(partial(self._contrasts, sticks, boxes), few)))
        best = np.nansum(contrasts, axis=0).argmax(axis=1)
        return boxes.reshape(len(sticks), -1, 2)[np.arange(len(sticks)), best]

    def _contrasts(self, sticks: Sticks, boxes: np.ndarray, shot: Shot) -> np.ndarray:
        bars = Bars(boxes, _ANGLES, _STRIDE)
        responses = bar_responses(shot.pixels(), boxes, _ANGLES, _STRIDE)
        mean, deviation = (v.reshape(len(sticks), -1) for v in background([responses]))
        responses = responses.reshape(*mean.shape, -1)
        contrasts = np.full(mean.shape, np.nan)
        for part, mark in enumerate(self._states(sticks, bars.grid(shot.view.size), shot.xy)):
            if mark is not None:
                contrasts[part] = (responses[part, :, mark.states[0]] - mean[part]) / deviation[
                    part
                ]
        return contrasts

    def _example(self, sticks: Sticks, bars: Bars, shot: Shot) -> Example:
        marks = self._states(sticks, bars.grid(shot.view.size), shot.xy)
        tops = [start for start, _ in sticks.ends]
        return example(bars.observe(shot.pixels()), marks, shot, tops, self.shots.size)

    def _joint(self, examples: Sequence[Example], parent: int, child: int) -> Joint:
        """The sample moments of the marked states, so that rounding to states is allowed for."""
        poses = []
        for one in examples:
            grid, above, below = one.scene.states[0], one.marks[parent], one.marks[child]
            assert isinstance(grid, Grid)
            if above is not None and below is not None:
                poses.append(relative_poses(grid, above.states, below.states))
        if not poses:
            loose = np.eye(2) * (self.shots.size / 4) ** 2
            return Joint(np.zeros(2), loose, _REACH, self._full, Bend(0.0, 0.0))
        offsets, turns = map(np.concatenate, zip(*poses, strict=True))
        moments = offset_moments(offsets, self._least, self._full)
        return Joint(*moments, _REACH, self._full, self._bend(turns, child)).covering(offsets)

    def _bend(self, angles: np.ndarray, part: int) -> Bend:
        return Bend.fitted(angles, _ROUNDING + (self._least / self._lengths[part]) ** 2)
