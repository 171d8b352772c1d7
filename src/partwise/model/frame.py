"""The mean shape, and the similarity that lays it over an object."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from partwise.data.compiled import kernel
from partwise.data.stored import stored
from partwise.data.transforms import View, similarity


class Placement(NamedTuple):
    """Where a frame lies in an image: its origin, pixels per unit, angle and handedness."""

    centre: np.ndarray
    size: float
    angle: float
    mirrored: bool

    def view(self, zoom: float, size: tuple[int, int], origin: np.ndarray) -> View:
        """The upright view with ``zoom`` pixels per unit and the frame's origin at ``origin``."""
        angle = self.angle if self.mirrored else -self.angle
        linear = similarity(zoom / self.size, angle, self.mirrored)
        return View(linear, origin - linear @ self.centre, size)


@stored("frame")
@dataclass(frozen=True, eq=False)
class Frame:
    """An object's own coordinates, in which it is about one unit across.

    Attributes
    ----------
    shape : (points, 2) array
    variances : (points,) array
        How far each point strays from ``shape``; the steadiest count most in aligning.
    scaling, turning
        The share, from 0 to 1, of an object's apparent size and angle that is taken as real.
        The rest is put down to its parts moving.
    twins
        For an object that faces either way, the point that each becomes in a mirror.
    """

    shape: np.ndarray
    variances: np.ndarray
    scaling: float = 1.0
    turning: float = 1.0
    twins: tuple[int, ...] = ()

    @cached_property
    def _weights(self) -> np.ndarray:
        return 1 / self.variances

    def place(self, xy: np.ndarray, expected_size: float, mirrored: bool) -> Placement:
        """Align to ``(points, 2)`` image pixels, NaN where unknown, discounting stray points."""
        if mirrored:
            xy = xy[list(self.twins)] * [-1, 1]
        x, y, size, angle = _align(
            xy, self.shape, self._weights, expected_size, self.scaling, self.turning
        )
        if mirrored:
            x, angle = -x, -angle
        return Placement(np.array([x, y]), size, angle, mirrored)

    def upright(self, xy: np.ndarray, view: View) -> np.ndarray:
        """Image points in a view, under the names that they have there."""
        return view.from_image(xy[..., list(self.twins), :] if view.mirrored else xy)


@kernel
def _align(
    xy: np.ndarray,
    shape: np.ndarray,
    weights: np.ndarray,
    expected_size: float,
    scaling: float,
    turning: float,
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
            size = expected_size * (apparent / expected_size) ** scaling
            angle = turning * np.arctan2(turn.imag, turn.real)
        factor = size * complex(np.cos(angle), np.sin(angle))
        centre = middle - factor * model_middle
        for k in range(len(xy)):
            laid = centre + factor * complex(shape[k, 0], shape[k, 1])
            stray = (abs(complex(xy[k, 0], xy[k, 1]) - laid) / size) ** 2
            trust[k] = 1 / (1 / weights[k] + stray / 4)
    return centre.real, centre.imag, size, angle
