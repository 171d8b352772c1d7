"""Affine transforms between an image and a view: a scaled, rotated or mirrored crop of it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from partwise.support.compiled import brief_kernel
from partwise.support.lazy import cached_property


@dataclass(frozen=True, eq=False)
class View:
    """A ``(width, height)`` canvas on which image point p lands at ``linear @ p + shift``."""

    linear: np.ndarray
    shift: np.ndarray
    size: tuple[int, int]

    @staticmethod
    def around(centre: np.ndarray, linear: np.ndarray, size: tuple[int, int]) -> View:
        """The view whose middle shows the image point ``centre``."""
        ((a, b), (c, d)), (x, y) = linear.tolist(), centre.tolist()
        shift = (size[0] - 1) / 2 - a * x - b * y, (size[1] - 1) / 2 - c * x - d * y
        return View(linear, np.array(shift), size)

    @staticmethod
    def whole(image_size: tuple[int, int], linear: np.ndarray, multiple: int) -> View:
        """The smallest view of a whole image whose sides divide by ``multiple``."""
        width, height = np.ceil(np.abs(linear) @ image_size / multiple - 1e-9).astype(int)
        size = int(max(width, 1) * multiple), int(max(height, 1) * multiple)
        return View.around((np.asarray(image_size) - 1) / 2, linear, size)

    @cached_property
    def zoom(self) -> float:
        """View pixels per image pixel."""
        (a, b), (c, d) = self.linear.tolist()
        return abs(a * d - b * c) ** 0.5

    @property
    def mirrored(self) -> bool:
        (a, b), (c, d) = self.linear.tolist()
        return a * d < b * c

    @cached_property
    def inverse(self) -> np.ndarray:
        """The matrix that takes displacements in the view to the image."""
        (a, b), (c, d) = self.linear.tolist()
        return np.array([[d, -b], [-c, a]]) / (a * d - b * c)

    def from_image(self, xy: np.ndarray) -> np.ndarray:
        return _affine(xy, self.linear, self.shift)

    def to_image(self, xy: np.ndarray) -> np.ndarray:
        return _affine(xy, self.inverse, self._origin)

    @cached_property
    def _origin(self) -> np.ndarray:
        return -self.inverse @ self.shift


def _affine(xy: np.ndarray, linear: np.ndarray, shift: np.ndarray) -> np.ndarray:
    moved = np.array(xy, float, order="C")
    _move(moved.reshape(-1, 2), *linear.ravel().tolist(), *shift.tolist())
    return moved


@brief_kernel
def _move(xy: np.ndarray, a: float, b: float, c: float, d: float, dx: float, dy: float) -> None:
    for i in range(len(xy)):
        x, y = xy[i, 0], xy[i, 1]
        xy[i, 0], xy[i, 1] = a * x + b * y + dx, c * x + d * y + dy


def similarity(zoom: float, angle: float = 0.0, mirror: bool = False) -> np.ndarray:
    """The matrix that flips x if ``mirror``, then turns from x towards y and enlarges."""
    cos, sin = zoom * math.cos(angle), zoom * math.sin(angle)
    return np.array([[-cos, -sin], [-sin, cos]] if mirror else [[cos, -sin], [sin, cos]])
