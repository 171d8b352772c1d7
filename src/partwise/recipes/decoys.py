"""Drawn pictures with no object, since users seldom supply real ones, and their scores."""

from functools import partial

import cv2
import numpy as np

from partwise.data.workers import Mapper
from partwise.model.locator import Locator

DECOYS = 6


def decoy_scores(locator: Locator, size: np.ndarray, seed: int, mapper: Mapper) -> list[float]:
    """The best score in each of a few pictures of clutter, of about this width and height."""
    width, height = np.minimum(size, 1000).astype(int) + 1
    shape = (height, width, 3) if locator.colour else (height, width)
    return list(mapper(partial(_best_score, locator, shape, seed), range(DECOYS)))


def _best_score(locator: Locator, shape: tuple[int, ...], seed: int, number: int) -> float:
    pixels = clutter(shape, np.random.default_rng([seed, 2, number]))
    return locator.look(pixels).findings(1)[0].score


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
