"""Label Studio's JSON, JSON-MIN and CSV exports. Positions are percentages of the image's sides."""

import cmath
import json
import math
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.formats.common.arrays import make_size
from partwise.formats.common.documents import read_json, text_of
from partwise.formats.common.image_search import split_suffix
from partwise.formats.common.named_points import (
    ImageRecord,
    assemble,
    polygon,
    shapes_of,
)
from partwise.formats.common.requests import ReadRequest
from partwise.formats.common.spreadsheets import read_sheet
from partwise.support.errors import InputError

Entry = dict[str, Any]

_UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")


def read(request: ReadRequest) -> Labels:
    (file,) = request.files
    content = _from_csv(file) if file.suffix.lower() in (".csv", ".tsv") else read_json(file)
    tasks = _in_full(content if isinstance(content, list) else [content])
    results = [_results(task.get("annotations") or task.get("completions")) for task in tasks]
    predicted = not any(results)
    if predicted:
        results = [_results(task.get("predictions")) for task in tasks]
    records = []
    for task, regions in zip(tasks, results, strict=True):
        # A task that nobody has done is not an image without objects.
        if regions is not None:
            with request.record(file):
                records.append(_record(request, task, regions))
    labels = assemble(request, records)
    labels.predicted = predicted
    return labels


def _from_csv(file: Path) -> list[Entry]:
    """The entries of JSON-MIN, which CSV has as rows, with each list of regions in one cell."""
    sheet = read_sheet(
        file, lambda row: any(cell.lower() in ("id", "annotation_id") for cell in row)
    )
    rows = zip(*map(sheet.texts, range(len(sheet.header))), strict=True)
    return [
        {
            heading: json.loads(cell) if cell.startswith("[{") else cell
            for heading, cell in zip(sheet.header, row, strict=True)
        }
        for row in rows
    ]


def _in_full(entries: list[Entry]) -> list[Entry]:
    """JSON-MIN, which has an entry of bare values for each annotation, in the full layout."""
    tasks: dict[object, Entry] = {}
    for number, entry in enumerate(entries):
        if isinstance(entry.get("data"), dict):
            tasks[number] = entry
            continue
        values = [value for some in entry.values() if isinstance(some, list) for value in some]
        regions = [value | {"value": value} for value in values if isinstance(value, dict)]
        key = (entry["id"],) if "annotation_id" in entry and "id" in entry else number
        task = tasks.setdefault(key, {"id": entry.get("id"), "data": entry, "annotations": []})
        task["annotations"].append({"result": regions, "updated_at": entry.get("updated_at")})
    return list(tasks.values())


def _results(annotations: list[Any] | None) -> list[Entry] | None:
    """The regions of the annotation marked as ground truth, or else of the latest."""
    done = [a for a in annotations or () if isinstance(a, dict) and not a.get("was_cancelled")]
    done.sort(key=lambda one: (bool(one.get("ground_truth")), str(one.get("updated_at") or "")))
    return done[-1].get("result") or [] if done else None


def _record(request: ReadRequest, task: Entry, regions: list[Entry]) -> ImageRecord:
    image = LabelledImage(ImageSource(_image_name(request, task)))
    keypoints, outlines = [], {}
    for index, region in enumerate(regions):
        value, key = region.get("value") or {}, region.get("id", index)
        names = value.get("keypointlabels") or next(
            (names for kind, names in value.items() if kind.endswith("labels") and names), None
        )
        if names is None:
            continue
        label = text_of(names[0]).strip()
        if image.size is None:
            image.size = make_size(region.get("original_width"), region.get("original_height"))
        if "points" in value:
            outlines[key] = polygon(label, value["points"])
        elif "height" in value:
            outlines[key] = polygon(label, _corners(value, image.size or (1, 1)))
        elif "x" in value and "radiusX" not in value:
            point = (label, float(value["x"]), float(value["y"]), False)
            keypoints.append((key, region.get("parentID"), point))
    related = {
        region[one]: region[other]
        for region in regions
        if "from_id" in region
        for one, other in (("from_id", "to_id"), ("to_id", "from_id"))
        if region.get(other) in outlines
    }
    points = [(parent or related.get(key), point) for key, parent, point in keypoints]
    # A point that others hang from is part of their object.
    parents = {parent for parent, _ in points}
    points = [
        (key if parent is None and key in parents else parent, point)
        for (key, _, _), (parent, point) in zip(keypoints, points, strict=True)
    ]
    place = f"{request.path}, {image.source}"
    return ImageRecord(request.path, image, shapes_of(place, points, list(outlines.items())))


def _corners(box: Entry, size: tuple[int, int]) -> list[tuple[float, float]]:
    """A box is turned clockwise about its first corner, in pixels and not in percentages."""
    x, y, width, height = (float(box[side]) for side in ("x", "y", "width", "height"))
    turn = cmath.rect(1, math.radians(float(box.get("rotation") or 0)))
    across, down = width * size[0] * turn, height * size[1] * 1j * turn
    steps = (0j, across, across + down, down)
    return [(x + step.real / size[0], y + step.imag / size[1]) for step in steps]


def _image_name(request: ReadRequest, task: Entry) -> str:
    for value in task["data"].values():
        if isinstance(value, str):
            # Local files are served as "/data/local-files/?d=path"; signed links have a query.
            name = unquote(value.partition("?d=")[2] or value.partition("?")[0])
            if split_suffix(name)[1]:
                request.aliases[name] = _UPLOAD_PREFIX.sub("", name)
                return name
    raise InputError(f"{request.path}: task {task.get('id')} names no image file. Remove it.")
