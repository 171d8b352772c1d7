"""The mean shape, and the similarity that lays it over an object."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from partwise.data.transforms import View, similarity
from partwise.support.compiled import brief_kernel, kernel
from partwise.support.lazy import cached_property

#: A spread so wide that it restrains nothing.
FREE = 100.0


class Alignment(NamedTuple):
    """The similarity that lays the mean shape on an object: origin, pixels per unit and angle."""

    centre: np.ndarray
    size: float
    angle: float
    mirrored: bool

    def view(self, zoom: float, size: tuple[int, int], origin: np.ndarray) -> View:
        """The upright view with ``zoom`` pixels per unit and the shape's origin at ``origin``."""
        angle = self.angle if self.mirrored else -self.angle
        linear = similarity(zoom / self.size, angle, self.mirrored)
        return View(linear, origin - linear @ self.centre, size)


@dataclass(frozen=True, eq=False)
class MeanShape:
    """The labels' mean shape, in coordinates in which it is about one unit across.

    Attributes
    ----------
    shape : (points, 2) array
    variances : (points,) array
        How far each point strays from ``shape``; the steadiest count most in aligning.
    size_spread, angle_spread
        How much the log size and the angle really vary. An apparent change is believed only as
        far as it stands out from the misfit, since moving parts also turn and stretch the fit.
    flip_indices
        For an object that faces either way: the index that each point has in a mirror image.
    """

    shape: np.ndarray
    variances: np.ndarray
    size_spread: float = FREE
    angle_spread: float = FREE
    flip_indices: tuple[int, ...] = ()

    @cached_property
    def _weights(self) -> np.ndarray:
        return 1 / self.variances

    def align(self, xy: np.ndarray, expected_size: float, mirrored: bool) -> Alignment:
        """Align to ``(points, 2)`` image pixels, NaN where unknown, discounting stray points."""
        if mirrored:
            xy = xy[list(self.flip_indices)] * [-1, 1]
        x, y, size, angle = _align(
            xy, self.shape, self._weights, expected_size, self.size_spread, self.angle_spread
        )
        if mirrored:
            x, angle = -x, -angle
        return Alignment(np.array([x, y]), size, angle, mirrored)

    def upright(self, xy: np.ndarray, view: View) -> np.ndarray:
        """Image points in a view, under the names that they have there."""
        return view.from_image(xy[..., list(self.flip_indices), :] if view.mirrored else xy)


@kernel
def _misfit(xy: np.ndarray, shape: np.ndarray) -> float:
    """The share of the points' variance that no similarity of the shape explains."""
    count, seen_sum, model_sum, cross, seen_power, model_power = 0, 0j, 0j, 0j, 0.0, 0.0
    for k in range(len(xy)):
        if not np.isnan(xy[k, 0]):
            seen, model = complex(xy[k, 0], xy[k, 1]), complex(shape[k, 0], shape[k, 1])
            count, seen_sum, model_sum = count + 1, seen_sum + seen, model_sum + model
            cross += seen * model.conjugate()
            seen_power, model_power = seen_power + abs(seen) ** 2, model_power + abs(model) ** 2
    shared = abs(count * cross - seen_sum * model_sum.conjugate()) ** 2
    powers = (count * seen_power - abs(seen_sum) ** 2) * (count * model_power - abs(model_sum) ** 2)
    return max(1 - shared / powers, 0.0)


@brief_kernel
def _align(
    xy: np.ndarray,
    shape: np.ndarray,
    weights: np.ndarray,
    expected_size: float,
    size_spread: float,
    angle_spread: float,
) -> tuple[float, float, float, float]:
    trust = weights.copy()
    centre, size, angle = 0j, expected_size, 0.0
    for _ in range(3):
        total, middle, model_middle = 0.0, 0j, 0j
        for k in range(len(xy)):
            if not np.isnan(xy[k, 0]):
                total += trust[k]
                middle += trust[k] * complex(xy[k, 0], xy[k, 1])
                model_middle += trust[k] * complex(shape[k, 0], shape[k, 1])
        middle, model_middle = middle * (1 / total), model_middle * (1 / total)
        turn, extent, model_extent = 0j, 0.0, 0.0
        for k in range(len(xy)):
            if not np.isnan(xy[k, 0]):
                seen = complex(xy[k, 0], xy[k, 1]) - middle
                model = complex(shape[k, 0], shape[k, 1]) - model_middle
                turn += trust[k] * seen * model.conjugate()
                extent += trust[k] * abs(seen) ** 2
                model_extent += trust[k] * abs(model) ** 2
        if min(extent / expected_size**2, model_extent) > 1e-6 * total:
            # The ratio of extents, unlike least squares, does not shrink for an unusual pose.
            apparent = np.sqrt(extent / model_extent)
            doubt = _misfit(xy, shape) / 4
            belief = size_spread**2 / (size_spread**2 + doubt)
            size = expected_size * (apparent / expected_size) ** belief
            belief = angle_spread**2 / (angle_spread**2 + doubt)
            angle = belief * np.arctan2(turn.imag, turn.real)
        factor = size * complex(np.cos(angle), np.sin(angle))
        centre = middle - factor * model_middle
        for k in range(len(xy)):
            laid = centre + factor * complex(shape[k, 0], shape[k, 1])
            stray = (abs(complex(xy[k, 0], xy[k, 1]) - laid) / size) ** 2
            trust[k] = 1 / (1 / weights[k] + stray / 4)
    return centre.real, centre.imag, size, angle
