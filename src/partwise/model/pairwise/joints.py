"""Gaussian springs that need not lie along the axes, and that turn with an oriented parent."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from partwise.inference.windowed import Window, WindowLink
from partwise.model.states import Grid
from partwise.model.terms import Estimate
from partwise.support.lazy import cached_property


def into_frame(offsets: np.ndarray, angles: np.ndarray | float) -> np.ndarray:
    """``(..., 2)`` offsets as distances along, and to the side of, directions in radians."""
    cos, sin = np.cos(angles), np.sin(angles)
    x, y = offsets[..., 0], offsets[..., 1]
    return np.stack([x * cos + y * sin, y * cos - x * sin], axis=-1)


@dataclass(frozen=True)
class Bend:
    """A von Mises distribution over the child's angle less its parent's.

    Its weights are the free vector ``kappa * mu`` of equations (22) and (23), in which the
    conditional likelihood is concave, turned by ``rest`` and divided by `scales`.

    Attributes
    ----------
    rest, concentration
        The labels' mean angle in radians, and their kappa, about one over their variance.
    """

    rest: float
    concentration: float

    @staticmethod
    def fitted(angles: np.ndarray, blur: float) -> Bend:
        """The maximum-likelihood fit to angles that are each blurred by a variance ``blur`` > 0."""
        from scipy.optimize import brentq
        from scipy.special import i0e, i1e

        mean = np.exp(1j * angles).mean() * np.exp(-blur / 2)
        kappa = brentq(lambda kappa: i1e(kappa) / i0e(kappa) - abs(mean), 0, 2 + 2 / blur)
        return Bend(float(np.angle(mean)), float(kappa))

    @property
    def scales(self) -> np.ndarray:
        """Factors on the cosine and sine under which each varies by about one among the labels."""
        return max(self.concentration, 1.0) ** np.array([1, 0.5])

    @property
    def weights(self) -> np.ndarray:
        """The weights that stand for the labels' own distribution."""
        return np.array([min(self.concentration, 1.0), 0])

    def features(self, angles: np.ndarray) -> np.ndarray:
        turn = angles - self.rest
        return np.stack([np.cos(turn) - 1, np.sin(turn)], axis=-1) * self.scales

    def learned(self, weights: np.ndarray) -> tuple[float, float]:
        """The mean angle and kappa that ``weights`` stand for."""
        along, aside = weights * self.scales
        return self.rest + float(np.arctan2(aside, along)), float(np.hypot(along, aside))


