"""Finding images that are copies of each other: renamed, recoded or resized.

Frames from a fixed camera may differ only in one small animal, so a copy must match everywhere,
not on average. Previews rule out nearly every pair, and the few that are left are read again.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import cv2
import numpy as np

from partwise.data.labels import LabelledImage, Labels
from partwise.data.transforms import View
from partwise.media.images import read_images
from partwise.media.pyramid import ImagePyramid
from partwise.support.threads import threads

_PREVIEW = 128
_COARSE = 16
#: The most grey levels by which the coarse previews of a copy differ, in root mean square.
_COARSE_LEVELS = 7
#: Recoding moves a smoothed pixel by up to this many grey levels, and by more at an edge.
_LEVELS = 8
#: How many earlier images one image is compared with in full.
_TRIES = 2


def preview(pyramid: ImagePyramid, side: int = _PREVIEW, oversampling: int = 2) -> np.ndarray:
    """The whole image as a ``(side, side)`` grey thumbnail, whatever its own size and shape."""
    drawn, size = oversampling * side, np.array(pyramid.size)
    pixels = pyramid.draw(View.around((size - 1) / 2, np.diag(drawn / size), (drawn, drawn)))
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return _resized(grey, (side, side))


def duplicate_pairs(labels: Labels, previews: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """``(earlier, later)`` indices of copies, given each image's `preview`; one pair per copy."""

    def confirm(job: tuple[int, list[int]]) -> list[tuple[int, int]]:
        later, candidates = job
        sources = [labels.images[index].source for index in (later, *candidates)]
        greys = read_images(sources, colour=False)
        own = next(greys)
        copied = (n for n, other in zip(candidates, greys, strict=True) if _is_copy(own, other))
        return [(earlier, later) for earlier in islice(copied, 1)]

    with threads() as mapper:
        return [pair for found in mapper(confirm, _shortlists(labels, previews)) for pair in found]


def _shortlists(labels: Labels, previews: Sequence[np.ndarray]) -> Iterator[tuple[int, list[int]]]:
    """Each image whose preview matches earlier ones, with the likeliest of those."""
    coarse = np.array([_resized(one, (_COARSE,) * 2).ravel() for one in previews], np.float32) - 128
    norms = (coarse**2).sum(axis=1)
    smooth = np.array([_smoothed(one) for one in previews])
    shapes = np.array([_shape(image) for image in labels])
    for later in range(1, len(coarse)):
        distances = norms[:later] + norms[later] - 2 * (coarse[:later] @ coarse[later])
        close = np.flatnonzero(distances < (_COARSE * _COARSE_LEVELS) ** 2)
        close = close[np.argsort(np.abs(shapes[close] - shapes[later]).sum(axis=1), kind="stable")]
        if matching := list(islice(_matching(smooth, later, close), _TRIES)):
            yield later, matching


def _shape(image: LabelledImage) -> np.ndarray:
    """A few numbers that a copy's labels share at any size: the directions of its corner points."""
    xy = np.concatenate([one.xy[one.located] for one in image.instances] or [np.zeros((0, 2))])
    corners = np.r_[xy.min(axis=0), xy.max(axis=0)] if len(xy) else np.zeros(4)
    return corners / (np.linalg.norm(corners) or 1)


def _matching(smooth: np.ndarray, later: int, candidates: np.ndarray) -> Iterator[int]:
    """Those of the candidates whose smoothed previews match that of ``later`` everywhere."""
    if not len(candidates):
        return
    flat, own = smooth.reshape(len(smooth), -1), smooth[later].ravel().astype(np.float32)
    allowed = _allowance(smooth[later], resized=True).ravel()
    while len(candidates):
        first, candidates = candidates[0], candidates[1:]
        change = (flat[first] - own) / allowed
        if np.abs(change).max() <= 1:
            yield int(first)
        # Where one frame differs most, others do too: this spares comparing every pair.
        for pixel in (change.argmin(), change.argmax()):
            candidates = candidates[np.abs(flat[candidates, pixel] - own[pixel]) <= allowed[pixel]]


def _is_copy(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two grey images match everywhere."""
    resized = first.shape != second.shape
    height, width = map(min, first.shape, second.shape)
    if resized:  # Quick ways of shrinking leave the finest detail aliased.
        height, width = height // 2 + 1, width // 2 + 1
    first, second = (_smoothed(_resized(one, (width, height))) for one in (first, second))
    change = cv2.absdiff(first, second)
    return all((change <= _allowance(one, resized)).all() for one in (first, second))


def _allowance(smooth: np.ndarray, resized: bool) -> np.ndarray:
    """The grey levels by which each pixel of a copy may differ. Resizing also shifts edges."""
    reach, share = (7, 0.5) if resized else (3, 0.1)
    contrast = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((reach, reach), np.uint8))
    # In dim footage, the whole animal may stand out by only a few levels.
    levels = min(_LEVELS, 2 + int(np.ptp(smooth)) / 8)
    return cv2.convertScaleAbs(contrast, alpha=share, beta=levels)


def _resized(grey: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


def _smoothed(grey: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(grey, (7, 7), 1.5)
