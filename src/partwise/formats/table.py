"""Plain tables with a row for each object (image, nose_x, nose_y, ...) or for each point."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.formats.common.arrays import (
    leave_out_placeholders,
    make_instances,
    make_number,
    make_size,
    make_skeleton,
    one_spelling,
)
from partwise.formats.common.requests import ReadRequest
from partwise.formats.common.spreadsheets import Row, Sheet, read_sheet
from partwise.formats.table_writer import write
from partwise.media.folders import is_image, may_have_frames
from partwise.support.errors import InputError
from partwise.support.limits import require_points

__all__ = ["is_header", "read", "write"]

#: The headings that each kind of column may have, best first, in lower case without punctuation.
_HEADINGS = {
    "image": "image imagename imagefile imagepath filename file filepath path img photo picture "
    "video imageid",
    "point": "point pointname keypoint landmark bodypart part node joint marker lm label name",
    "object": "object instance",
    "individual": "individual identity track animal",
    "frame": "frame frameindex frameidx page",
    "category": "category class",
    "group": "group",
    "scale": "scale",
    "unit": "unit units",
    "comment": "comment comments notes",
    "identity_confidence": "identityconfidence",
    "score": "score",
    "width": "imagewidth",
    "height": "imageheight",
}
#: Headings that name the image only if nothing else does.
_VAGUE = ("specimen", "id", "sample")
_DETAILS = ("group", "unit", "specimen", "comment")
_VALUES = {
    "x": "x",
    "y": "y",
    "occluded": "occluded",
    "hidden": "occluded",
    "visible": "visible",
    "visibility": "visible",
    "v": "visible",
    "confidence": "confidence",
    "likelihood": "confidence",
    "conf": "confidence",
}
_UNIT = re.compile(r" ?[(\[](px|pixels?)[)\]]$|[ _]px$", re.IGNORECASE)
_WORD = "|".join(sorted(_VALUES, key=len, reverse=True))
#: "nose_x", "x_nose" or "X1", and "noseX".
_SPELLINGS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"(?P<point>.+)[ _.:-](?P<value>{_WORD})",
        rf"(?P<value>{_WORD})[ _.:-]?(?P<point>.+)",
        rf"(?P<point>.+?)(?P<value>{_WORD})",
    )
]
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass
class _Layout:
    """Which column holds what. A table with a row for each point has one point, called ""."""

    columns: dict[str, int]
    points: dict[str, dict[str, int]]


def is_header(row: Row) -> bool:
    return _layout(row) is not None


def _layout(header: Row) -> _Layout | None:
    header = [_UNIT.sub("", cell) for cell in header]
    plain = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
    columns = {
        kind: plain.index(heading)
        for kind, headings in _HEADINGS.items()
        if (heading := next((h for h in headings.split() if h in plain), None))
    }
    vague = next((plain.index(heading) for heading in _VAGUE if heading in plain), None)
    points = max((_points(header, spelling) for spelling in _SPELLINGS), key=len)
    if plain.count("x") == plain.count("y") == 1 and (len(points) < 2 or "point" in columns):
        points = {"": {_VALUES[h]: index for index, h in enumerate(plain) if h in _VALUES}}
        if vague is not None and "point" in columns:
            columns.setdefault("image", vague)
    elif points:
        spare = columns.pop("point", vague)
        if all(0 not in values.values() for values in points.values()):
            spare = 0 if spare is None else spare
        if spare is not None:
            columns.setdefault("image", spare)
    # Beside a column of images, an "id" is the specimen's unless it counts the rows of points.
    if vague is not None and vague != columns.get("image"):
        columns |= {"specimen": vague} if "" not in points or plain[vague] != "id" else {}
    return _Layout(columns, points) if points and "image" in columns else None


def _points(header: Row, spelling: re.Pattern[str]) -> dict[str, dict[str, int]]:
    points: dict[str, dict[str, int]] = {}
    for index, cell in enumerate(header):
        if (match := spelling.fullmatch(cell)) and match["point"].lower() not in ("box", "bbox"):
            values = points.setdefault(match["point"], {})
            if values.setdefault(_VALUES[match["value"].lower()], index) != index:
                values["repeated"] = index
    return {name: values for name, values in points.items() if "x" in values and "y" in values}


def read(request: ReadRequest) -> Labels:
    sheet = read_sheet(request.files[0], is_header)
    layout = _layout(sheet.header)
    if layout is None or not sheet:
        raise request.no_points()
    _require_whole_pairs(sheet, layout)
    category = _keep_category(request, sheet, layout)
    values = _values(sheet, layout)
    names = list(layout.points)
    if "" in layout.points:
        names, first_rows, values = _pivoted(sheet, layout, values)
        sheet.keep(first_rows)
    keys = list(zip(_texts(sheet, layout, "image"), _frames(sheet, layout), strict=True))
    skeleton = make_skeleton(sheet.path, names, category=category)
    xy, hidden, confidence = values[..., :2], values[..., 2], values[..., 3]
    predicted = any("confidence" in columns for columns in layout.points.values())
    instances = make_instances(sheet.path, xy, hidden != 1, confidence if predicted else None)
    identities = _texts(sheet, layout, "individual")
    details = {kind: _texts(sheet, layout, kind) for kind in _DETAILS if kind in layout.columns}
    scores, sureness, scales, widths, heights = (
        _numbers(sheet, layout, kind)
        for kind in ("score", "identity_confidence", "scale", "width", "height")
    )
    images: dict[tuple[str, int | str], LabelledImage] = {}
    present = (~np.isnan(xy).any(axis=2)).any(axis=1).tolist()
    for row, (instance, has_points) in enumerate(zip(instances, present, strict=True)):
        if keys[row] not in images:
            source, size = _source(sheet, row, *keys[row]), make_size(widths[row], heights[row])
            said: dict[str, Any] = {kind: texts[row] or None for kind, texts in details.items()}
            images[keys[row]] = LabelledImage(source, [], size, scale=scales[row], **said)
        if has_points:
            instance.identity = identities[row] or None
            instance.identity_confidence = sureness[row]
            instance.score = scores[row] if predicted else None
            images[keys[row]].instances.append(instance)
    return Labels(skeleton, list(images.values()), predicted=predicted)


def _require_whole_pairs(sheet: Sheet, layout: _Layout) -> None:
    for name, columns in layout.points.items():
        if "repeated" in columns:
            raise InputError(f"{sheet.path} has two points named {name!r}. Rename one.")
    used = {index for columns in layout.points.values() for index in columns.values()}
    for index, cell in enumerate(sheet.header):
        if index not in used and "" not in layout.points and _is_half_pair(cell):
            raise InputError(
                f"{sheet.path} has no partner for the column {cell!r}. Add or rename it."
            )


def _is_half_pair(heading: str) -> bool:
    return "box" not in heading.lower() and bool(re.fullmatch(r"(?i).+[ _.][xy]|[xy]\d+", heading))


def _keep_category(request: ReadRequest, sheet: Sheet, layout: _Layout) -> str | None:
    classes = _texts(sheet, layout, "category")
    if not any(classes):
        return None
    category = request.choose(list(dict.fromkeys(filter(None, classes))))
    sheet.keep([row for row, name in enumerate(classes) if name in (category, "")])
    return category


def _texts(sheet: Sheet, layout: _Layout, kind: str) -> list[str]:
    return sheet.texts(layout.columns[kind]) if kind in layout.columns else [""] * len(sheet)


def _numbers(sheet: Sheet, layout: _Layout, kind: str) -> Sequence[float | None]:
    if kind not in layout.columns:
        return [None] * len(sheet)
    column = layout.columns[kind]
    if kind in ("width", "height"):
        return sheet.counts(column)
    return list(map(make_number, sheet.numbers([column]).ravel().tolist()))


def _frames(sheet: Sheet, layout: _Layout) -> list[int | str]:
    """Each row's frame. Beside the name of a still it stays text: it says where that came from."""
    frames, names = list[int | str](_texts(sheet, layout, "frame")), _texts(sheet, layout, "image")
    if any(frames):
        videos = {name for name in set(names) if may_have_frames(name) or not is_image(name)}
        rows = [row for row, name in enumerate(names) if name in videos]
        numbers = sheet.counts(layout.columns["frame"], rows)
        numbered = {names[row] for row, n in zip(rows, numbers, strict=True) if n is not None}
        for row, number in zip(rows, numbers, strict=True):
            if number is None and names[row] in numbered:
                raise InputError(f"{sheet.path}, line {sheet.lines[row]} has no frame. Give one.")
            frames[row] = "" if number is None else number
    return frames


