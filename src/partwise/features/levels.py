"""Feature maps, and the descriptors that a template reads from them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from partwise.support.compiled import kernel


class Level(NamedTuple):
    """A map of ``channels`` values every ``stride`` pixels, read ``taps`` x ``taps`` at a time.

    Cell ``[row, column]`` is centred on pixel ``stride * (column, row) + (stride - 1) / 2``.
    Taps are ``dilation`` cells apart, and ``taps`` is odd.
    """

    stride: int
    channels: int
    taps: int = 3
    dilation: int = 1

    @property
    def length(self) -> int:
        """The length of one descriptor."""
        return self.channels * self.taps**2


class Features(Protocol):
    """A fixed function from pixels to feature maps."""

    @property
    def levels(self) -> tuple[Level, ...]: ...

    def extract(self, pixels: np.ndarray) -> Sequence[np.ndarray]:
        """One contiguous ``(rows, columns, channels)`` float32 map per level.

        ``pixels`` is uint8, grey or RGB, with sides that divide by every level's stride.
        """


@kernel
def gather(
    feature_map: np.ndarray, cells: np.ndarray, tall: int, wide: int, dilation: int
) -> np.ndarray:
    """The ``tall`` x ``wide`` taps around flat ``cells``, one cell per row; zero beyond the map."""
    rows, columns, channels = feature_map.shape
    descriptors = np.empty((len(cells), tall * wide * channels), np.float32)
    source, target = feature_map.reshape(-1), descriptors.reshape(-1)
    up, back = tall // 2 * dilation, wide // 2 * dilation
    # Unsigned indices spare the checks for negative ones, so the copies vectorise.
    to = np.uint64(0)
    for cell in cells:
        row, column = divmod(cell, columns)
        # Neighbouring taps that are all on the map are copied as one run.
        together = wide if dilation == 1 and back <= column < columns - back else 1
        run = np.uint64(together * channels)
        for y in range(row - up, row + up + 1, dilation):
            for x in range(column - back, column + back + 1, dilation * together):
                if 0 <= y < rows and 0 <= x < columns:
                    start = np.uint64((y * columns + x) * channels)
                    for i in range(run):
                        target[to + i] = source[start + i]
                else:
                    for i in range(run):
                        target[to + i] = 0
                to += run
    return descriptors
