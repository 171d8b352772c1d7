"""An explicit feature map for the RBF kernel between HOG cells (Rahimi and Recht's features)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from partwise.features.hog import BINS, BLOCKS, CHANNELS

_CELLS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Fourier:
    """Maps each cell so that dot products approximate ``exp(-|a - b|^2 / (2 width^2))``.

    A linear template on mapped cells is then a kernel machine, the kernel between two rectangles
    being the sum of their cells' RBF kernels, and inference does not change.

    Attributes
    ----------
    frequencies : (CHANNELS, channels) array
    phases : (channels,) array
    """

    frequencies: np.ndarray
    phases: np.ndarray

    @staticmethod
    def draw(channels: int, width: float, rng: np.random.Generator) -> Fourier:
        """A map whose ``channels`` come in four groups that half a turn reverses, as HOG's do."""
        half = BLOCKS // 2, channels // BLOCKS
        drawn, phases = (
            rng.normal(0, 1 / width, (BLOCKS, BINS, *half)),
            rng.uniform(0, 2 * np.pi, half),
        )
        frequencies = np.concatenate([drawn, drawn[::-1, :, ::-1]], axis=2)
        return Fourier(
            frequencies.reshape(CHANNELS, -1).astype(np.float32),
            np.concatenate([phases, phases[::-1]], None).astype(np.float32),
        )

    @property
    def unit(self) -> float:
        """What one step of the int8 values is worth."""
        return float(np.sqrt(2 / len(self.phases)) / 127)

    def apply(self, cells: np.ndarray) -> np.ndarray:
        """``(n, channels)`` int8 for ``(n, CHANNELS)`` int8 cells."""
        mapped = np.empty((len(cells), len(self.phases)), np.int8)
        for start in range(0, len(cells), _CELLS_AT_ONCE):
            some = slice(start, start + _CELLS_AT_ONCE)
            mapped[some] = np.rint(127 * np.cos(cells[some] @ self.frequencies + self.phases))
        return mapped
