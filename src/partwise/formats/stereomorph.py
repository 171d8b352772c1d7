"""StereoMorph's shape files: one image's landmarks, curves and scale, in tags that resemble XML.

A curve is stored as every pixel along it. It is read as equally spaced points, ``outline_1`` and
so on, without those ends that are landmarks already.
"""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.formats.common.arrays import (
    make_instances,
    make_number,
    make_skeleton,
    named_edges,
    not_pixels,
)
from partwise.formats.common.curves import resampled
from partwise.formats.common.documents import read_text
from partwise.formats.common.requests import ReadRequest
from partwise.formats.common.spreadsheets import parse_numbers
from partwise.support.errors import InputError
from partwise.support.limits import require_points

_CURVE_POINTS = 10
_BEZIER_STEPS = 50
_OPENING = re.compile(r"<([^<>/\n][^<>\n]*?) type=[^<>\n]*>")


@dataclass
class _Shapes:
    image: LabelledImage
    landmarks: dict[str, np.ndarray]
    curves: dict[str, np.ndarray]


def read(request: ReadRequest) -> Labels:
    files = []
    for file in request.files:
        with request.record(file):
            if "<shapes" in (text := read_text(file)):  # Lists of the points' names lie about too.
                files.append(_shapes(request, file, text))
    landmarks = list(dict.fromkeys(name for one in files for name in one.landmarks))
    curves = list(dict.fromkeys(name for one in files for name in one.curves))
    if not landmarks and not curves:
        raise request.no_points()
    count = request.curve_points or _CURVE_POINTS
    require_points(request.path, len(landmarks) + count * len(curves), len(files))
    absent = np.full(2, np.nan)
    fixed = {
        name: np.array([one.landmarks.get(name, absent) for one in files]) for name in landmarks
    }
    columns, links = list(fixed.items()), list[tuple[str, str]]()
    for curve in curves:
        xy = np.array([resampled(one.curves.get(curve, absent[None]), count) for one in files])
        names = [f"{curve}_{step}" for step in range(1, count + 1)]
        for end in (0, -1):
            names[end] = next((n for n in fixed if _coincide(fixed[n], xy[:, end])), names[end])
        columns += [(name, xy[:, step]) for step, name in enumerate(names) if name not in fixed]
        links += pairwise(names)
    names, values = map(list, zip(*columns, strict=True))
    for one, instance in zip(files, make_instances(request.path, np.stack(values, 1)), strict=True):
        one.image.instances = [instance] if instance.located.any() else []
    skeleton = make_skeleton(request.path, names, named_edges(names, links))
    return Labels(skeleton, [one.image for one in files])


def _coincide(landmark: np.ndarray, end: np.ndarray) -> bool:
    """Whether a curve ends on a landmark in most of the images that have the curve."""
    gaps = np.abs(landmark - end).max(axis=1)
    return bool((gaps <= 1).sum() > np.isfinite(end[:, 0]).sum() / 2)


def _shapes(request: ReadRequest, file: Path, text: str) -> _Shapes:
    entries = _entries(_entries(text).get("shapes", ""))
    pixels = entries.get("landmarks.pixel", "")
    if "<landmarks.pixel type=array" in text:
        raise InputError(f"{file} holds several cameras' views. Digitise each view on its own.")
    if not pixels and (entries.keys() & {"landmarks", "landmarks.scaled"}):
        raise not_pixels(file, "only scaled or 3-D landmarks")
    rows = [line.strip().rsplit(None, 2) for line in pixels.split("\n") if line.strip()]
    if any(len(row) != 3 for row in rows):
        raise InputError(f"{file} has a landmark without its name, x and y. Save it again.")
    xy = _pairs(file, [cell for row in rows for cell in row[1:]])
    controls = _entries(entries.get("curves.control", ""))
    curves = {name: _bezier(_pairs(file, cells.split())) for name, cells in controls.items()}
    for name, cells in _entries(entries.get("curves.pixel", "")).items():
        curves[name] = _pairs(file, cells.split())
    (scale,) = parse_numbers(
        [entries.get("scaling", "")], lambda _: str(file), comma_is_decimal=True
    )
    image = LabelledImage(ImageSource(request.name_beside(file, file.stem)), specimen=file.stem)
    if stated := entries.get("image.name"):
        request.aliases[image.source.name] = request.name_beside(file, stated)
    if make_number(scale):
        unit = entries.get("scaling.units", "NA")
        image.scale, image.unit = float(scale), None if unit in ("NA", "") else unit
    return _Shapes(image, {row[0]: point for row, point in zip(rows, xy, strict=True)}, curves)


def _entries(text: str) -> dict[str, str]:
    """The content of each outermost tag. Attributes have no quotes, so no XML parser takes it."""
    entries, position = {}, 0
    while opening := _OPENING.search(text, position):
        position = text.find(f"</{opening[1]}>", opening.end())
        if position < 0:
            raise ValueError(f"<{opening[1]}> is never closed")
        entries[opening[1]] = text[opening.end() : position].strip()
    return entries


def _pairs(file: Path, cells: list[str]) -> np.ndarray:
    return parse_numbers(cells, lambda _: str(file), comma_is_decimal=True).reshape(-1, 2)


def _bezier(controls: np.ndarray) -> np.ndarray:
    """Points along quadratic Bezier curves, whose controls lie on and off the line by turns."""
    if len(controls) < 3 or len(controls) % 2 == 0:
        return controls
    t = np.linspace(0, 1, _BEZIER_STEPS)[:, None]
    start, handle, end = controls[:-1:2, None], controls[1::2, None], controls[2::2, None]
    return ((1 - t) ** 2 * start + 2 * t * (1 - t) * handle + t**2 * end).reshape(-1, 2)
