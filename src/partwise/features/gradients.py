"""Histograms of signed gradient orientation, with mean colour, at several cell sizes."""

from dataclasses import dataclass

import cv2
import numpy as np

from partwise.features.levels import Level
from partwise.support.compiled import kernel

f32 = np.float32
STRIDE = 4
ORIENTATIONS = 12
CHANNELS = ORIENTATIONS + 4
_COS = np.cos(np.arange(ORIENTATIONS // 2) * 2 * np.pi / ORIENTATIONS).astype(f32)
_SIN = np.sin(np.arange(ORIENTATIONS // 2) * 2 * np.pi / ORIENTATIONS).astype(f32)


@dataclass(frozen=True)
class Gradients:
    """Cells of 4 pixels, then twice as wide for each further entry of ``taps``.

    Each cell holds 12 orientations relative to the contrast around it, that contrast, and three
    values of colour.

    Attributes
    ----------
    noise
        The gradient, in grey levels across two pixels, below which contrast is not amplified.
    smoothed
        Coarser cells also hold the gradients of a smaller copy of the picture, which show shading
        rather than texture.
    """

    taps: tuple[int, ...] = (3, 3, 3)
    noise: float = 2.0
    smoothed: bool = False

    @property
    def levels(self) -> tuple[Level, ...]:
        coarse = 2 * CHANNELS if self.smoothed else CHANNELS
        return tuple(
            Level(STRIDE << octave, coarse if octave else CHANNELS, taps)
            for octave, taps in enumerate(self.taps)
        )

    def extract(self, pixels: np.ndarray) -> list[np.ndarray]:
        planes = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)
        channels = np.ascontiguousarray(planes).reshape(*planes.shape[:2], -1)
        return _describe(channels, len(self.taps), f32(self.noise), self.smoothed)


@kernel
def _describe(
    pixels: np.ndarray, octaves: int, noise: np.float32, smoothed: bool
) -> list[np.ndarray]:
    planes = _split(pixels)
    sums, maps = _pool_pixels(planes), []
    for octave in range(octaves):
        if octave:
            sums = _halve(sums)
        both = smoothed and octave > 0
        features = np.empty((sums.shape[1], sums.shape[2], CHANNELS << both), np.float32)
        _normalise(sums, noise, features.reshape(-1), features.shape[2])
        if both:
            planes = _shrink(planes)
            _normalise(_pool_pixels(planes), noise, features.reshape(-1)[CHANNELS:], 2 * CHANNELS)
        maps.append(features)
    return maps


@kernel
def _split(pixels: np.ndarray) -> np.ndarray:
    """``[row, column, colour]`` as ``[colour, row, column]``."""
    height, width, colours = pixels.shape
    if colours == 1:
        return pixels.reshape(1, height, width)
    planes, mixed = np.empty((3, height * width), np.uint8), pixels.reshape(-1)
    first, second, third = planes[0], planes[1], planes[2]
    for i in range(height * width):
        first[i], second[i], third[i] = mixed[3 * i], mixed[3 * i + 1], mixed[3 * i + 2]
    return planes.reshape(3, height, width)


@kernel
def _shrink(planes: np.ndarray) -> np.ndarray:
    """Each pixel the rounded mean of four."""
    colours, height, width = planes.shape
    shrunk = np.empty((colours, height // 2, width // 2), np.uint8)
    for colour in range(colours):
        for y in range(height // 2):
            upper, lower, line = planes[colour, 2 * y], planes[colour, 2 * y + 1], shrunk[colour, y]
            for x in range(len(line)):
                line[x] = (
                    upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2
                ) >> 2
    return shrunk


@kernel
def _pool_pixels(planes: np.ndarray) -> np.ndarray:
    """Mean oriented magnitude and colour under a tent two cells wide, as [channel, row, column]."""
    colours, height, width = planes.shape
    rows, columns, used = height // STRIDE, width // STRIDE, ORIENTATIONS + colours
    grey = np.empty((height + 2, width + 2), np.float32)
    for y in range(height + 2):
        source, line = planes[0, min(max(y - 1, 0), height - 1)], grey[y, 1:]
        for x in range(width):
            line[x] = source[x]
        grey[y, 0], line[width] = line[0], line[width - 1]

    sums = np.zeros((CHANNELS, rows, columns), np.float32)
    # A band is the pixel rows between two rows of cell centres. It ends one's tent, and starts
    # the next one's.
    band = np.empty((3, STRIDE, width), np.float32)
    votes = np.empty((used, STRIDE, width), np.float32)
    started = np.zeros((used, width), np.float32)
    ended = np.empty(width + STRIDE, np.float32)
    for row in range(rows + 1):
        for step in range(STRIDE):
            y = min(max(row * STRIDE + step - STRIDE // 2, 0), height - 1)
            above, left, right, below = grey[y, 1:], grey[y + 1], grey[y + 1, 2:], grey[y + 2, 1:]
            dx, dy, magnitude = band[0, step], band[1, step], band[2, step]
            for x in range(width):
                across, down = right[x] - left[x], below[x] - above[x]
                length = np.sqrt(across * across + down * down)
                scale = f32(1) / (length + f32(1e-6))
                dx[x], dy[x], magnitude[x] = across * scale, down * scale, length
            for colour in range(colours):
                source, line = planes[colour, y], votes[ORIENTATIONS + colour, step]
                for x in range(width):
                    line[x] = f32(source[x]) - f32(128)
        _vote(band.reshape(3, -1), votes.reshape(used, -1))
        for channel in range(used):
            a, b, c, d = votes[channel, 0], votes[channel, 1], votes[channel, 2], votes[channel, 3]
            earlier, line = started[channel], ended[STRIDE // 2 :]
            for x in range(width):
                rising = a[x] + f32(3) * b[x] + f32(5) * c[x] + f32(7) * d[x]
                line[x] = earlier[x] + f32(8) * (a[x] + b[x] + c[x] + d[x]) - rising
                earlier[x] = rising
            if row:
                ended[0] = ended[1] = line[0]
                line[width] = line[width + 1] = line[width - 1]
                cells = sums[channel, row - 1]
                for column in range(columns):
                    x = STRIDE * column
                    outer = ended[x] + ended[x + 7] + f32(3) * (ended[x + 1] + ended[x + 6])
                    inner = f32(5) * (ended[x + 2] + ended[x + 5])
                    middle = f32(7) * (ended[x + 3] + ended[x + 4])
                    cells[column] = (outer + inner + middle) * f32(1 / 1024)
    return sums


@kernel
def _vote(gradients: np.ndarray, votes: np.ndarray) -> None:
    """Magnitude times cos^6 of the angle to each orientation, where that cosine is positive."""
    dx, dy, magnitude = gradients[0], gradients[1], gradients[2]
    for bin_ in range(len(_COS)):
        cos, sin, along, against = _COS[bin_], _SIN[bin_], votes[bin_], votes[bin_ + len(_COS)]
        for x in range(len(dx)):
            aligned = cos * dx[x] + sin * dy[x]
            cube = aligned * aligned * aligned
            vote = magnitude[x] * cube * cube
            # The margin keeps denormal numbers, which are slow, out of the sums.
            along[x] = vote if aligned > f32(0.01) else f32(0)
            against[x] = vote if aligned < f32(-0.01) else f32(0)


@kernel
def _halve(sums: np.ndarray) -> np.ndarray:
    """Cells twice as wide, each a 1:3:3:1 blend of four along each axis."""
    channels, rows, columns = sums.shape
    halved = np.empty((channels, rows // 2, columns // 2), np.float32)
    line = np.empty(columns + 2, np.float32)
    for channel in range(channels):
        plane = sums[channel]
        for row in range(rows // 2):
            a, b = plane[max(2 * row - 1, 0)], plane[2 * row]
            c, d = plane[2 * row + 1], plane[min(2 * row + 2, rows - 1)]
            for x in range(columns):
                line[x + 1] = a[x] + d[x] + f32(3) * (b[x] + c[x])
            line[0], line[columns + 1] = line[1], line[columns]
            cells = halved[channel, row]
            for x in range(columns // 2):
                inner = line[2 * x + 1] + line[2 * x + 2]
                cells[x] = (line[2 * x] + line[2 * x + 3] + f32(3) * inner) * f32(1 / 64)
    return halved


@kernel
def _normalise(sums: np.ndarray, noise: np.float32, features: np.ndarray, step: int) -> None:
    """Write each cell's channels into flat ``features``, one cell every ``step`` values."""
    _, rows, columns = sums.shape
    energy = np.zeros((rows, columns), np.float32)
    flat_energy, flat_sums = energy.reshape(-1), sums.reshape(CHANNELS, -1)
    for bin_ in range(ORIENTATIONS):
        plane = flat_sums[bin_]
        for cell in range(len(plane)):
            flat_energy[cell] += plane[cell] * plane[cell]

    line, gain = np.empty(columns + 2, np.float32), np.empty(columns, np.float32)
    planar = np.empty((CHANNELS, columns), np.float32)
    for row in range(rows):
        above, middle, below = energy[max(row - 1, 0)], energy[row], energy[min(row + 1, rows - 1)]
        for x in range(columns):
            line[x + 1] = above[x] + middle[x] + below[x]
        line[0], line[columns + 1] = line[1], line[columns]
        for x in range(columns):
            gain[x] = f32(1) / (np.sqrt((line[x] + line[x + 1] + line[x + 2]) * f32(1 / 9)) + noise)
        for bin_ in range(ORIENTATIONS):
            for x in range(columns):
                planar[bin_, x] = np.sqrt(sums[bin_, row, x] * gain[x])
        for x in range(columns):
            planar[ORIENTATIONS, x] = sums[ORIENTATIONS, row, x] * f32(1 / 128)
            planar[ORIENTATIONS + 1, x] = sums[ORIENTATIONS + 1, row, x] * f32(1 / 32)
            planar[ORIENTATIONS + 2, x] = sums[ORIENTATIONS + 2, row, x] * f32(1 / 32)
            planar[ORIENTATIONS + 3, x] = np.sqrt(np.sqrt(middle[x]) * f32(1 / 32))
        for x in range(columns):
            values = features[(row * columns + x) * step :]
            for channel in range(CHANNELS):
                values[channel] = planar[channel, x]
