"""One pass of a model over one view, read as the skeleton's points in image pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from partwise.data.compiled import brief_kernel
from partwise.data.lazy import cached_property
from partwise.data.stored import stored
from partwise.data.transforms import View
from partwise.features.picture import Picture
from partwise.inference.semiring import FORBIDDEN, largest
from partwise.inference.tree import Beliefs
from partwise.model.hints import NO_HINTS, Hints
from partwise.model.parts import PartModel
from partwise.model.terms import Scene

#: States with less of the most likely one's probability are left out of a point's cloud.
_FAINT = 1e-4
_PIN_SPREAD = 0.4  # in strides


class Cloud(NamedTuple):
    """One point's marginal: ``(n, 2)`` image positions, their shares, and which are hidden."""

    xy: np.ndarray
    shares: np.ndarray
    hidden: np.ndarray


class Placer(Protocol):
    def place(self, scene: Scene, states: np.ndarray, part: int, reach: float) -> np.ndarray:
        """`States.place` for one part of ``(poses, parts)`` states, guessing where it has none."""


@stored("stage")
@dataclass(frozen=True, eq=False)
class Stage:
    """A model, and where the skeleton's points lie on its parts.

    Attributes
    ----------
    carriers
        For each point, the ``(part, reach)`` pairs that carry it, ``reach`` view pixels along the
        part. Several are averaged. With none, this stage does not place the point.
    twins
        The point that each becomes in a mirror, for a stage that looks at mirrored views.
    resting
        Places the points whose carriers are all in states that have no position.
    """

    model: PartModel
    carriers: tuple[tuple[tuple[int, float], ...], ...]
    twins: tuple[int, ...] = ()
    resting: Placer | None = None

    @staticmethod
    def of_points(model: PartModel, points: Sequence[int], count: int) -> Stage:
        """A stage whose parts are ``points``, out of a skeleton of ``count``."""
        part_of = {int(point): part for part, point in enumerate(points)}
        return Stage(
            model, tuple(((part_of[p], 0.0),) if p in part_of else () for p in range(count))
        )

    def look(self, picture: Picture, view: View) -> Sight:
        scene = self.model.appearance.observe(picture.draw(view))
        stage = self._reflected if view.mirrored else self
        return Sight(stage, view, scene, self.model.unaries(scene))

    @cached_property
    def _reflected(self) -> Stage:
        return Stage(self.model, tuple(self.carriers[twin] for twin in self.twins))


