"""Feature maps, and the descriptors that a template reads from them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from partwise.data.compiled import kernel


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
def gather(feature_map: np.ndarray, cells: np.ndarray, taps: int, dilation: int) -> np.ndarray:
    """The descriptors at flat ``cells``, one per row; taps beyond the map read zero."""
    rows, columns, channels = feature_map.shape
    descriptors = np.empty((len(cells), taps * taps * channels), np.float32)
    source, target = feature_map.reshape(-1), descriptors.reshape(-1)
    reach = taps // 2 * dilation
    # Unsigned indices spare the checks for negative ones, so the copies vectorise.
    to, width = np.uint64(0), np.uint64(channels)
    for cell in cells:
        row, column = divmod(cell, columns)
        for y in range(row - reach, row + reach + 1, dilation):
            for x in range(column - reach, column + reach + 1, dilation):
                if 0 <= y < rows and 0 <= x < columns:
                    start = np.uint64((y * columns + x) * channels)
                    for channel in range(width):
                        target[to + channel] = source[start + channel]
                else:
                    for channel in range(width):
                        target[to + channel] = 0
                to += width
    return descriptors
