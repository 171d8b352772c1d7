"""Checked skeletons, sizes and objects from the plain values that readers collect."""

import logging
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from partwise.data.labels import Instance
from partwise.data.skeleton import Skeleton
from partwise.support.errors import InputError
from partwise.support.limits import require_points

log = logging.getLogger(__name__)

Box = tuple[float, float, float, float]

#: No image reaches this far, so a larger value is a fault in the file.
_FARTHEST = 1e9
_PLACEHOLDERS = (-1, -9, -99, -100, -999, -1000, -9999, 9999)


def numbered(count: int) -> tuple[str, ...]:
    """Names for points that a format only counts."""
    return tuple(str(number) for number in range(1, count + 1))


def make_skeleton(
    file: object,
    names: Iterable[str],
    edges: Iterable[tuple[int, int]] = (),
    sticks: Iterable[tuple[str, int, int]] = (),
    category: str | None = None,
) -> Skeleton:
    """A skeleton within the limits, whose faults are reported against ``file``."""
    names = tuple(names)
    require_points(file, len(names))
    try:
        return Skeleton(names, tuple(edges), tuple(sticks), category or Skeleton.category)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def make_flip_indices(file: object, stated: Any, points: int) -> tuple[int, ...]:
    """A file's ``flip_idx``; empty, with a warning, if it does not pair the points."""
    if not stated:
        return ()
    if isinstance(stated, list) and all(isinstance(index, int) for index in stated):
        indices = range(points)
        if sorted(stated) == [*indices] and all(stated[stated[i]] == i for i in indices):
            return tuple(stated)
    log.warning("The flip_idx in %s does not pair its %d points, and is ignored.", file, points)
    return ()


def named_edges(names: Sequence[str], pairs: Iterable[Sequence[Any]]) -> list[tuple[int, int]]:
    """Edges given by their ends' names; those that name another point are dropped."""
    index = {name: position for position, name in enumerate(names)}
    return [(index[a], index[b]) for a, b in pairs if a in index and b in index]


def one_spelling(names: Sequence[str], objects: Sequence[int]) -> dict[str, str]:
    """Map names that were typed a little differently, "Nose." for "nose", to the commonest form.

    ``objects`` says whose each name is. Forms that meet in one object are different points.
    """
    counts, alike = Counter(names), dict[str, list[str]]()
    for name, _ in counts.most_common():
        key = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
        alike.setdefault(key, []).append(name)
    spelling = {name: forms[0] for forms in alike.values() for name in forms}
    if len(alike) < len(counts):
        seen: dict[tuple[int, str], str] = {}
        pairs = zip(names, objects, strict=True)
        distinct = {spelling[n] for n, one in pairs if seen.setdefault((one, spelling[n]), n) != n}
        spelling = {name: name if usual in distinct else usual for name, usual in spelling.items()}
    return spelling


def leave_out_placeholders(xy: np.ndarray, visible: np.ndarray | None = None) -> None:
    """In place, make NaN of what programs and people write for a point that is missing.

    That is (-1, -1) and the like; and (0, 0) if it is hidden or, with no flags, comes again.
    """
    x, y = xy[..., 0], xy[..., 1]
    origin = (x == 0) & (y == 0)
    origin &= origin.sum() > 1 if visible is None else ~visible
    xy[origin | ((x == y) & np.isin(x, _PLACEHOLDERS))] = np.nan


def not_pixels(file: object, what: str) -> InputError:
    """The error for points that are not positions on an image."""
    return InputError(
        f"{file} has {what}, and partwise needs 2-D points in the pixels of an image. "
        "Export them as that."
    )


def make_instances(
    file: object,
    xy: np.ndarray,
    visible: np.ndarray | None = None,
    confidence: np.ndarray | None = None,
) -> list[Instance]:
    """An instance for each row of ``xy`` (objects, points, 2). Half a position counts as none."""
    require_points(file, xy.shape[1], len(xy))
    xy = np.array(xy, np.float64, order="C")
    if (np.abs(xy) > _FARTHEST).any():
        raise InputError(
            f"{file} has the coordinate {xy[np.abs(xy) > _FARTHEST][0]:g}, which no image holds. "
            "If a spreadsheet dropped its decimal mark, export the labels again."
        )
    absent = np.isnan(xy[..., 0] + xy[..., 1])
    xy[absent] = np.nan
    instances = list(map(Instance, xy, ~absent if visible is None else visible & ~absent))
    if confidence is not None:
        known = np.nan_to_num(confidence, posinf=1.0, neginf=0.0)
        for instance, row in zip(instances, known, strict=True):
            instance.confidence = row
    return instances


def make_box(values: Iterable[Any] | None) -> Box | None:
    """``(x, y, width, height)``, or None if the file's is absent or unusable."""
    numbers = tuple(map(float, values or ()))
    if len(numbers) != 4 or not abs(numbers[0]) + abs(numbers[1]) < _FARTHEST:
        return None
    return numbers if 0 <= numbers[2] < _FARTHEST and 0 <= numbers[3] < _FARTHEST else None


def make_size(width: Any, height: Any) -> tuple[int, int] | None:
    """An image's stated size, or None if it is absent or a placeholder such as 0."""
    width, height = float(width or 0), float(height or 0)
    return (int(width), int(height)) if 1 <= width < _FARTHEST and 1 <= height < _FARTHEST else None


def make_number(value: Any) -> float | None:
    """An optional score or scale."""
    return float(value) if value is not None and math.isfinite(float(value)) else None


def make_frame(value: Any) -> int | None:
    """An optional 0-based frame number."""
    if value is None:
        return None
    if not (float(value).is_integer() and 0 <= float(value) < _FARTHEST):
        raise ValueError(f"{value} is not a frame number")
    return int(float(value))


def box_of(instance: Instance) -> Box:
    """The object's own box, or else the box around its points."""
    if instance.box is not None:
        return instance.box
    left, top = np.fmin.reduce(instance.xy).tolist()
    right, bottom = np.fmax.reduce(instance.xy).tolist()
    return (0.0, 0.0, 0.0, 0.0) if math.isnan(left) else (left, top, right - left, bottom - top)


def flags_of(instance: Instance) -> np.ndarray:
    """COCO's flag for each point: 0 left out, 1 hidden, 2 visible."""
    return instance.located * (1 + instance.visible)


def written_points(instance: Instance, predicted: bool) -> np.ndarray:
    """``(points, 3)`` x, y and confidence to write: a model's to 4 decimals, a person's exactly.

    A person's point has a confidence of 1 if it is visible, and else 0.
    """
    if instance.confidence is None:
        return np.column_stack([instance.xy, instance.visible])
    points = np.column_stack([instance.xy, instance.confidence])
    return points.round(4) if predicted else points
