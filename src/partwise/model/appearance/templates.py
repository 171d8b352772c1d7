"""Linear templates, scored at every cell of a grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np

from partwise.features.levels import Features, Level, gather
from partwise.model.appearance.whitening import Background
from partwise.model.states import Grid
from partwise.model.terms import EncodedView, Estimate
from partwise.support.compiled import kernel
from partwise.support.lazy import cached_property

#: Cells described at once: enough for an efficient product, few enough to stay in cache.
_BLOCK = 512
#: A cell with less probability than this adds nothing to a float32 sum that is near one.
_NO_MASS = 1e-7
_BACKGROUND_CELLS = 6000


@dataclass(frozen=True, eq=False)
class Templates:
    """One template, ending in a bias, for each type of each part.

    States lie on the first level's grid. Coarser levels are scored on their own grids, and the
    scores interpolated, which costs far less than interpolating their features.

    Attributes
    ----------
    types
        How many types each part has.
    hideable
        Whether each part's last type is its hidden one.
    shrinkage
        The share of the mean variance added to the background's covariance before inverting it.
    """

    features: Features
    types: tuple[int, ...]
    hideable: tuple[bool, ...]
    shrinkage: float = 0.1

    @cached_property
    def _spans(self) -> list[tuple[Level, slice]]:
        levels = self.features.levels
        ends = pairwise(accumulate((level.length for level in levels), initial=0))
        return [(level, slice(*span)) for level, span in zip(levels, ends, strict=True)]

    @property
    def length(self) -> int:
        """The number of weights in one template."""
        return self._spans[-1][1].stop + 1

    @property
    def size(self) -> int:
        return sum(self.types) * self.length

    @property
    def stride(self) -> int:
        return self._spans[0][0].stride

    @cached_property
    def multiple(self) -> int:
        return int(np.lcm.reduce([level.stride for level, _ in self._spans]))

    def encode(self, pixels: np.ndarray) -> EncodedView:
        return self.from_maps(self.features.extract(pixels))

    def from_maps(self, maps: Sequence[np.ndarray]) -> EncodedView:
        return EncodedView(grids(self.types, self.hideable, *maps[0].shape[:2], self.stride), maps)

    def scores(self, weights: np.ndarray, encoded: EncodedView) -> list[np.ndarray]:
        templates = weights.reshape(-1, self.length)
        _, rows, columns = encoded.states[0].shape
        scores = np.empty((len(templates), rows, columns), np.float32)
        for (level, at), cells in zip(self._spans, encoded.features, strict=True):
            _add_scores(
                scores,
                cells,
                templates,
                at.start,
                level.taps,
                level.dilation,
                _enlarger(cells.shape[0], rows),
                _enlarger(cells.shape[1], columns),
            )
        return encoded.by_part(scores)

    def expected(self, encoded: EncodedView, marginals: Sequence[np.ndarray]) -> np.ndarray:
        mass = np.concatenate(marginals)
        _, rows, columns = mass.shape
        features = np.empty((len(mass), self.length), np.float32)
        features[:, -1] = mass.sum(axis=(1, 2))
        for (level, at), cells in zip(self._spans, encoded.features, strict=True):
            features[:, at] = _sum_descriptors(
                mass,
                cells,
                level.taps,
                level.dilation,
                _enlarger(cells.shape[0], rows),
                _enlarger(cells.shape[1], columns),
            )
        return features.ravel()

    def estimate(
        self, observed: np.ndarray, encoded_views: Sequence[EncodedView], rng: np.random.Generator
    ) -> Estimate:
        count = max(_BACKGROUND_CELLS, 3 * self.length) // len(encoded_views) + 1
        samples = np.concatenate([self._sample(one, count, rng) for one in encoded_views])
        background = Background(samples, self.shrinkage)
        weights = background.templates(observed.reshape(-1, self.length))
        return Estimate(weights.ravel(), np.zeros(self.size), background.basis)

    def _sample(self, encoded: EncodedView, count: int, rng: np.random.Generator) -> np.ndarray:
        """The descriptors of random cells."""
        _, rows, columns = encoded.states[0].shape
        y, x = rng.integers(rows, size=count), rng.integers(columns, size=count)
        descriptors = []
        for (level, _), cells in zip(self._spans, encoded.features, strict=True):
            height, width, _ = cells.shape
            shares = _enlarger(height, rows)[y, :, None] * _enlarger(width, columns)[x, None, :]
            everywhere = gather(
                cells, np.arange(height * width), level.taps, level.taps, level.dilation
            )
            descriptors.append(shares.reshape(count, -1) @ everywhere)
        return np.hstack(descriptors)


@lru_cache(256)
def grids(
    types: tuple[int, ...], hideable: tuple[bool, ...], rows: int, columns: int, stride: int
) -> tuple[Grid, ...]:
    """Each part's states in a view of so many cells."""
    pairs = zip(types, hideable, strict=True)
    return tuple(Grid(count, rows, columns, stride, hides) for count, hides in pairs)


