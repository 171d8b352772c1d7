"""Changes to a view's pixels that leave its labels true."""

import math

import cv2
import numpy as np

from partwise.data.compiled import brief_kernel

_LEVELS = np.linspace(0, 1, 256)


def relit(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The pixels under another exposure and tone curve."""
    gamma, gain = math.exp(0.2 * rng.normal()), math.exp(0.15 * rng.normal())
    curve = np.minimum(255 * gain * _LEVELS**gamma + 0.5, 255)
    return cv2.LUT(pixels, curve.astype(np.uint8))


def patch_over(pixels: np.ndarray, largest: float, rng: np.random.Generator) -> None:
    """Cover a few spots with other spots, so that no part can lean on one detail alone."""
    _patch_over(pixels.reshape(len(pixels), -1), pixels.shape[1], float(largest), rng)


@brief_kernel
def _patch_over(lines: np.ndarray, columns: int, largest: float, rng: np.random.Generator) -> None:
    rows, depth = len(lines), lines.shape[1] // columns
    for _ in range(rng.poisson(4)):
        height = int(min(rng.uniform(0.3, 1) * largest + 1, rows / 2))
        width = int(min(rng.uniform(0.3, 1) * largest + 1, columns / 2))
        y, x = rng.integers(0, rows - height), rng.integers(0, columns - width)
        v, u = rng.integers(0, rows - height), rng.integers(0, columns - width)
        patch = lines[v : v + height, u * depth : (u + width) * depth].copy()
        for row in range(height):
            target, source = lines[y + row, x * depth :], patch[row]
            for i in range(len(source)):
                target[i] = source[i]


def clutter(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A uint8 picture of nothing: overlapping shapes of every size, like a busy photograph."""
    height, width = shape[:2]
    canvas = np.full((height, width, 3), rng.integers(256), np.uint8)
    count = int(np.clip(height * width / 500, 20, 400))
    radii = np.sort(np.exp(rng.uniform(np.log(2), np.log(max(height, width, 8) / 3), count)))[::-1]
    colours = np.clip(rng.uniform(0, 255, (count, 1)) + rng.normal(0, 35, (count, 3)), 0, 255)
    centres = rng.uniform(0, [width, height], (count, 1, 2))
    corners = centres + radii[:, None, None] * rng.normal(size=(count, 4, 2))
    for i, (points, colour) in enumerate(
        zip(corners.astype(np.int32), colours.tolist(), strict=True)
    ):
        if i % 3:
            cv2.fillConvexPoly(canvas, points, colour)
        else:
            cv2.line(canvas, points[0].tolist(), points[1].tolist(), colour, int(radii[i] / 4) + 1)
    canvas = cv2.blur(canvas, (2, 2))
    return canvas if len(shape) == 3 else cv2.cvtColor(canvas, cv2.COLOR_RGB2GRAY)