def _values(sheet: Sheet, layout: _Layout) -> np.ndarray:
    """(rows, points, 4): x, y, 1 if hidden, and confidence."""
    points = list(layout.points.values())
    require_points(sheet.path, len(points), len(sheet))
    shape = (len(sheet), len(points))

    def column(value: str) -> np.ndarray:
        having = [index for index, columns in enumerate(points) if value in columns]
        indices = [points[index][value] for index in having]
        numbers = np.full(shape, np.nan)
        if indices:
            numbers[:, having] = sheet.numbers(indices, None if value == "confidence" else _TRUTH)
        return numbers

    xy = sheet.numbers([columns[axis] for columns in points for axis in "xy"]).reshape(*shape, 2)
    leave_out_placeholders(xy)
    hidden, flags = column("occluded") == 1, column("visible")
    if (flags == 2).any():  # COCO's flags, rather than true and false.
        xy[flags == 0] = np.nan
        hidden |= flags == 1
    else:
        xy[(flags == 0) & (xy == 0).all(axis=2)] = np.nan
        hidden |= flags == 0
    return np.dstack([xy, hidden, column("confidence")])


def _pivoted(
    sheet: Sheet, layout: _Layout, values: np.ndarray
) -> tuple[list[str], list[int], np.ndarray]:
    """From a row for each point: the points' names, each object's first row, and its values."""
    kinds = [kind for kind in ("image", "frame", "object", "individual") if kind in layout.columns]
    owning = [_frames(sheet, layout) if k == "frame" else _texts(sheet, layout, k) for k in kinds]
    owners = zip(*owning, strict=True) if len(kinds) > 1 else owning[0]
    first_rows: dict[object, int] = {}
    firsts = list(map(first_rows.setdefault, owners, range(len(sheet))))
    if "point" in layout.columns:
        labels = _texts(sheet, layout, "point")
        spelling = one_spelling(labels, firsts)
        labels = list(map(spelling.__getitem__, labels))
    else:
        labels = list(_counted(sheet, firsts))
    index = {name: position for position, name in enumerate(dict.fromkeys(filter(None, labels)))}
    require_points(sheet.path, len(index), len(first_rows))
    objects = np.searchsorted(list(first_rows.values()), firsts)
    points = np.fromiter(map(index.get, labels, repeat(-1)), np.intp, len(labels))
    located = ~(np.isnan(values[:, 0, 0]) | np.isnan(values[:, 0, 1]))
    if (nameless := np.flatnonzero(located & (points < 0))).size:
        raise InputError(f"{sheet.path}, line {sheet.lines[nameless[0]]} names no point. Name it.")
    rows = np.flatnonzero(located)
    places, given = objects[rows] * len(index) + points[rows], values[rows, 0]
    pivoted = np.full((len(first_rows) * len(index), 4), np.nan)
    pivoted[places] = given
    clashes = (pivoted[places, 0] != given[:, 0]) | (pivoted[places, 1] != given[:, 1])
    if clashes.any():
        row = rows[clashes][0]
        raise InputError(
            f"{sheet.path}, line {sheet.lines[row]}: {owning[0][row]} has {labels[row]!r} in two "
            "places. Remove one, or add a column 'object' that numbers the image's objects."
        )
    return list(index), list(first_rows.values()), pivoted.reshape(len(first_rows), len(index), 4)


def _counted(sheet: Sheet, objects: list[int]) -> Iterator[str]:
    """Names for points that have only their order, which holds only if none is left out."""
    seen: Counter[int] = Counter()
    for first_row in objects:
        seen[first_row] += 1
        yield str(seen[first_row])
    if len(set(seen.values())) > 1:
        raise InputError(
            f"{sheet.path} has {min(seen.values())} rows for one image and {max(seen.values())} "
            "for another, and no names for them. Add a column 'point'."
        )


def _source(sheet: Sheet, row: int, name: str, frame: int | str) -> ImageSource:
    if not name:
        raise InputError(f"{sheet.path}, line {sheet.lines[row]} names no image. Name it.")
    return ImageSource(name, frame=frame if isinstance(frame, int) else None)
