"""Formats that list named points one by one: sorting them into objects, and objects into labels."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from partwise.data.labels import LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.formats.common.arrays import (
    Box,
    leave_out_placeholders,
    make_box,
    make_instances,
    make_skeleton,
    named_edges,
    one_spelling,
)
from partwise.formats.common.requests import ReadRequest
from partwise.media.folders import natural_key
from partwise.support.errors import InputError
from partwise.support.limits import require_points

#: A point clicked on an outline's edge may miss it by this share of the outline's size.
_NEAR = 0.1

#: Name, x, y, and whether it is hidden. The coordinates may still be text.
Point = tuple[str, Any, Any, bool]
_NAME, _X, _Y, _HIDDEN = map(itemgetter, range(4))


@dataclass(slots=True)
class Shape:
    """One object. Its ``category`` is None if the file does not say."""

    points: list[Point] = field(default_factory=list)
    category: str | None = None
    box: Box | None = None
    identity: str | None = None


class Outline(NamedTuple):
    """A labelled polygon, (corners, 2), that may surround an object's points."""

    category: str | None
    corners: np.ndarray

    @property
    def box(self) -> Box | None:
        return make_box([*self.corners.min(axis=0), *np.ptp(self.corners, axis=0)])


class ImageRecord(NamedTuple):
    """An image, the file that labels it, and its objects."""

    file: object
    image: LabelledImage
    shapes: list[Shape]


def polygon(category: str | None, corners: Any) -> Outline:
    return Outline(category, np.array(corners, np.float64).reshape(len(corners) or 1, 2))


def rectangle(category: str | None, x1: Any, y1: Any, x2: Any, y2: Any) -> Outline:
    return polygon(category, [(x1, y1), (x2, y1), (x2, y2), (x1, y2)])


def shapes_of(
    place: str, points: Iterable[tuple[Any, Point]], outlines: Sequence[tuple[Any, Outline]]
) -> list[Shape]:
    """One image's objects, from points and outlines that each have a group, or None.

    Ungrouped points belong to the outline around them, or else form one object.
    """
    groups: dict[Any, Shape] = {}
    for group, point in points:
        if group not in groups:
            groups[group] = Shape()
        groups[group].points.append(point)
    loose = groups.pop(None, None)
    for group, outline in outlines:
        if group in groups and groups[group].box is None:
            groups[group].category, groups[group].box = outline.category, outline.box
    if loose is None:
        return list(groups.values())
    free = [outline for group, outline in outlines if group not in groups]
    return [*groups.values(), *(_by_outline(place, loose.points, free) if free else [loose])]


def _by_outline(place: str, points: list[Point], outlines: list[Outline]) -> list[Shape]:
    if len(outlines) == 1:
        return [Shape(points, outlines[0].category, outlines[0].box)]
    require_points(place, 1, len(points) * sum(len(outline.corners) for outline in outlines))
    xy = np.array([point[1:3] for point in points], np.float64)
    gaps = np.array([_gaps(outline.corners, xy) for outline in outlines]).T
    owners = (gaps <= _NEAR) & (gaps <= 2 * gaps.min(axis=1, keepdims=True))
    names: list[set[str]] = [set() for _ in outlines]
    shapes = [Shape([], outline.category, outline.box) for outline in outlines]
    unplaced = []
    # Where outlines overlap, a point goes to the only one that still lacks a point of its name.
    for index in np.argsort(owners.sum(axis=1), kind="stable"):
        point, fitting = points[index], np.flatnonzero(owners[index]).tolist()
        if len(fitting) > 1:
            fitting = [owner for owner in fitting if point[0] not in names[owner]]
        if len(fitting) == 1:
            names[fitting[0]].add(point[0])
            shapes[fitting[0]].points.append(point)
        else:
            unplaced.append(point)
    shapes = [shape for shape in shapes if shape.points]
    if not unplaced:
        return shapes
    if len(shapes) < 2:
        return [Shape(points, shapes[0].category if shapes else None)]
    raise InputError(
        f"{place}: cannot tell which outline the point {unplaced[0][0]!r} belongs to. "
        "Group each object's points with its outline."
    )


