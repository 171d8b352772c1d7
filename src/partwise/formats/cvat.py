"""CVAT's XML, for images or for video: skeletons, or separate points.

Only what a person placed is read: not what CVAT interpolated between key frames, nor a model's
shapes, unless the file has no others.
"""

import math
import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.formats.common.arrays import make_frame, make_size
from partwise.formats.common.documents import xml_elements
from partwise.formats.common.named_points import (
    ImageRecord,
    Outline,
    Point,
    Shape,
    assemble,
    polygon,
    rectangle,
    shapes_of,
)
from partwise.formats.common.requests import ReadRequest
from partwise.media.folders import is_video
from partwise.support.errors import InputError


def read(request: ReadRequest) -> Labels:
    (file,) = request.files
    records, order = [], []
    edges: dict[str | None, list[tuple[str, str]]] = {}
    frames: dict[int, list[Element]] = {}
    video, size = "", None
    by_model: list[ImageRecord] = []
    for element in xml_elements(file, "meta", "image", "track"):
        if element.tag == "meta":
            for label in element.iter("label"):
                order.append(label.findtext("name", ""))
                edges[order[-1]] = _edges(label.findtext("svg", ""))
            video = element.findtext(".//source", "")
            if len({source.text for source in element.iter("source") if source.text}) > 1:
                raise InputError(
                    f"{file} is a CVAT project of several videos, whose frames it numbers as one. "
                    "Export each task on its own."
                )
            size = make_size(
                *(element.findtext(f".//original_size/{n}") for n in ("width", "height"))
            )
        elif element.tag == "track":
            _add_track(element, frames)
        else:
            stated = make_size(element.get("width"), element.get("height"))
            image = LabelledImage(ImageSource(element.attrib["name"]), size=stated)
            if image.source.name.startswith("frame_") and is_video(video):
                image.source = ImageSource(video, frame=make_frame(element.get("id")))
            with request.record(file):
                reviewed = [shape for shape in element if shape.get("source") != "auto"]
                record = _record(file, image, reviewed)
                if not record.shapes and (whole := _record(file, image, element)).shapes:
                    by_model.append(whole)
                else:
                    records.append(record)
    tracked = []
    for frame, elements in sorted(frames.items()):
        # Without the video's name, the frames are those that CVAT exports beside the file.
        source = ImageSource(video, frame=frame) if video else ImageSource(f"frame_{frame:06d}")
        with request.record(file):
            tracked.append(_record(file, LabelledImage(source, size=size), elements))
    predicted = bool(by_model) and not any(record.shapes for record in (*records, *tracked))
    labels = assemble(request, by_model if predicted else records + tracked, order, edges)
    # Between its key frames a track's object is still there, so such a frame is not empty.
    between = {record.image for record in tracked if not record.image.objects}
    labels.images = [image for image in labels if image not in between]
    labels.predicted = predicted
    return labels


def _edges(svg: str) -> list[tuple[str, str]]:
    """A skeleton's edges, from the drawing that CVAT keeps of it."""
    tags = [dict(re.findall(r'data-([a-z-]{1,20})="([^"]*)"', tag)) for tag in svg.split("<")]
    names = {tag["node-id"]: tag.get("label-name", "") for tag in tags if "node-id" in tag}
    ends = [(tag.get("node-from"), tag.get("node-to")) for tag in tags]
    return [(names[start], names[end]) for start, end in ends if start in names and end in names]


def _add_track(track: Element, frames: dict[int, list[Element]]) -> None:
    """File a track's shapes under their frames, as a task of images has them."""
    for shape in track:
        if shape.tag == "skeleton":
            parts = shape.findall("points")
            for part in parts:
                if part.get("keyframe", shape.get("keyframe")) == "0":
                    part.set("outside", "1")
            placed = any(part.get("outside") != "1" for part in parts)
        else:  # An interpolated outline still tells which points go together.
            placed = shape.tag != "points" or shape.get("keyframe") != "0"
        if placed and "frame" in shape.attrib and shape.get("outside") != "1":
            shape.attrib |= {key: track.get(key, "") for key in ("label", "group_id")}
            shape.set("track", track.get("id", ""))
            frames.setdefault(make_frame(shape.get("frame")) or 0, []).append(shape)


def _record(file: object, image: LabelledImage, elements: Iterable[Element]) -> ImageRecord:
    shapes, points = [], []
    outlines: list[tuple[str | None, Outline]] = []
    for element in elements:
        get = element.get
        label, group = get("label", "").strip(), get("group_id") or None
        group = None if group == "0" else group
        if element.tag == "skeleton":
            parts = [_point(part) for part in element if part.tag == "points"]
            shapes.append(Shape(parts, label, identity=get("track")))
        elif element.tag == "points" and ";" in get("points", ""):
            pairs = enumerate(_pairs(element), 1)
            parts = [(str(number), x, y, get("occluded") == "1") for number, (x, y) in pairs]
            shapes.append(Shape(parts, label, identity=get("track")))
        elif element.tag == "points":
            points.append((group, _point(element)))
        elif element.tag == "box":
            outlines.append((group, rectangle(label, *map(get, ("xtl", "ytl", "xbr", "ybr")))))
        elif element.tag == "polygon":
            outlines.append((group, polygon(label, _pairs(element))))
    if points:
        shapes += shapes_of(f"{file}, {image.source}", points, outlines)
    return ImageRecord(file, image, shapes)


def _pairs(element: Element) -> list[list[str]]:
    return [pair.split(",") for pair in element.attrib["points"].split(";")]


def _point(element: Element) -> Point:
    attributes = element.attrib
    x, y = attributes["points"].split(",")
    if attributes.get("outside") == "1":
        return attributes["label"].strip(), math.nan, math.nan, True
    return attributes["label"].strip(), x, y, attributes.get("occluded") == "1"
