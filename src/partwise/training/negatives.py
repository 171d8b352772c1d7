"""Images without the object: the user's own, and drawn clutter, since few users supply any."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from partwise.detector.scales import SearchScales
from partwise.media.folders import is_image, walk_files
from partwise.media.images import read_image
from partwise.media.pyramid import ImagePyramid
from partwise.model.parts import PartModel
from partwise.model.terms import EncodedView
from partwise.support.errors import InputError
from partwise.support.threads import Mapper

Shortlist = Callable[[EncodedView], EncodedView]


def background_files(folder: str | None) -> list[Path]:
    """The images in a folder of negatives, subfolders included."""
    files = [] if folder is None else [path for path in walk_files(folder) if is_image(path)]
    if folder is not None and not files:
        raise InputError(
            f"Found no images in {folder}. Give --negatives a folder of images without the object."
        )
    return files


def encode_backgrounds(
    files: Sequence[Path],
    model: PartModel,
    scales: SearchScales,
    colour: bool,
    mapper: Mapper,
    shortlist: Shortlist = lambda encoded: encoded,
) -> list[EncodedView]:
    """The images as a search would see them, at each of its scales in turn."""
    return list(mapper(partial(_encode, model, scales, colour, shortlist), enumerate(files)))


def _encode(
    model: PartModel,
    scales: SearchScales,
    colour: bool,
    shortlist: Shortlist,
    job: tuple[int, Path],
) -> EncodedView:
    number, path = job
    pyramid = ImagePyramid(read_image(path, colour=colour))
    views = scales.views(pyramid.size, model.appearance.multiple)
    return shortlist(model.appearance.encode(pyramid.draw(views[number % len(views)])))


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
