"""The appearance of fixed-size turned rectangles: HOG, the share of skin, and being hidden."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from partwise.data.compiled import kernel
from partwise.data.stored import stored
from partwise.features.fourier import Fourier
from partwise.features.hog import BINS, BLOCKS, CHANNELS, CLIP, Sheet, describe_cells
from partwise.features.skin import Skin
from partwise.model.candidates import Candidates, candidates, directions
from partwise.model.terms import Estimate, Scene

#: Brings a typical part's HOG to about unit length, like its other features.
_GAIN = 0.3
#: Lattices are repeated at these offsets, in cells along and across, to place parts more finely.
_OFFSETS = (0, 0.5j)
#: After a part's cells: the share of skin, its square, and whether the part is hidden.
_EXTRAS = 3
_CACHED_SIZES = 12
_NO_MASS = 1e-7
_BACKGROUND_POSES, _SHRINKAGE = 3000, 0.3


class CellMaps(NamedTuple):
    """A view's cells, sheet after sheet: their int8 values and their shares of skin."""

    values: np.ndarray
    skin: np.ndarray


@stored("rectangles")
@dataclass(frozen=True, eq=False)
class Rectangles:
    """A linear template for each part, scored at each of its candidates.

    A view offers every pose on the parts' lattices; training keeps only some of them.

    Attributes
    ----------
    boxes : (parts, 3) int array
        A cell's side in view pixels, and the number of cells along and across the part.
    turns : (parts, TURNS) bool array
        The `directions` from ``phase`` that each part may point in.
    skin
        None leaves both skin features at zero.
    lift
        A feature map applied to each cell, for the RBF kernel.
    """

    boxes: np.ndarray
    turns: np.ndarray
    phase: float
    hideable: tuple[bool, ...]
    skin: Skin | None = None
    lift: Fourier | None = None

    @property
    def multiple(self) -> int:
        return 2

    @property
    def _channels(self) -> int:
        return CHANNELS if self.lift is None else len(self.lift.phases)

    @property
    def _unit(self) -> np.float32:
        return np.float32(_GAIN * (CLIP / 127 if self.lift is None else self.lift.unit))

    @cached_property
    def spans(self) -> list[slice]:
        """Each part's slice of the weights."""
        lengths = self.boxes[:, 1] * self.boxes[:, 2] * self._channels + _EXTRAS
        return [slice(*ends) for ends in pairwise(accumulate(lengths.tolist(), initial=0))]

    @property
    def size(self) -> int:
        return self.spans[-1].stop

    def observe(self, pixels: np.ndarray) -> Scene:
        sheets, states = self._layout((pixels.shape[1], pixels.shape[0]))
        mask = np.zeros(pixels.shape[:2], bool) if self.skin is None else self.skin.mask(pixels)
        values, skin = describe_cells(pixels, mask, self.phase, sheets)
        return Scene(
            states, CellMaps(values if self.lift is None else self.lift.apply(values), skin)
        )

    @cached_property
    def _layouts(self) -> dict[tuple[int, int], tuple[list[Sheet], tuple[Candidates, ...]]]:
        return {}

    def _layout(self, size: tuple[int, int]) -> tuple[list[Sheet], tuple[Candidates, ...]]:
        """The lattices that cover a view, and each part's poses on them."""
        layout = self._layouts.get(size)
        if layout is None:
            sheets = self._sheets(size)
            layout = sheets, tuple(self._poses(p, sheets, size) for p in range(len(self.boxes)))
            if len(self._layouts) >= _CACHED_SIZES:
                self._layouts.clear()
            self._layouts[size] = layout
        return layout

    def _sheets(self, size: tuple[int, int]) -> list[Sheet]:
        sheets: list[Sheet] = []
        middle = complex(size[0] - 1, size[1] - 1) / 2
        for cell in np.unique(self.boxes[:, 0]).tolist():
            users = self.boxes[:, 0] == cell
            # A part that points the other way reads the same lattice backwards.
            for turn in np.unique(np.nonzero(self.turns[users])[1] % BINS).tolist():
                along = complex(directions(self.phase)[turn])
                cos, sin = abs(along.real), abs(along.imag)
                extent = np.array([[cos, sin], [sin, cos]]) @ size / cell
                columns, rows = (np.ceil(extent) + self.boxes[users, 1:].max(axis=0)).astype(int)
                for offset in _OFFSETS:
                    corner = middle + (offset - complex(columns - 1, rows - 1) / 2) * cell * along
                    first = sheets[-1].cells.stop if sheets else 0
                    sheets.append(Sheet(corner, cell * along, turn, int(rows), int(columns), first))
        return sheets

    def _poses(self, part: int, sheets: Sequence[Sheet], size: tuple[int, int]) -> Candidates:
        cell, along, across = self.boxes[part].tolist()
        found = []
        for turn in np.flatnonzero(self.turns[part]):
            for sheet in sheets:
                if sheet.turn == turn % BINS and round(abs(sheet.step)) == cell:
                    found.append((*_windows(sheet, along, across, size), turn))
        return Candidates(
            np.concatenate([centres for centres, _, _ in found]),
            np.repeat([turn for *_, turn in found], [len(one[0]) for one in found]).astype(
                np.int32
            ),
            np.concatenate([windows for _, windows, _ in found]),
            size,
            self.phase,
            cell / 2,
            self.hideable[part],
        )

    def _reversed(self, part: int, cells: np.ndarray) -> np.ndarray:
        """A part's cell values as they read after half a turn."""
        blocks = int(self.boxes[part, 1] * self.boxes[part, 2]) * BLOCKS
        return cells.reshape(blocks, -1)[::-1].ravel()

    def scores(self, weights: np.ndarray, scene: Scene) -> list[np.ndarray]:
        scores = []
        for part, at in enumerate(self.spans):
            states, own = candidates(scene, part), weights[at]
            score = np.zeros(states.shape, np.float32)
            if own.any():
                template = own[:-_EXTRAS] * self._unit
                both = np.stack([template, self._reversed(part, template)])
                both = both.reshape(2, self.boxes[part, 2], -1)
                _score(*scene.features, states.windows, states.turns, both, *own[-3:-1], score)
                score[len(states) :] = own[-1]
            scores.append(score)
        return scores

    def expected(self, scene: Scene, marginals: Sequence[np.ndarray]) -> np.ndarray:
        features = np.zeros(self.size, np.float32)
        for part, (at, mass) in enumerate(zip(self.spans, marginals, strict=True)):
            if mass.any():
                features[at] = self._sum(scene, part, mass)
        return features

    def _sum(self, scene: Scene, part: int, mass: np.ndarray) -> np.ndarray:
        states, (_, along, across) = candidates(scene, part), self.boxes[part]
        sums = np.zeros((2, across, along * self._channels), np.float32)
        share, square = _add_up(*scene.features, states.windows, states.turns, mass, sums)
        cells = (sums[0].ravel() + self._reversed(part, sums[1])) * self._unit
        return np.append(cells, np.array([share, square, mass[len(states) :].sum()], np.float32))

    def describe(self, scene: Scene, part: int, states: np.ndarray) -> np.ndarray:
        """``(n, features)`` for some of one part's visible states."""
        features = np.zeros(
            (len(states), self.spans[part].stop - self.spans[part].start), np.float32
        )
        own, (_, along, across) = candidates(scene, part), self.boxes[part]
        first, step = own.windows[states].T[:, :, None, None]
        cells = (first + step * np.arange(across)[:, None] + np.arange(along)).reshape(
            len(states), -1
        )
        values = scene.features.values[cells].reshape(len(states), along * across * BLOCKS, -1)
        backwards = own.turns[states] >= BINS
        values[backwards] = values[backwards, ::-1]
        features[:, :-_EXTRAS] = values.reshape(len(states), -1) * self._unit
        features[:, -3:-1] = scene.features.skin[cells].mean(axis=1)[:, None] ** [1, 2]
        return features

    def estimate(
        self, observed: np.ndarray, scenes: Sequence[Scene], rng: np.random.Generator
    ) -> Estimate:
        """Each part's linear discriminant between its labels and the scenes' candidates."""
        weights = np.zeros(self.size)
        for part, at in enumerate(self.spans):
            count = _BACKGROUND_POSES // len(scenes) + 1
            background = np.concatenate(
                [
                    self.describe(one, part, rng.integers(len(candidates(one, part)), size=count))
                    for one in scenes
                ]
            )[:, :-1]
            mean, covariance = background.mean(axis=0), np.cov(background.T)
            covariance += (_SHRINKAGE * np.diag(covariance).mean() + 1e-9) * np.eye(len(mean))
            hidden = float(np.clip(observed[at][-1], 1e-3, 1 - 1e-3))
            seen = observed[at][:-1] / (1 - hidden)
            template = np.linalg.solve(covariance, seen - mean)
            # A hidden part scores as a visible one that is as like background as like the labels.
            weights[at] = *template, template @ (seen + mean) / 2 + np.log(hidden / (1 - hidden))
        return Estimate(weights, np.zeros(self.size))


