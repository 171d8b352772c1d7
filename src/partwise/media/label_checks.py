"""Recognising labels whose numbers cannot be pixels of their images."""

from collections.abc import Callable, Sequence

import numpy as np

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.support.errors import InputError

#: Images that have objects, each with its ``(width, height)``.
Sized = Sequence[tuple[LabelledImage, tuple[int, int]]]

IF_RESIZED = "Give --images the folder of the originals, or correct the labels."
#: An object at the edge leaves a few points outside; a copy of half the size, about three in four.
_STRAY_SHARE = 0.25
#: Labels that all lie within this share of each side from the origin may be in larger units.
_CORNER = 0.3
#: No object is found whose every position is within this many pixels of the origin.
_SPECK = 16
_FRACTION = 1.5
_FRACTIONS = "fractions of the image. Multiply x by its width and y by its height"
_INSPECTED_IMAGES = 7


def require_inside(labels: Labels, sized: Sized) -> None:
    """Refuse many points outside their images, or one further out than its image is long."""
    points = strays = 0
    far = []
    for image, size in sized:
        xy = np.concatenate([one.xy for one in image.instances])
        visible = np.concatenate([one.visible for one in image.instances])
        beyond = np.maximum(-1 - xy, xy - size).max(axis=1)
        points += int(visible.sum())
        strays += int((beyond[visible] > 0).sum())
        far += [(image, size, row, xy[row]) for row in np.flatnonzero(beyond > max(size))]
    if strays > _STRAY_SHARE * points and not strays == len(far) == 1:
        raise InputError(
            f"{strays} of the {points} points in {labels.origin} lie outside their images, which "
            f"were probably resized after labelling, or the points are not in pixels. {IF_RESIZED}"
        )
    if far:
        image, (width, height), row, (x, y) = far[0]
        point = labels.skeleton.names[row % len(labels.skeleton)]
        others = f" (and {len(far) - 1} more)" if len(far) > 1 else ""
        raise InputError(
            f"Point {point} of {image.source} in {labels.origin} is at ({x:g}, {y:g}), far outside "
            f"its {width} by {height} image{others}. Correct it; a decimal point may have slipped."
        )


def require_pixel_units(
    labels: Labels, sized: Sized, read_grey: Callable[[ImageSource], np.ndarray]
) -> None:
    """Refuse labels that all crowd into a corner, unless the images show something there."""
    reach = share = 0.0
    for image, size in sized:
        furthest = np.abs(_located(image)).max(axis=0)
        reach, share = max(reach, furthest.max()), max(share, (furthest / size).max())
        if share > _CORNER:
            return
    if reach <= _FRACTION:
        units = _FRACTIONS
    elif _on_blank_background(sized, read_grey, doubtful=reach <= _SPECK and share <= _CORNER / 2):
        units = "millimetres, percentages or other units. Convert them to pixels"
    else:
        return
    width, height = sized[0][1]
    raise InputError(
        f"The points in {labels.origin} are not in pixels: all lie within {reach:.3g} of the "
        f"corner of images such as {sized[0][0].source}, which is {width} by {height}. "
        f"They look like {units}."
    )


def refuse_fractions(labels: Labels) -> None:
    """Refuse labels that can only be fractions of their images, without opening any."""
    xy = []
    for image in labels:
        xy += [_located(image)] if image.instances else []
        if xy and (np.abs(xy[-1]) > _FRACTION).any():
            return
    if xy and (np.concatenate(xy) % 1).any():
        raise InputError(
            f"The points in {labels.origin} are not in pixels. They look like {_FRACTIONS}."
        )


def _located(image: LabelledImage) -> np.ndarray:
    return np.concatenate([one.xy[one.located] for one in image.instances])


def _on_blank_background(
    sized: Sized, read_grey: Callable[[ImageSource], np.ndarray], doubtful: bool
) -> bool:
    """Whether the points lie on little texture. The bar is higher for ``doubtful`` labels."""
    import cv2

    ratios = []
    for image, _ in sized[:: -(-len(sized) // _INSPECTED_IMAGES)]:
        grey = read_grey(image.source)
        one = image.objects[0]
        side = 2 * int(max(np.ptp(one.xy[one.located], axis=0).max() / 8, 1)) + 1
        fine, coarse = (cv2.blur(grey, (width, width)) for width in (side, 3 * side))
        detail = cv2.blur(cv2.absdiff(fine, coarse), (3 * side, 3 * side))
        x, y = np.rint(np.clip(_located(image), 0, None)).astype(int).T
        marked, usual, best = detail[y, x].mean(), detail.mean(), detail.max()
        ratios.append((marked + 0.5) / (0.5 + (best / 2 if doubtful else min(best / 3, 2 * usual))))
    return bool(np.median(ratios) < 1)
