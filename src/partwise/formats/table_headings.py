"""Telling from a plain table's headings, or from its first row, what each column holds."""

import re
from dataclasses import dataclass

from partwise.formats.common.arrays import not_pixels
from partwise.formats.common.image_search import split_suffix
from partwise.formats.common.spreadsheets import (
    Row,
    Sheet,
    is_number,
    refuse_depth,
    without_last_blanks,
)
from partwise.support.errors import InputError

#: The headings that each kind of column may have, best first, in lower case without punctuation.
_HEADINGS = {
    "image": "image imagename imagefile imagepath filename file filepath path img photo picture "
    "video videopath imageid",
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
    "score": "score instancescore",
    "width": "imagewidth",
    "height": "imageheight",
}
#: Headings that name the image only if nothing else does.
_VAGUE = ("specimen", "id", "sample")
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
    "z": "z",
}
_UNIT = re.compile(r" ?[(\[](px|pixels?)[)\]]$|[ _]px$", re.IGNORECASE)
_SCORE = re.compile(r"(?<=[ _.])(score|prob|probability)$", re.IGNORECASE)
_OTHER_UNIT = re.compile(
    r" ?[(\[](?P<a>[mc\u00b5\u03bcun]?m|microns?|in|inch(es)?|%)[)\]]$|[ _](?P<b>[mcu]m|norm\w*)$",
    re.IGNORECASE,
)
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


@dataclass
class Layout:
    """Which column holds what. A table with a row for each point has one point, called "".

    Attributes
    ----------
    numbered
        Whether the headings only count the coordinates, which are then x, y, x, y and so on.
    """

    columns: dict[str, int]
    points: dict[str, dict[str, int]]
    numbered: bool = False


def is_header(row: Row) -> bool:
    return layout_of(row) is not None


def implied_header(row: Row) -> Row | None:
    """The headings of a table that has none: makesense.ai's, or an image and its coordinates."""
    numbers = list(map(is_number, row))
    if numbers[1:] == [True, True, False, True, True] and split_suffix(row[3])[1]:
        return ["point", "x", "y", "image", "image_width", "image_height"]
    if len(row) > 2 and len(row) % 2 and all(numbers[1:]) and split_suffix(row[0])[1]:
        return ["image", *map(str, range(len(row) - 1))]
    return None


def layout_of(header: Row) -> Layout | None:
    in_pixels = _named_layout([_UNIT.sub("", cell) for cell in header])
    # Other units are recognised so as to be refused by name.
    return (
        in_pixels
        or _numbered_layout(header)
        or _named_layout([_OTHER_UNIT.sub("", cell) for cell in header])
    )