def _windows(
    sheet: Sheet, along: int, across: int, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The centres and `Candidates.windows` of a sheet's rectangles that are centred in a view."""
    rows, columns = np.ogrid[: sheet.rows - across + 1, : sheet.columns - along + 1]
    centres = (
        sheet.origin + (columns + (along - 1) / 2 + 1j * (rows + (across - 1) / 2)) * sheet.step
    )
    # A view thinner than a cell still keeps the poses nearest to it.
    beyond = np.maximum(
        np.abs(centres.real - (size[0] - 1) / 2) - size[0] / 2,
        np.abs(centres.imag - (size[1] - 1) / 2) - size[1] / 2,
    )
    inside = beyond <= max(beyond.min(), 0)
    first = (sheet.first + rows * sheet.columns + columns)[inside]
    windows = np.column_stack([first, np.full(len(first), sheet.columns)])
    return centres[inside].astype(np.complex64), windows.astype(np.int32)


@kernel
def _skin_share(skin: np.ndarray, first: int, step: int, rows: int, columns: int) -> np.float32:
    total = np.float32(0)
    for row in range(rows):
        for cell in range(np.uint64(first + row * step), np.uint64(first + row * step + columns)):
            total += skin[cell]
    return total / np.float32(rows * columns)


@kernel
def _score(
    values: np.ndarray,
    skin: np.ndarray,
    windows: np.ndarray,
    turns: np.ndarray,
    templates: np.ndarray,
    linear: np.float32,
    quadratic: np.float32,
    scores: np.ndarray,
) -> None:
    _, rows, length = templates.shape
    channels, flat, weights = values.shape[1], values.reshape(-1), templates.reshape(-1)
    for pose in range(len(windows)):
        first, step = windows[pose, 0], windows[pose, 1]
        share = _skin_share(skin, first, step, rows, length // channels)
        total = share * (linear + quadratic * share)
        for row in range(rows):
            source = np.uint64((first + row * step) * channels)
            own = np.uint64((row + (rows if turns[pose] >= BINS else 0)) * length)
            for i in range(np.uint64(length)):
                total += np.float32(flat[source + i]) * weights[own + i]
        scores[pose] = total


@kernel
def _add_up(
    values: np.ndarray,
    skin: np.ndarray,
    windows: np.ndarray,
    turns: np.ndarray,
    mass: np.ndarray,
    sums: np.ndarray,
) -> tuple[float, float]:
    """The transpose of `_score`."""
    _, rows, length = sums.shape
    channels, flat, out = values.shape[1], values.reshape(-1), sums.reshape(-1)
    linear, quadratic = 0.0, 0.0
    for pose in range(len(windows)):
        weight = mass[pose]
        if abs(weight) < _NO_MASS:
            continue
        first, step = windows[pose, 0], windows[pose, 1]
        share = _skin_share(skin, first, step, rows, length // channels)
        linear, quadratic = linear + weight * share, quadratic + weight * share * share
        for row in range(rows):
            source = np.uint64((first + row * step) * channels)
            own = np.uint64((row + (rows if turns[pose] >= BINS else 0)) * length)
            for i in range(np.uint64(length)):
                out[own + i] += weight * np.float32(flat[source + i])
    return linear, quadratic