@dataclass(eq=False)
class Sight:
    """A view's appearance scores, ready for inference under any hints."""

    stage: Stage
    view: View
    scene: Scene
    unaries: list[np.ndarray]

    @property
    def stride(self) -> float:
        """The distance between neighbouring states, in image pixels."""
        return self.scene.states[0].stride / self.view.zoom

    @cached_property
    def _latest(self) -> dict[tuple[bool, bool], tuple[Hints, Beliefs]]:
        return {}

    def beliefs(self, hints: Hints = NO_HINTS, *, soft: bool) -> Beliefs:
        """Those with no hints are kept, and those for the latest hints."""
        key = soft, bool(hints)
        kept = self._latest.get(key)
        if kept is None or (hints and kept[0] is not hints):
            unaries = self._hinted(hints)
            kept = hints, self.stage.model.beliefs(self.scene, unaries, soft=soft)
            self._latest[key] = kept
        return kept[1]

    def _hinted(self, hints: Hints) -> list[np.ndarray]:
        """The unaries with the hints' evidence added."""
        unaries = list(self.unaries)
        for point in {*hints.pins, *hints.hidden}:
            for part, reach in self.stage.carriers[point]:
                states, unary = self.scene.states[part], unaries[part]
                if point not in hints.hidden:
                    unary = np.where(states.hidden, FORBIDDEN, unary)
                elif states.hidden.any():
                    unary = np.where(states.hidden, unary, FORBIDDEN)
                else:
                    # No state stands for "hidden", so the pixels just stop counting.
                    unary = np.full_like(unary, unary.max())
                if point in hints.pins:
                    gaps = self.squared_gaps(part, reach, hints.pins[point])
                    unary = unary - _pull(gaps, states.stride)
                unaries[part] = unary
        for pinned, limits in hints.distances.items():
            if self.stage.carriers[pinned]:
                continue
            for (least, most), carriers in zip(limits, self.stage.carriers, strict=True):
                for part, reach in carriers:
                    gaps = np.sqrt(self.squared_gaps(part, reach, hints.pins[pinned]))
                    excess = np.abs(gaps - np.clip(gaps, least, most))
                    unaries[part] = unaries[part] - _pull(excess**2, self.scene.states[part].stride)
        return unaries

    def squared_gaps(self, part: int, reach: float, xy: np.ndarray) -> np.ndarray:
        """Squared view pixels from an image point to ``reach`` along each of a part's states."""
        return self.scene.states[part].squared_gaps(self.view.from_image(xy), reach)

    def without(self, xy: np.ndarray, radius: float) -> Sight:
        """This sight with each point barred from within ``radius`` image pixels of ``xy``."""
        unaries = list(self.unaries)
        for point, carriers in zip(xy, self.stage.carriers, strict=True):
            for part, reach in carriers:
                near = self.squared_gaps(part, reach, point) < (radius * self.view.zoom) ** 2
                unaries[part] = np.where(near, FORBIDDEN, unaries[part])
        return Sight(self.stage, self.view, self.scene, unaries)

    def points(self, states: np.ndarray) -> np.ndarray:
        """``(poses, points, 2)`` image pixels for ``(poses, parts)`` states; NaN if unplaced."""
        xy = np.full((len(states), len(self.stage.carriers), 2), np.nan)
        for point, carriers in enumerate(self.stage.carriers):
            if carriers:
                ends = [self.scene.states[p].place(states[:, p], reach) for p, reach in carriers]
                xy[:, point] = ends[0] if len(ends) == 1 else _mean_of_placed(np.array(ends))
                lost = np.isnan(xy[:, point, 0])
                if (resting := self.stage.resting) and lost.any():
                    guesses = [resting.place(self.scene, states[lost], *one) for one in carriers]
                    xy[lost, point] = np.mean(guesses, axis=0)
        return self.view.to_image(xy)

    def clouds(self, marginals: Sequence[np.ndarray]) -> list[Cloud | None]:
        """Each point's marginal, pooled over its carriers; None where it has none."""
        clouds: list[Cloud | None] = []
        for carriers in self.stage.carriers:
            pieces = [self._cloud(marginals[part], part, reach) for part, reach in carriers]
            if len(pieces) > 1:
                xy, shares, hidden = map(np.concatenate, zip(*pieces, strict=True))
                if hidden.any():
                    # A shared end is in view as long as one of its parts is.
                    unseen = min(float(piece.shares @ piece.hidden) for piece in pieces)
                    for kind, total in ((hidden, unseen), (~hidden, max(1 - unseen, 0))):
                        shares[kind] *= total * len(pieces) / max(shares[kind].sum(), 1e-30)
                pieces = [Cloud(xy, shares / len(pieces), hidden)]
            clouds.append(pieces[0] if pieces else None)
        return clouds

    def _cloud(self, marginal: np.ndarray, part: int, reach: float) -> Cloud:
        states = self.scene.states[part]
        kept, shares, hidden = _likely(marginal.reshape(len(marginal), -1), states.hidden.ravel())
        return Cloud(self.view.to_image(states.place(kept, reach)), shares, hidden)


def _pull(squared_gaps: np.ndarray, stride: float) -> np.ndarray:
    """What a pin takes from the score of each state, by its squared distance in view pixels."""
    excess = np.nan_to_num(squared_gaps - np.nanmin(squared_gaps))
    return np.minimum(excess / (2 * (_PIN_SPREAD * stride) ** 2), 1e4, dtype=np.float32)


@brief_kernel
def _likely(marginal: np.ndarray, hidden: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The flat states worth keeping, their shares, and which are hidden; ``hidden`` is by row."""
    rows, width = marginal.shape
    top, seen_top = np.float32(0), np.float32(0)
    for row in range(rows):
        row_top = largest(marginal[row])
        top, seen_top = max(top, row_top), seen_top if hidden[row] else max(seen_top, row_top)
    kept, count = np.empty(marginal.size, np.int64), 0
    for row in range(rows):
        # Where the part would be if seen still matters when it is almost surely hidden.
        floor = np.float32(_FAINT * (top if hidden[row] else seen_top))
        for column in range(width):
            if marginal[row, column] > floor:
                kept[count] = row * width + column
                count += 1
    shares, unseen = np.empty(count, np.float32), np.empty(count, np.bool_)
    for i in range(count):
        row, column = divmod(kept[i], width)
        shares[i], unseen[i] = marginal[row, column], hidden[row]
    return kept[:count], shares, unseen


def _mean_of_placed(ends: np.ndarray) -> np.ndarray:
    placed = np.isfinite(ends).sum(axis=0)
    return np.nansum(ends, axis=0) / np.where(placed, placed, np.nan)
