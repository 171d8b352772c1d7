"""Plain tables with a row for each object (image, nose_x, nose_y, ...) or for each point."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, repeat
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
from partwise.formats.common.image_search import split_suffix
from partwise.formats.common.requests import ReadRequest
from partwise.formats.common.spreadsheets import Sheet, read_sheet
from partwise.formats.table_headings import (
    Layout,
    extra_columns,
    holds_extra,
    implied_header,
    is_header,
    layout_of,
    require_plane_pixels,
)
from partwise.formats.table_writer import write
from partwise.media.folders import is_image, may_have_frames
from partwise.support.errors import InputError
from partwise.support.limits import require_points

__all__ = ["holds_extra", "implied_header", "is_header", "read", "write"]

_DETAILS = ("group", "unit", "specimen", "comment")
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def read(request: ReadRequest) -> Labels:
    sheet = read_sheet(request.files[0], is_header, implied_header)
    layout = layout_of(sheet.header)
    if layout is None or not sheet:
        raise request.no_points()
    require_plane_pixels(sheet, layout)
    if "image" not in layout.columns:
        _name_video(sheet, layout)
    category = _keep_category(request, sheet, layout)
    values, extras = _values(sheet, layout), _of_images(sheet, layout)
    names = list(layout.points)
    if "" in layout.points:
        names, first_rows, values = _pivoted(request, sheet, layout, values)
        sheet.keep(first_rows)
        if not sheet:
            raise request.no_points()
    keys = list(zip(_texts(sheet, layout, "image"), _frames(sheet, layout), strict=True))
    skeleton = make_skeleton(sheet.path, names, category=category)
    xy, hidden, confidence = values[..., :2], values[..., 2], values[..., 3]
    # Labels may have such columns too, but empty.
    predicted = any("confidence" in columns for columns in layout.points.values()) and bool(
        np.isnan(xy).all() or not np.isnan(confidence).all()
    )
    instances = make_instances(sheet.path, xy, hidden != 1, confidence if predicted else None)
    identities = _texts(sheet, layout, "individual")
    details = {kind: _texts(sheet, layout, kind) for kind in _DETAILS if kind in layout.columns}
    facts = {heading: sheet.texts(column) for heading, column in extras.items()}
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
            said["extra"] = {key: texts[row] for key, texts in facts.items() if texts[row]} or None
            images[keys[row]] = LabelledImage(source, [], size, scale=scales[row], **said)
        if has_points:
            instance.identity = identities[row] or None
            instance.identity_confidence = sureness[row]
            instance.score = scores[row] if predicted else None
            images[keys[row]].instances.append(instance)
    return Labels(skeleton, list(images.values()), predicted=predicted)


def _name_video(sheet: Sheet, layout: Layout) -> None:
    """Add a column for the video that SLEAP names its table after: labels.000_video.analysis."""
    name = re.sub(r"^.*?\.\d{3}_|\.analysis$", "", sheet.path.stem)
    video = name if split_suffix(name)[1] else f"{name}.mp4"
    width = layout.columns["image"] = len(sheet.header)
    rows = (sheet.cells[start : start + width] for start in range(0, len(sheet.cells), width))
    sheet.cells = [cell for row in rows for cell in (*row, video)]
    sheet.header.append("image")


def _of_images(sheet: Sheet, layout: Layout) -> dict[str, int]:
    """The further columns that have one value for each image."""
    if not (columns := extra_columns(sheet, layout)):
        return {}
    owners = _texts(sheet, layout, "image"), _texts(sheet, layout, "frame")
    count = len(set(zip(*owners, strict=True)))
    return {
        heading: column
        for heading, column in columns.items()
        if len(set(zip(*owners, sheet.texts(column), strict=True))) == count
    }


def _keep_category(request: ReadRequest, sheet: Sheet, layout: Layout) -> str | None:
    classes = _texts(sheet, layout, "category")
    if not any(classes):
        return None
    category = request.choose(list(dict.fromkeys(filter(None, classes))))
    sheet.keep([row for row, name in enumerate(classes) if name in (category, "")])
    return category


def _texts(sheet: Sheet, layout: Layout, kind: str) -> list[str]:
    return sheet.texts(layout.columns[kind]) if kind in layout.columns else [""] * len(sheet)


def _numbers(sheet: Sheet, layout: Layout, kind: str) -> Sequence[float | None]:
    if kind not in layout.columns:
        return [None] * len(sheet)
    column = layout.columns[kind]
    if kind in ("width", "height"):
        return sheet.counts(column)
    return list(map(make_number, sheet.numbers([column]).ravel().tolist()))


def _frames(sheet: Sheet, layout: Layout) -> list[int | str]:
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


def _values(sheet: Sheet, layout: Layout) -> np.ndarray:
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
    hidden, flags = column("occluded") == 1, column("visible")
    if (flags == 2).any():  # COCO's flags, rather than true and false.
        xy[flags == 0] = np.nan
        hidden |= flags == 1
    else:
        hidden |= flags == 0
    leave_out_placeholders(xy, ~hidden if hidden.any() else None)
    return np.dstack([xy, hidden, column("confidence")])


def _pivoted(
    request: ReadRequest, sheet: Sheet, layout: Layout, values: np.ndarray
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
    unclear: dict[object, int] = {}
    pictures = list(zip(owning[0], _frames(sheet, layout), strict=True)) if clashes.any() else []
    for row in rows[clashes].tolist():
        unclear.setdefault(pictures[row], row)
    request.problems += [
        f"{sheet.path}, line {sheet.lines[row]}: {owning[0][row]} has {labels[row]!r} in two "
        f"places, the column {sheet.header[layout.columns['point']]!r} being taken for the "
        "point's name. If another column names the points, head it 'point'. Else remove one row, "
        "or add a column 'object' that numbers the image's objects."
        for row in unclear.values()
    ]
    kept = [not unclear or pictures[row] not in unclear for row in first_rows.values()]
    by_object = pivoted.reshape(len(first_rows), len(index), 4)
    return list(index), list(compress(first_rows.values(), kept)), by_object[kept]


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