def _numbered_layout(header: Row) -> Layout | None:
    """pandas heads an array's columns 0, 1, 2 and so on, and R heads them V1, V2 or X1, X2."""
    header = without_last_blanks(header)
    count = len(header) - 1
    forms = (("", 0), ("", 1), ("V", 1), ("X", 1))
    counted = ([f"{letter}{n + first}" for n in range(count)] for letter, first in forms)
    if count < 2 or count % 2 or header[1:] not in counted or is_number(header[0]):
        return None
    points = {str(n + 1): {"x": 2 * n + 1, "y": 2 * n + 2} for n in range(count // 2)}
    return Layout({"image": 0}, points, numbered=True)


def _named_layout(header: Row) -> Layout | None:
    plain = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
    columns = {
        kind: plain.index(heading)
        for kind, headings in _HEADINGS.items()
        if (heading := next((h for h in headings.split() if h in plain), None))
    }
    vague = next((plain.index(heading) for heading in _VAGUE if heading in plain), None)
    # SLEAP's tables count the frames of a video that only the file's name gives.
    of_video = "frameidx" in plain
    header = [_SCORE.sub("confidence", cell) for cell in header]
    points = max((_points(header, spelling) for spelling in _SPELLINGS), key=len)
    if plain.count("x") == plain.count("y") == 1 and (len(points) < 2 or "point" in columns):
        points = {"": {_VALUES[h]: index for index, h in enumerate(plain) if h in _VALUES}}
        if of_video and "score" in plain:
            points[""].setdefault("confidence", plain.index("score"))
        if vague is not None and "point" in columns:
            columns.setdefault("image", vague)
    elif points and not of_video:
        spare = columns.pop("point", vague)
        if all(0 not in values.values() for values in points.values()):
            spare = 0 if spare is None else spare
        if spare is not None:
            columns.setdefault("image", spare)
    # Beside a column of images, an "id" is the specimen's unless it counts the rows of points.
    if vague is not None and vague != columns.get("image"):
        columns |= {"specimen": vague} if "" not in points or plain[vague] != "id" else {}
    return Layout(columns, points) if points and ("image" in columns or of_video) else None


def _points(header: Row, spelling: re.Pattern[str]) -> dict[str, dict[str, int]]:
    points: dict[str, dict[str, int]] = {}
    for index, cell in enumerate(header):
        if (match := spelling.fullmatch(cell)) and match["point"].lower() not in ("box", "bbox"):
            values = points.setdefault(match["point"], {})
            if values.setdefault(_VALUES[match["value"].lower()], index) != index:
                values["repeated"] = index
    return {name: values for name, values in points.items() if "x" in values and "y" in values}


def require_plane_pixels(sheet: Sheet, layout: Layout) -> None:
    """Refuse columns that are not whole pairs of x and y, in pixels."""
    if layout.numbered:
        _require_pairs(sheet, 2 * len(layout.points) + 1)
        return
    for columns in layout.points.values():
        if unit := _OTHER_UNIT.search(sheet.header[columns["x"]]):
            raise not_pixels(sheet.path, f"points in {unit['a'] or unit['b']}")
    refuse_depth(sheet, [columns["z"] for columns in layout.points.values() if "z" in columns])
    for name, columns in layout.points.items():
        if "repeated" in columns:
            raise InputError(f"{sheet.path} has two points named {name!r}. Rename one.")
    used = {index for columns in layout.points.values() for index in columns.values()}
    for index, cell in enumerate(sheet.header):
        if index not in used and "" not in layout.points and _is_half_pair(cell):
            raise InputError(
                f"{sheet.path} has no partner for the column {cell!r}. Add or rename it."
            )


def _require_pairs(sheet: Sheet, width: int) -> None:
    """Unnamed columns may as well be in threes, with a flag or a confidence for each point."""
    if width % 3 == 1 and not (sheet.numbers(range(3, width, 3)) > 2).any():
        raise InputError(
            f"{sheet.path} does not name its columns, and every third is too small to be a "
            "position. Give it a header such as image,nose_x,nose_y,nose_visible."
        )


def holds_extra(key: str, value: object) -> bool:
    """Whether a fact about an image can be a column, which will be read as nothing else."""
    plain = re.sub(r"[\W_]", "", key.lower())
    taken = {*" ".join(_HEADINGS.values()).split(), *_VAGUE, *_VALUES, "", "row", "index"}
    of_object = "box" in plain or plain.startswith("unnamed") or _is_half_pair(key)
    of_point = _SPELLINGS[0].fullmatch(key) or _SCORE.search(key)
    return isinstance(value, str | int | float) and not (plain in taken or of_object or of_point)


def extra_columns(sheet: Sheet, layout: Layout) -> dict[str, int]:
    """The columns with other facts, such as a species."""
    used = {*layout.columns.values(), *(i for one in layout.points.values() for i in one.values())}
    headings = enumerate(sheet.header)
    return {name: index for index, name in headings if index not in used and holds_extra(name, "")}


def _is_half_pair(heading: str) -> bool:
    return "box" not in heading.lower() and bool(re.fullmatch(r"(?i).+[ _.][xy]|[xy]\d+", heading))
