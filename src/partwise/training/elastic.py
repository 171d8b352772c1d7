"""Elastic augmentation: moving each point, and the pixels around it, a little on its own."""

from dataclasses import dataclass

import cv2
import numpy as np

#: The displacement is computed every so many pixels, and interpolated.
_STEP = 8


@dataclass(frozen=True, eq=False)
class Deformation:
    """A smooth field that pushes the pixels within about ``reach`` of each of some ``points``."""

    points: np.ndarray
    pushes: np.ndarray
    reach: float

    def move(self, xy: np.ndarray) -> np.ndarray:
        """Where points land."""
        moved = xy
        for _ in range(5):
            moved = xy - self._source_offsets(moved)
        return moved

    def warp(self, pixels: np.ndarray) -> np.ndarray:
        """The deformed pixels, whose sides divide by 8."""
        height, width = pixels.shape[:2]
        grid = np.mgrid[: height // _STEP, : width // _STEP][::-1].transpose(1, 2, 0)
        offsets = self._source_offsets(grid * _STEP + (_STEP - 1) / 2)
        sources = cv2.resize(offsets.astype(np.float32), (width, height))
        sources[..., 0] += np.arange(width, dtype=np.float32)
        sources[..., 1] += np.arange(height, dtype=np.float32)[:, None]
        return cv2.remap(pixels, sources, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)

    def _source_offsets(self, places: np.ndarray) -> np.ndarray:
        (x, y), scale = np.moveaxis(places[..., None], -2, 0), -0.5 / self.reach**2
        weights = np.exp(scale * ((x - self.points[:, 0]) ** 2 + (y - self.points[:, 1]) ** 2))
        return weights @ self.pushes / np.maximum(np.linalg.norm(weights, axis=-1)[..., None], 1)
