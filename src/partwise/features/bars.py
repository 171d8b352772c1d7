"""The bar response of Ramanan and Sminchisescu: the weaker of a rectangle's two long edges."""

import cv2
import numpy as np

from partwise.data.compiled import kernel
from partwise.inference.semiring import f32, log32

#: In grey levels. A bar is often no lighter or darker than both its flanks, and log 0 is no use.
FAINT = 4.0


def bar_responses(pixels: np.ndarray, boxes: np.ndarray, angles: int, stride: int) -> np.ndarray:
    """``log(1 + bar / FAINT)`` for each box, as ``[box, angle, row, column]`` float32.

    With L and R the box's mean less that of the equal box on its left and its right,
    ``bar = max(0, min(L, R), min(-L, -R))``: equation (24) in both polarities. Colour pixels
    give their strongest channel's. Beyond the view lies its mean colour.

    Parameters
    ----------
    boxes : (n, 3) array
        Each rectangle's length, width, and sideways shift in pixels. It starts at a cell's centre and runs at the angle
        ``2 pi t / angles`` from x towards y.
    """
    height, width = pixels.shape[:2]
    channels = pixels.size // (height * width)
    mean = np.round(cv2.mean(pixels)).astype(np.int32)
    responses = np.empty((len(boxes), angles, height // stride, width // stride), np.float32)
    corners = np.array([[0, width - 1, 0, width - 1], [0, 0, height - 1, height - 1]])
    for t in range(angles):
        cos, sin = np.cos(2 * np.pi * t / angles), np.sin(2 * np.pi * t / angles)
        turn = np.array([[cos, sin], [-sin, cos]])
        turned = turn @ corners
        matrix = np.column_stack([turn, -turned.min(axis=1)])
        size = np.ceil(np.ptp(turned, axis=1)).astype(int) + 1
        level = cv2.warpAffine(pixels, matrix, size.tolist(), borderValue=mean.tolist())
        sums = _integral(level.reshape(size[1], size[0], channels), mean)
        _respond(sums, matrix, np.asarray(boxes, float), stride, responses, t)
    return responses


@kernel
def _integral(pixels: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The sums of ``pixels - mean`` above and to the left of each pixel corner."""
    rows, columns, channels = pixels.shape
    sums = np.zeros((rows + 1, columns + 1, channels), np.int32)
    for y in range(rows):
        for c in range(channels):
            running = 0
            for x in range(columns):
                running += pixels[y, x, c] - mean[c]
                sums[y + 1, x + 1, c] = sums[y, x + 1, c] + running
    return sums


@kernel
def _respond(
    sums: np.ndarray, matrix: np.ndarray, boxes: np.ndarray, stride: int, out: np.ndarray, t: int
) -> None:
    """Fill ``out[:, t]`` from the integral of a view that ``matrix`` turned to lie along x."""
    height, width, channels = sums.shape
    _, _, rows, columns = out.shape
    flat = sums.reshape(-1)
    for box in range(len(boxes)):
        length, wide = max(round(boxes[box, 0]), 1), max(round(boxes[box, 1]), 1)
        plane = out[box, t]
        for row in range(rows):
            y = row * stride + (stride - 1) / 2
            for column in range(columns):
                x = column * stride + (stride - 1) / 2
                u = int(np.floor(matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] + 1))
                v = matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] + boxes[box, 2]
                side = int(np.floor(v + 1 - 1.5 * wide))
                start = np.uint64(min(max(u, 0), width - 1) * channels)
                end = np.uint64(min(max(u + length, 0), width - 1) * channels)
                a = np.uint64(min(max(side, 0), height - 1) * width * channels)
                b = np.uint64(min(max(side + wide, 0), height - 1) * width * channels)
                c = np.uint64(min(max(side + 2 * wide, 0), height - 1) * width * channels)
                d = np.uint64(min(max(side + 3 * wide, 0), height - 1) * width * channels)
                bar = 0
                for channel in range(np.uint64(channels)):
                    near, far = start + channel, end + channel
                    to_a, to_b = flat[a + far] - flat[a + near], flat[b + far] - flat[b + near]
                    to_c, to_d = flat[c + far] - flat[c + near], flat[d + far] - flat[d + near]
                    left, right = (to_c - to_b) - (to_b - to_a), (to_c - to_b) - (to_d - to_c)
                    bar = max(bar, min(left, right), -max(left, right))
                plane[row, column] = bar
        values, scale = plane.reshape(-1), f32(1 / (length * wide * FAINT))
        for i in range(len(values)):
            values[i] = log32(f32(1) + values[i] * scale)
