"""LabelMe: a JSON file for each image, which may hold the image itself."""

import base64
import math
from pathlib import Path
from typing import Any

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.formats.common.arrays import make_size
from partwise.formats.common.documents import read_json, text_of
from partwise.formats.common.named_points import (
    ImageRecord,
    Outline,
    assemble,
    polygon,
    rectangle,
    shapes_of,
)
from partwise.formats.common.requests import ReadRequest

_HIDDEN = ("occluded", "hidden")


def read(request: ReadRequest) -> Labels:
    records = []
    for file in request.files:
        with request.record(file):
            records.append(_record(request, file))
    return assemble(request, records)


def _record(request: ReadRequest, file: Path) -> ImageRecord:
    content = read_json(file)
    points, outlines = [], []
    for shape in content["shapes"]:
        label, group = text_of(shape["label"]).strip(), shape.get("group_id")
        corners = shape["points"]
        kind = shape.get("shape_type") or ("point" if len(corners) == 1 else "polygon")
        if kind == "point":
            flags = shape.get("flags")
            hidden = bool(flags) and any(on and key.lower() in _HIDDEN for key, on in flags.items())
            ((x, y),) = corners
            points.append((group, (label, float(x), float(y), hidden)))
        elif (outline := _outline(label, kind, corners)) is not None:
            outlines.append((group, outline))
    own_name = request.name_beside(file, file.stem)
    stated = content.get("imagePath")
    name = request.name_beside(file, text_of(stated)) if stated else own_name
    # Images and their label files are often renamed together, which leaves ``imagePath`` stale.
    if request.aliases.setdefault(name, own_name) != own_name:
        request.aliases[name] = name
    data = base64.b64decode(content["imageData"]) if content.get("imageData") else None
    size = make_size(content.get("imageWidth"), content.get("imageHeight"))
    image = LabelledImage(ImageSource(name, data=data), size=size)
    return ImageRecord(file, image, shapes_of(str(file), points, outlines))


def _outline(label: str, kind: str, corners: Any) -> Outline | None:
    if kind == "circle":
        (x, y), radius = corners[0], math.dist(*corners)
        angles = [step * math.tau / 32 for step in range(32)]
        return polygon(
            label, [(x + radius * math.cos(a), y + radius * math.sin(a)) for a in angles]
        )
    if kind == "rectangle" and len(corners) == 2:
        return rectangle(label, *corners[0], *corners[1])
    return polygon(label, corners) if kind in ("polygon", "rectangle") and corners else None