@lru_cache(256)
def _enlarger(coarse: int, fine: int) -> np.ndarray:
    """The ``(fine, coarse)`` matrix of linear interpolation between grids of one extent."""
    positions = np.clip((np.arange(fine) + 0.5) * coarse / fine - 0.5, 0, coarse - 1)
    return np.maximum(1 - np.abs(positions[:, None] - np.arange(coarse)), 0).astype(np.float32)


@kernel
def _add_scores(
    scores: np.ndarray,
    feature_map: np.ndarray,
    templates: np.ndarray,
    offset: int,
    taps: int,
    dilation: int,
    down: np.ndarray,
    across: np.ndarray,
) -> None:
    """Add one level, whose weights start at ``offset``. The first level starts from the bias."""
    count, fine_rows, fine_columns = scores.shape
    rows, columns, channels = feature_map.shape
    weights = np.empty((count, taps * taps * channels), np.float32)
    for template in range(count):
        source, target = templates[template, offset:], weights[template]
        for i in range(len(target)):
            target[i] = source[i]
        if offset == 0:
            scores[template].fill(source[-1])
    same_grid = rows == fine_rows and columns == fine_columns
    own = scores.reshape(count, -1) if same_grid else np.zeros((count, rows * columns), np.float32)
    # Each row of each template meets each row of cells once, and the results are shifted into
    # place: a third of the copying that whole windows would take, and a squarer product.
    strips, area = weights.reshape(count * taps, -1), rows * columns
    for start in range(0, area, _BLOCK):
        end = min(start + _BLOCK, area)
        if taps == 1:
            windows = feature_map.reshape(area, -1)[start:end]
        else:
            windows = gather(feature_map, np.arange(start, end), 1, taps, dilation)
        block = np.dot(strips, windows.T)
        for strip in range(len(strips)):
            template, tap = divmod(strip, taps)
            lift = (tap - taps // 2) * dilation * columns
            first, last = max(start, lift), min(end, area + lift)
            if first < last:
                target, source = own[template, first - lift :], block[strip, first - start :]
                for cell in range(last - first):
                    target[cell] += source[cell]
    if same_grid:
        return
    widened = np.dot(own.reshape(-1, columns), across.T).reshape(count, rows, fine_columns)
    for y in range(fine_rows):
        for row in range(rows):
            share = down[y, row]
            if share > 0:
                for template in range(count):
                    target, source = scores[template, y], widened[template, row]
                    for x in range(fine_columns):
                        target[x] += share * source[x]


@kernel
def _sum_descriptors(
    mass: np.ndarray,
    feature_map: np.ndarray,
    taps: int,
    dilation: int,
    down: np.ndarray,
    across: np.ndarray,
) -> np.ndarray:
    """The transpose of `_add_scores`, which visits only the cells that hold mass."""
    count, fine_rows, fine_columns = mass.shape
    rows, columns, channels = feature_map.shape
    if rows == fine_rows and columns == fine_columns:
        own = mass.reshape(count, -1)
    else:
        shortened = np.zeros((count, rows, fine_columns), np.float32)
        for y in range(fine_rows):
            for row in range(rows):
                share = down[y, row]
                if share > 0:
                    for template in range(count):
                        for x in range(fine_columns):
                            shortened[template, row, x] += share * mass[template, y, x]
        own = np.dot(shortened.reshape(-1, fine_columns), across).reshape(count, -1)

    held = np.zeros(rows * columns, np.float32)
    for template in range(count):
        for cell in range(len(held)):
            held[cell] += abs(own[template, cell])
    occupied = np.flatnonzero(held > _NO_MASS)
    total = np.zeros((count, taps * taps * channels), np.float32)
    for start in range(0, len(occupied), _BLOCK):
        cells = occupied[start : start + _BLOCK]
        shares = np.empty((count, len(cells)), np.float32)
        for template in range(count):
            for i in range(len(cells)):
                share = own[template, np.uint64(cells[i])]
                shares[template, i] = share if abs(share) > 1e-20 else 0
        block = np.dot(shares, gather(feature_map, cells, taps, taps, dilation))
        flat_total, flat_block = total.reshape(-1), block.reshape(-1)
        for i in range(len(flat_total)):
            flat_total[i] += flat_block[i]
    return total