@dataclass(frozen=True, eq=False)
class Joint:
    """A Gaussian on the child's offset in its parent's frame: equation (21) of the 2006 paper.

    With u the offset whitened by the labels, the features are ``u``, ``-u^2 / 2``, then
    ``-u_x u_y`` if ``full``, then the bend's. Their weights are the natural parameters.

    Attributes
    ----------
    rest, covariance : (2,) and (2, 2) arrays
        The labels' own, in view pixels.
    reach
        Offsets with ``|u|`` beyond this are forbidden. It must cover every labelled one.
    full
        Whether learning may tilt the spring.
    bend
        None for parts with no angle, whose frame is the view's.
    """

    rest: np.ndarray
    covariance: np.ndarray
    reach: float
    full: bool = True
    bend: Bend | None = None

    @property
    def size(self) -> int:
        return 4 + self.full + 2 * (self.bend is not None)

    @cached_property
    def _factor(self) -> np.ndarray:
        return np.linalg.cholesky(self.covariance)

    def whiten(self, offsets: np.ndarray) -> np.ndarray:
        """u for ``(n, 2)`` offsets in the parent's frame."""
        return (offsets - self.rest) @ np.linalg.inv(self._factor).T

    def covering(self, offsets: np.ndarray) -> Joint:
        """This joint, reaching at least as far as these ``(n, 2)`` offsets."""
        furthest = np.hypot(*self.whiten(offsets).T).max(initial=0) + 1e-6
        return replace(self, reach=max(self.reach, float(furthest)))

    def learned(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean offset and covariance that ``weights`` stand for, as far as `reach` allows."""
        tilt = weights[4] if self.full else 0
        stiffness, axes = np.linalg.eigh([[weights[2], tilt], [tilt, weights[3]]])
        covariance = (axes / np.maximum(stiffness, self.reach**-2)) @ axes.T
        mean = covariance @ weights[:2]
        mean *= self.reach / max(float(np.hypot(*mean)), self.reach)
        return self.rest + self._factor @ mean, self._factor @ covariance @ self._factor.T

    def _stretch_features(self, u: np.ndarray) -> np.ndarray:
        columns = [u, -(u**2) / 2, -u[:, :1] * u[:, 1:]]
        return np.hstack(columns[: 2 + self.full], dtype=np.float32)

    def _bend_features(self, angles: np.ndarray) -> np.ndarray:
        if self.bend is None:
            return np.zeros((len(angles), 0), np.float32)
        return self.bend.features(angles).astype(np.float32)

    @cached_property
    def _tables(self) -> dict[tuple[int, int], tuple[Window, np.ndarray, np.ndarray]]:
        return {}

    def _table(self, grid: Grid) -> tuple[Window, np.ndarray, np.ndarray]:
        """The window, its offsets' features, and the features of each pair of angles."""
        key = grid.types, grid.stride
        if key not in self._tables:
            angles = 2 * np.pi * np.arange(grid.types) / grid.types
            radius = int(self.reach * np.linalg.norm(self._factor, 2) / grid.stride) + 2
            square = np.indices((2 * radius + 1,) * 2).reshape(2, -1).T - radius
            offsets, stretches = [], []
            for angle in angles:
                cells = square + np.round(into_frame(self.rest, -angle) / grid.stride).astype(int)
                cells = np.vstack([[0, 0], cells[cells.any(axis=1)]])
                u = self.whiten(into_frame(cells * grid.stride, angle))
                distances = np.hypot(*u.T)
                kept = distances <= max(self.reach, distances[1:].min())
                kept[0] = True
                offsets.append(cells[kept, ::-1])
                stretches.append(u[kept])
            self._tables[key] = (
                Window(np.vstack(offsets), np.cumsum([0, *map(len, offsets)])),
                self._stretch_features(np.vstack(stretches)),
                self._bend_features((angles - angles[:, None]).ravel()),
            )
        return self._tables[key]

    def link(self, weights: np.ndarray, parent: Grid, child: Grid) -> WindowLink:
        window, stretches, bends = self._table(parent)
        stretch_weights, bend_weights = np.split(weights, [stretches.shape[1]])
        return WindowLink(
            window,
            stretches @ stretch_weights,
            (bends @ bend_weights).reshape(parent.types, child.types),
            (parent.rows, parent.columns),
            partial(_expected_features, stretches, bends),
        )

    def features(
        self, parent: Grid, child: Grid, parent_states: np.ndarray, child_states: np.ndarray
    ) -> np.ndarray:
        offsets, turns = relative_poses(parent, parent_states, child_states)
        return np.hstack([self._stretch_features(self.whiten(offsets)), self._bend_features(turns)])

    def estimate(self, observed: np.ndarray) -> Estimate:
        """The labels' own spring, which the attributes already describe."""
        bend = np.zeros(0) if self.bend is None else self.bend.weights
        weights = np.array([0, 0, 1, 1, *[0] * self.full, *bend], float)
        lower = np.full(self.size, -np.inf)
        lower[2:4] = 1e-3
        return Estimate(weights, weights, lower=lower)


def _expected_features(
    stretches: np.ndarray, bends: np.ndarray, offsets: np.ndarray, types: np.ndarray
) -> np.ndarray:
    return np.concatenate([offsets @ stretches, types.ravel() @ bends])


def relative_poses(
    grid: Grid, parent_states: np.ndarray, child_states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Children's ``(n, 2)`` offsets in their parents' frames, and their angles in those frames."""
    step, cells = 2 * np.pi / grid.types, grid.rows * grid.columns
    above, below = parent_states // cells * step, child_states // cells * step
    return into_frame(grid.place(child_states) - grid.place(parent_states), above), below - above
