"""Histograms of signed gradient orientation, with mean colour, at several cell sizes."""

from dataclasses import dataclass

import cv2
import numpy as np

from partwise.data.compiled import kernel
from partwise.data.stored import stored
from partwise.features.levels import Level

f32 = np.float32
ORIENTATIONS = 12
CHANNELS = ORIENTATIONS + 4
_COS = np.cos(np.arange(ORIENTATIONS // 2) * 2 * np.pi / ORIENTATIONS).astype(f32)
_SIN = np.sin(np.arange(ORIENTATIONS // 2) * 2 * np.pi / ORIENTATIONS).astype(f32)


@stored("gradients")
@dataclass(frozen=True)
class Gradients:
    """Cells of ``stride`` pixels, then twice as wide for each further entry of ``taps``.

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

    stride: int = 4
    taps: tuple[int, ...] = (3, 3, 3)
    dilations: tuple[int, ...] = (1, 1, 1)
    noise: float = 2.0
    smoothed: bool = False

    @property
    def levels(self) -> tuple[Level, ...]:
        coarse = 2 * CHANNELS if self.smoothed else CHANNELS
        return tuple(
            Level(self.stride << octave, coarse if octave else CHANNELS, taps, dilation)
            for octave, (taps, dilation) in enumerate(zip(self.taps, self.dilations, strict=True))
        )

    def extract(self, pixels: np.ndarray) -> list[np.ndarray]:
        planes = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)
        sums, noise = self._pool(planes), f32(self.noise)
        maps = [_normalise(sums, noise)]
        for _ in self.taps[1:]:
            sums = _halve(sums)
            maps.append(_normalise(sums, noise))
            if self.smoothed:
                planes = cv2.resize(planes, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
                maps[-1] = np.concatenate([maps[-1], _normalise(self._pool(planes), noise)], axis=2)
        return maps

    def _pool(self, planes: np.ndarray) -> np.ndarray:
        return _pool_pixels(planes.reshape(*planes.shape[:2], -1), self.stride)


@kernel
def _pool_pixels(planes: np.ndarray, stride: int) -> np.ndarray:
    """Mean oriented magnitude and colour under a tent two cells wide, as [channel, row, column]."""
    height, width, colours = planes.shape
    rows, columns = height // stride, width // stride
    used = ORIENTATIONS + colours
    tent = (1 - np.abs(np.arange(2 * stride) + 0.5 - stride) / stride).astype(np.float32) / stride
    margin = stride // 2
    grey = np.empty((height + 2, width + 2), np.float32)
    for y in range(height + 2):
        source, line = planes[min(max(y - 1, 0), height - 1)], grey[y]
        for x in range(width):
            line[x + 1] = source[x, 0]
        line[0], line[width + 1] = line[1], line[width]

    sums = np.zeros((CHANNELS, rows, columns), np.float32)
    # Each pixel row adds to the two cell rows whose tents cover it.
    upper = np.zeros((used, width + 2 * stride), np.float32)
    lower = np.zeros((used, width + 2 * stride), np.float32)
    dx, dy = np.empty(width, np.float32), np.empty(width, np.float32)
    magnitude = np.empty(width, np.float32)
    for band in range(rows + 1):
        for step in range(stride):
            y = min(max(band * stride + step - margin, 0), height - 1)
            above, left, right, below = grey[y, 1:], grey[y + 1], grey[y + 1, 2:], grey[y + 2, 1:]
            for x in range(width):
                across, down = right[x] - left[x], below[x] - above[x]
                magnitude[x] = np.sqrt(across * across + down * down)
                dx[x] = across / (magnitude[x] + f32(1e-6))
                dy[x] = down / (magnitude[x] + f32(1e-6))
            falling, rising = tent[stride + step], tent[step]
            for bin_ in range(ORIENTATIONS):
                sign = f32(1) if bin_ < ORIENTATIONS // 2 else f32(-1)
                cos, sin = sign * _COS[bin_ % len(_COS)], sign * _SIN[bin_ % len(_SIN)]
                ending, starting = upper[bin_, margin:], lower[bin_, margin:]
                for x in range(width):
                    aligned = cos * dx[x] + sin * dy[x]
                    cube = aligned * aligned * aligned if aligned > f32(0.01) else f32(0)
                    vote = magnitude[x] * cube * cube
                    ending[x] += falling * vote
                    starting[x] += rising * vote
            for colour in range(colours):
                ending = upper[ORIENTATIONS + colour, margin:]
                starting = lower[ORIENTATIONS + colour, margin:]
                source = planes[y]
                for x in range(width):
                    value = f32(source[x, colour]) - f32(128)
                    ending[x] += falling * value
                    starting[x] += rising * value
        if band:
            for channel in range(used):
                line, cells = upper[channel], sums[channel, band - 1]
                line[:margin] = line[margin]
                line[margin + width :] = line[margin + width - 1]
                for step in range(2 * stride):
                    weight, shifted = tent[step], line[step:]
                    for column in range(columns):
                        cells[column] += weight * shifted[np.uint64(column * stride)]
        upper, lower = lower, upper
        lower[:] = 0
    return sums


@kernel
def _halve(sums: np.ndarray) -> np.ndarray:
    """The same tents at twice the width."""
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
def _normalise(sums: np.ndarray, noise: np.float32) -> np.ndarray:
    _, rows, columns = sums.shape
    energy = np.zeros((rows, columns), np.float32)
    flat_energy, flat_sums = energy.reshape(-1), sums.reshape(CHANNELS, -1)
    for bin_ in range(ORIENTATIONS):
        plane = flat_sums[bin_]
        for cell in range(len(plane)):
            flat_energy[cell] += plane[cell] * plane[cell]

    features = np.empty((rows, columns, CHANNELS), np.float32)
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
            for channel in range(CHANNELS):
                features[row, x, channel] = planar[channel, x]
    return features
