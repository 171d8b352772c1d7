"""Learning the skin classifier, from the labels' own parts or from masks."""

from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from partwise.data.labels import Labels
from partwise.features.skin import Skin, chromaticity
from partwise.learning.margin.working_set import linear_svm
from partwise.media.folders import is_image, walk_files
from partwise.media.images import read_image
from partwise.support.errors import InputError
from partwise.training.augmentation import AugmentedSample
from partwise.training.sticks import Sticks

#: Pixels of each kind that the classifier is fitted to, and those drawn from each image.
_PIXELS, _DRAWN = 600, 200
#: Samples of skin colours, and of other colours.
Samples = tuple[np.ndarray, np.ndarray]


def skin_parts(sticks: Sticks, wanted: Sequence[str] | None) -> list[int]:
    """The parts that show skin: those named, or by default any called "head"."""
    if wanted is None:
        return [part for part, name in enumerate(sticks.names) if name.lower() == "head"]
    unknown = [name for name in wanted if name not in sticks.names]
    if unknown:
        raise InputError(f"--skin names {unknown[0]!r}. Use only: {', '.join(sticks.names)}.")
    return [sticks.names.index(name) for name in wanted]


def skin_from_parts(
    views: Iterable[AugmentedSample], segments: Iterable[np.ndarray], rng: np.random.Generator
) -> Skin | None:
    """The middles of each view's ``(n, 2, 2)`` sticks against the pixels outside all objects."""
    samples = []
    for view, sticks in zip(views, segments, strict=True):
        pixels = view.draw()
        ends = sticks[np.isfinite(sticks).all(axis=(1, 2))] @ (1, 1j)
        spots = rng.uniform(0.25, 0.75, _DRAWN) + 1j * rng.uniform(-0.15, 0.15, _DRAWN)
        inside = (ends[:, :1] + spots * (ends[:, 1:] - ends[:, :1])).ravel()
        inside = np.clip(np.c_[inside.real, inside.imag], 0, np.subtract(view.view.size, 1))
        outside = rng.integers(view.view.size, size=(_DRAWN, 2))
        for xy in (view.labelled, *view.others):
            low, high = np.nanmin(xy, axis=0), np.nanmax(xy, axis=0)
            reach = (high - low) / 2 + 0.1 * (high - low).max()
            outside = outside[(np.abs(outside - (low + high) / 2) > reach).any(axis=1)]
        x, y = np.rint(inside).astype(int).T
        samples.append((pixels[y, x], pixels[outside[:, 1], outside[:, 0]]))
    return _fit(samples, rng)


def skin_from_masks(labels: Labels, folder: str, rng: np.random.Generator) -> Skin:
    """From masks named like the labelled images, whatever the extension. Skin is not black."""
    masks = {path.stem.casefold(): path for path in walk_files(folder) if is_image(path)}
    samples = []
    for image in labels:
        path = masks.get(PureWindowsPath(image.source.name).stem.casefold())
        if path is not None and image.source.frame is None:
            samples.append(_masked(read_image(image.source, colour=True), path, rng))
    skin = _fit(samples, rng) if samples else None
    if skin is None:
        raise InputError(
            f"{folder} has no masks that show both skin and other colours. Name each like its "
            "image, and paint skin white on black."
        )
    return skin


def _masked(pixels: np.ndarray, path: Path, rng: np.random.Generator) -> Samples:
    mask = read_image(path, colour=False)
    if mask.shape != pixels.shape[:2]:
        raise InputError(
            f"The mask {path} is {mask.shape[1]}x{mask.shape[0]} but its image is "
            f"{pixels.shape[1]}x{pixels.shape[0]}. Save it at the image's size."
        )
    skin = mask > mask.max() // 2
    return _some(pixels[skin], _DRAWN, rng), _some(pixels[~skin], _DRAWN, rng)


def _some(colours: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return colours[rng.integers(len(colours), size=count)] if len(colours) else colours


def _fit(samples: Sequence[Samples], rng: np.random.Generator) -> Skin | None:
    """A linear SVM on chromaticity; None if either kind is missing, or all is one hue."""
    skin, other = (
        chromaticity(_some(np.concatenate(kind), _PIXELS, rng))
        for kind in zip(*samples, strict=True)
    )
    if not (len(skin) and len(other)) or (spread := np.r_[skin, other].std(axis=0).max()) < 1e-4:
        return None
    weights, bias = linear_svm(skin / spread, other / spread, 0.1)
    return Skin((weights / spread + bias).astype(np.float32))