def _gaps(corners: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Each point's distance outside a polygon, as a share of the polygon's size."""
    import cv2

    contour, size = corners.clip(-1e9, 1e9).astype(np.float32), np.ptp(corners, axis=0).max()
    inside = [cv2.pointPolygonTest(contour, point, True) for point in xy.clip(-1e9, 1e9).tolist()]
    return np.maximum(np.negative(inside), 0) / max(size, 1e-9)


def assemble(
    request: ReadRequest,
    records: list[ImageRecord],
    order: Sequence[str] = (),
    edges: Mapping[str | None, list[tuple[str, str]]] | None = None,
) -> Labels:
    """The labels of the chosen class. ``order`` lists point names as the file declares them."""
    found = dict.fromkeys(shape.category for record in records for shape in record.shapes)
    named = [category for category in found if category is not None]
    # Objects without a class are of the only class, if there is just one.
    default = named[0] if len(named) == 1 else Skeleton.category
    category = request.choose(list(dict.fromkeys(name or default for name in found)))
    images, owners, shapes, layouts = [], [], [], []
    for file, image, candidates in records:
        chosen = [shape for shape in candidates if (shape.category or default) == category]
        names = [tuple(map(_NAME, shape.points)) for shape in chosen]
        if faulty := next((layout for layout in names if len(set(layout)) < len(layout)), None):
            request.problems.append(_repeated(file, image, faulty))
            continue
        images.append(image)
        owners += [image] * len(chosen)
        shapes += chosen
        layouts += names
    if not shapes:
        raise request.no_points()
    rows = np.repeat(np.arange(len(shapes)), list(map(len, layouts)))
    typed = list(chain.from_iterable(layouts))
    spelling = one_spelling(typed, rows.tolist())
    all_names = _ordered(
        [[spelling[n] for n in layout] for layout in dict.fromkeys(layouts)], order
    )
    require_points(request.path, len(all_names), len(shapes))
    index = {name: position for position, name in enumerate(all_names)}
    column = {name: index[usual] for name, usual in spelling.items()}
    columns = np.fromiter(map(column.__getitem__, typed), np.intp, len(rows))
    points = list(chain.from_iterable(shape.points for shape in shapes))
    xy = np.full((len(shapes), len(index), 2), np.nan)
    for axis, value in enumerate((_X, _Y)):
        xy[rows, columns, axis] = np.fromiter(map(float, map(value, points)), float, len(rows))
    visible = np.ones(xy.shape[:2], bool)
    visible[rows, columns] = ~np.fromiter(map(_HIDDEN, points), bool, len(rows))
    leave_out_placeholders(xy, None if visible.all() else visible)
    instances = make_instances(request.path, xy, visible)
    for image, shape, instance in zip(owners, shapes, instances, strict=True):
        instance.box, instance.identity = shape.box, shape.identity
        image.instances.append(instance)
    links = named_edges(all_names, (edges or {}).get(category, ()))
    return Labels(make_skeleton(request.path, all_names, links, category=category), images)


def _repeated(file: object, image: LabelledImage, names: tuple[str, ...]) -> str:
    name, count = Counter(names).most_common(1)[0]
    return (
        f"{file}: one object in {image.source} has {count} points named {name!r}, so they cannot "
        "be told apart. Give each point its own name, or group the points by object."
    )


def _ordered(layouts: list[list[str]], declared: Sequence[str]) -> list[str]:
    """As declared; by number if that is all the names differ in; else as the fullest object."""
    fullest_first = sorted(layouts, key=len, reverse=True)
    names = list(dict.fromkeys(chain.from_iterable(fullest_first)))
    if len({name.rstrip("0123456789") for name in names}) == 1:
        names.sort(key=natural_key)
    rank = {name: position for position, name in enumerate(dict.fromkeys(declared))}
    return sorted(names, key=lambda name: rank.get(name, len(rank)))
