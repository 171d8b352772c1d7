"""TPS files from tpsDig: y runs up from the bottom of the image, and -1 -1 marks a missing point.

The points of CURVES follow the landmarks, named ``curve1_1`` and so on. A curve whose number of
points differs between specimens is resampled in all of them.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.formats.common.arrays import (
    leave_out_placeholders,
    make_instances,
    make_number,
    make_skeleton,
    not_pixels,
    numbered,
)
from partwise.formats.common.curves import resampled
from partwise.formats.common.documents import read_text
from partwise.formats.common.requests import ReadRequest, WriteRequest
from partwise.formats.common.spreadsheets import parse_numbers
from partwise.support.errors import InputError
from partwise.support.limits import require_points

log = logging.getLogger(__name__)

_KEYWORD = re.compile(r"\n[ \t]*([A-Za-z][A-Za-z0-9]*)[ \t]*=(.*)")
_CURVE_POINT = re.compile(r"curve([0-9]+)_[0-9]+")
_MISSING = -1.0


@dataclass(slots=True)
class _Specimen:
    file: Path
    number: int
    landmarks: list[str] = field(default_factory=list)
    curves: list[list[str]] = field(default_factory=list)
    fields: dict[str, str] = field(default_factory=dict)
    has_outlines: bool = False
    fault: str | None = None

    def __str__(self) -> str:
        return f"{self.file}: specimen {self.number}" + (f" ({self.name})" if self.name else "")

    @property
    def name(self) -> str:
        return self.fields.get("IMAGE", "").strip('"') or self.fields.get("ID", "")


def read(request: ReadRequest) -> Labels:
    specimens, count = _whole_specimens(request)
    curves = _curves(request, specimens)
    names, edges = list(numbered(count)), []
    for curve, length in enumerate((one.shape[1] for one in curves), 1):
        edges += [(len(names) + step, len(names) + step + 1) for step in range(length - 1)]
        names += [f"curve{curve}_{step}" for step in range(1, length + 1)]
    if not names and any(one.has_outlines for one in specimens):
        raise InputError(
            f"{request.path} has only outlines, whose points do not correspond between specimens. "
            "Digitise landmarks or curves."
        )
    require_points(request.path, len(names), len(specimens))
    cells = [cell for one in specimens for cell in one.landmarks or [""] * (2 * count)]
    landmarks = _positions(cells, lambda index: str(specimens[index // (2 * count)]))
    xy = np.concatenate([landmarks.reshape(len(specimens), count, 2), *curves], axis=1)
    scales = parse_numbers(
        [one.fields.get("SCALE", "") for one in specimens],
        lambda index: f"{specimens[index]}, SCALE",
        comma_is_decimal=True,
    )
    images: dict[str, LabelledImage] = {}
    owners: dict[str, Path] = {}
    in_folder = request.path.is_dir()
    present = (~np.isnan(xy).any(axis=2)).any(axis=1).tolist()
    rows = zip(specimens, make_instances(request.path, xy), scales.tolist(), present, strict=True)
    for one, instance, scale, has_points in rows:
        name = request.name_beside(one.file, one.name) if in_folder else one.name
        if has_points and owners.setdefault(name, one.file) != one.file:
            request.problems.append(f"{one} is also in {owners[name]}. Move one file elsewhere.")
            continue
        image = images.setdefault(name, LabelledImage(ImageSource(name)))
        image.scale = image.scale or make_number(scale) or None
        image.specimen = image.specimen or one.fields.get("ID") or None
        image.comment = image.comment or one.fields.get("COMMENT") or None
        if "VARIABLES" in one.fields:
            image.extra = {"variables": one.fields["VARIABLES"]}
        if has_points:
            instance.identity = one.fields.get("ID") or None
            image.instances.append(instance)
    return Labels(make_skeleton(request.path, names, edges), list(images.values()))


def _whole_specimens(request: ReadRequest) -> tuple[list[_Specimen], int]:
    """The specimens that have no fault, and their number of landmarks."""
    specimens: list[_Specimen] = []
    for file in request.files:
        with request.record(file):
            found = list(_specimens(file))
            if len(found) == 1 and not found[0].fields.get("IMAGE"):
                # A file for each specimen is named after its image, unless the ID is.
                own = request.name_beside(file, file.stem)
                request.aliases[own] = request.name_beside(file, found[0].name or file.stem)
                found[0].fields["IMAGE"] = file.stem
            specimens += found
    counts = Counter(
        len(one.landmarks) // 2 for one in specimens if one.landmarks and not one.fault
    )
    count = counts.most_common(1)[0][0] if counts else 0
    for one in specimens:
        if not one.name:
            one.fault = "has no IMAGE= line, which the heights of its points depend on. Add one"
        elif not one.fault and len(one.landmarks) not in (0, 2 * count):
            one.fault = (
                f"has {len(one.landmarks) // 2} landmarks where the others have {count}. "
                "Write -1 -1 for each that is missing"
            )
        if one.fault:
            request.problems.append(f"{one} {one.fault}.")
    if all(one.fault for one in specimens):
        raise request.no_points()
    return [one for one in specimens if not one.fault], count


def _positions(cells: list[str], place: Callable[[int], str]) -> np.ndarray:
    xy = parse_numbers(cells, place, comma_is_decimal=True).reshape(-1, 2)
    leave_out_placeholders(xy)
    return xy


def _curves(request: ReadRequest, specimens: list[_Specimen]) -> list[np.ndarray]:
    """(specimens, points, 2) for each curve."""
    counts = Counter(len(one.curves) for one in specimens if one.curves)
    usual = counts.most_common(1)[0][0] if counts else 0
    for one in specimens:
        if len(one.curves) not in (0, usual):
            log.warning(
                "%s has %d curves where the others have %d, so only its landmarks were read.",
                *(one, len(one.curves), usual),
            )
            one.curves = []
    curves, points = [], 0
    for number in range(usual):
        drawn = [one.curves[number] if one.curves else [] for one in specimens]
        lengths = [len(cells) // 2 for cells in drawn]
        known = sorted(filter(None, lengths)) or [0]
        length = request.curve_points or known[len(known) // 2]
        require_points(request.path, points := points + length, len(specimens))
        ends = np.cumsum(lengths)
        xy = _positions(
            [cell for cells in drawn for cell in cells],
            partial(lambda ends, i: str(specimens[np.searchsorted(ends, i // 2, "right")]), ends),
        )
        even = request.curve_points or known[0] != known[-1]
        lines = np.split(xy, ends[:-1])
        curves.append(np.array([resampled(c, length) if even or not len(c) else c for c in lines]))
        if even and not request.curve_points:
            log.warning(
                "Curve %d in %s has %d to %d points, and was resampled to %d at equal steps.",
                *(number + 1, request.path, known[0], known[-1], length),
            )
    return curves


def _specimens(file: Path) -> Iterator[_Specimen]:
    pieces = _KEYWORD.split("\n" + read_text(file).rstrip("\x1a"))
    specimen, section = None, ""
    for keyword, value, block in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        keyword, value = keyword.upper(), value.strip()
        if keyword == "LM3":
            raise not_pixels(file, "3-D landmarks (LM3=)")
        if keyword == "LM":
            if specimen is not None:
                yield specimen
            specimen = _Specimen(file, specimen.number + 1 if specimen else 1)
            specimen.landmarks, section = _coordinates(specimen, keyword, value, block), keyword
        elif specimen is None:
            if keyword in ("IMAGE", "ID"):
                raise InputError(
                    f"{file} has {keyword}= before its first LM=. "
                    "Put each specimen's IMAGE= and ID= after its landmarks."
                )
        elif keyword in ("CURVES", "OUTLINES"):
            section = keyword
            specimen.has_outlines |= keyword == "OUTLINES" and value != "0"
        elif keyword == "POINTS":
            if section == "CURVES":
                specimen.curves.append(_coordinates(specimen, keyword, value, block))
        elif specimen.fields.setdefault(keyword, value) != value and keyword == "IMAGE":
            specimen.fault = "has two IMAGE= lines. Remove one, or restore the LM= between them"
    if specimen is not None:
        yield specimen


def _coordinates(specimen: _Specimen, keyword: str, count: str, block: str) -> list[str]:
    cells = block.split()
    if not count.isdecimal() or len(cells) != 2 * int(count):
        specimen.fault = (
            f"has {len(cells)} numbers under {keyword}={count[:20]}. "
            "Give each point a line with its x and y"
        )
    return cells


def write(output: WriteRequest) -> None:
    layout, number = _layout(output.skeleton.names), 0
    with output.open() as file:
        for image in output.images:
            found: list[Instance | None] = list(image.objects)
            # A specimen keeps its place in the list, so that it still matches a table of traits.
            if not found and (output.predicted or image.specimen or image.scale):
                found = [None]
            for order, instance in enumerate(found):
                if instance is not None:
                    lines = _point_lines(instance.xy, *layout)
                elif output.predicted:
                    lines = _point_lines(np.full((len(output.skeleton), 2), np.nan), *layout)
                else:
                    lines = ["LM=0"]
                own = image.specimen and image.specimen + (f"_{order + 1}" if order else "")
                identity = instance.identity if instance else None
                name = (own or identity) if len(found) == 1 else (identity or own)
                lines += [f"IMAGE={image.source.name}", f"ID={name or number}", *_details(image)]
                # A line break in a name would start a field of its own.
                file.writelines(" ".join(line.splitlines()) + "\n" for line in lines)
                number += 1


def _point_lines(xy: np.ndarray, landmarks: int, curves: list[int]) -> list[str]:
    points = (f"{x:.5f} {y:.5f}" for x, y in np.nan_to_num(xy, nan=_MISSING).tolist())
    lines = [f"LM={landmarks}", *islice(points, landmarks)]
    if curves:
        lines.append(f"CURVES={len(curves)}")
    for length in curves:
        lines += [f"POINTS={length}", *islice(points, length)]
    return lines


def holds_extra(key: str, value: object) -> bool:
    return key == "variables"


def _details(image: LabelledImage) -> list[str]:
    fields = {
        "SCALE": image.scale and np.format_float_positional(image.scale, trim="0"),
        "VARIABLES": (image.extra or {}).get("variables"),
        "COMMENT": image.comment,
    }
    return [f"{keyword}={value}" for keyword, value in fields.items() if value]


def _layout(names: tuple[str, ...]) -> tuple[int, list[int]]:
    """How many points are landmarks, and how many of those after them lie on each curve."""
    curves = [match and match[1] for match in map(_CURVE_POINT.fullmatch, names)]
    landmarks = max((index + 1 for index, curve in enumerate(curves) if not curve), default=0)
    return landmarks, [len(list(points)) for _, points in groupby(curves[landmarks:])]
