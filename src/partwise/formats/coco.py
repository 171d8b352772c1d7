"""COCO keypoints JSON.

Beyond the standard keys, a category may have ``sticks``; an image ``group``, ``scale`` and
``frame_index``; an annotation ``identity``, ``score`` and ``keypoint_scores``; and
``info.predicted`` marks a model's output, whose ``info`` also names the model and the video.
"""

import json
from typing import Any

import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.formats.common.arrays import (
    box_of,
    flags_of,
    make_box,
    make_frame,
    make_instances,
    make_number,
    make_size,
    make_skeleton,
    numbered,
    written_points,
)
from partwise.formats.common.documents import read_json, text_of
from partwise.formats.common.requests import ReadRequest, WriteRequest
from partwise.support.errors import InputError
from partwise.support.files import scratch_file
from partwise.support.limits import require_points

Entry = dict[str, Any]

_encode = json.JSONEncoder(separators=(",", ":")).encode


def read(request: ReadRequest) -> Labels:
    (file,) = request.files
    content = read_json(file)
    category, annotations = _chosen(request, content)
    if not category.get("keypoints"):
        count = max(len(annotation.get("keypoints") or ()) for annotation in annotations) // 3
        require_points(file, count)
        category["keypoints"] = numbered(count)
    skeleton = skeleton_of(file, category)
    images: dict[str, LabelledImage] = {}
    for entry in content["images"]:
        if images.setdefault(text_of(entry["id"]), image := _image(entry)) is not image:
            raise InputError(f"{file} gives two images the id {entry['id']}. Renumber them.")
    instances = _instances(file, annotations, len(skeleton))
    for annotation, instance in zip(annotations, instances, strict=True):
        if (key := text_of(annotation["image_id"])) in images:
            images[key].instances.append(instance)
        else:
            request.problems.append(
                f"{file} has an annotation for image id {key}, which it does not list. "
                "Add that image or remove the annotation."
            )
    info = content.get("info")
    marked = info.get("predicted") if isinstance(info, dict) else None
    has_scores = any(i.confidence is not None or i.score not in (None, 0, 1) for i in instances)
    return Labels(
        skeleton, list(images.values()), predicted=bool(has_scores if marked is None else marked)
    )


def _chosen(request: ReadRequest, content: Entry) -> tuple[Entry, list[Entry]]:
    """The category to read, and its annotations."""
    by_id = {text_of(category["id"]): category for category in content["categories"]}
    by_name: dict[str, list[Entry]] = {}
    categories: dict[str, Entry] = {}
    for annotation in content.get("annotations") or ():
        key = text_of(annotation.get("category_id", next(iter(by_id), "")))
        if key not in by_id:
            raise InputError(f"{request.path} uses category id {key} but does not list it. Add it.")
        name = text_of(by_id[key].get("name", key))
        if annotation.get("keypoints"):
            first = categories.setdefault(name, by_id[key])
            if first.get("keypoints") != by_id[key].get("keypoints"):
                raise InputError(f"{request.path} has two categories named {name}. Rename one.")
            if annotation.get("iscrowd") and not any(annotation["keypoints"]):
                continue
        by_name.setdefault(name, []).append(annotation)
    categories = categories or {
        text_of(entry.get("name", key)): entry
        for key, entry in by_id.items()
        if entry.get("keypoints")
    }
    name = request.choose(list(categories))
    return categories[name], by_name.get(name, [])


def skeleton_of(file: object, category: Entry) -> Skeleton:
    """The skeleton that a COCO category describes."""
    names = [text_of(name) for name in category["keypoints"]]
    index = {name: position for position, name in enumerate(names)}
    pairs = category.get("skeleton") or []
    # The standard counts from 1, but many exporters count from 0.
    first = 0 if any(0 in pair for pair in pairs) else 1

    def point(end: Any, first: int) -> int:
        if isinstance(end, str) and end not in index and not end.isdecimal():
            raise InputError(f"{file} joins {end!r}, which is not one of its points. Correct that.")
        return index[end] if end in index else int(end) - first

    edges = [(point(start, first), point(end, first)) for start, end in pairs]
    sticks = [(text_of(n), point(a, 1), point(b, 1)) for n, a, b in category.get("sticks") or ()]
    return make_skeleton(file, names, edges, sticks, text_of(category.get("name") or ""))


def _image(entry: Entry) -> LabelledImage:
    group = entry.get("group")
    return LabelledImage(
        ImageSource(text_of(entry["file_name"]), frame=make_frame(entry.get("frame_index"))),
        size=make_size(entry.get("width"), entry.get("height")),
        group=None if group is None else text_of(group),
        scale=make_number(entry.get("scale")),
    )


def _instances(file: object, annotations: list[Entry], points: int) -> list[Instance]:
    require_points(file, points, len(annotations))
    blank = [0] * (3 * points)
    rows = [annotation.get("keypoints") or blank for annotation in annotations]
    for annotation, row in zip(annotations, rows, strict=True):
        if len(row) != len(blank):
            raise InputError(
                f"{file}: annotation {annotation.get('id')} has {len(row)} keypoint values, but "
                f"its category's {points} points need {len(blank)}. Correct or remove it."
            )
    triples = np.array(rows, np.float64).reshape(len(rows), points, 3)
    flags = triples[..., 2]
    triples[~(flags > 0), :2] = np.nan
    # Pose estimators put a confidence where the flag belongs.
    estimated = bool(((flags > 0) & (flags < 1)).any())
    visible, confidence = (None, flags) if estimated else (flags != 1, None)
    instances = make_instances(file, triples[..., :2], visible, confidence)
    for annotation, instance in zip(annotations, instances, strict=True):
        instance.box = make_box(annotation.get("bbox"))
        instance.score = make_number(annotation.get("score"))
        if (identity := annotation.get("identity", annotation.get("track_id"))) is not None:
            instance.identity = text_of(identity)
        if scores := annotation.get("keypoint_scores"):
            instance.confidence = np.array(scores, np.float64).reshape(points)
    return instances


def category_of(skeleton: Skeleton) -> Entry:
    """The COCO category that describes a skeleton."""
    names = skeleton.names
    category = {
        "id": 1,
        "name": skeleton.category,
        "supercategory": skeleton.category,
        "keypoints": names,
        "skeleton": [[int(start) + 1, int(end) + 1] for start, end in skeleton.edges],
    }
    sticks = [[name, names[start], names[end]] for name, start, end in skeleton.sticks]
    return category | {"sticks": sticks} if sticks else category


def write(output: WriteRequest) -> None:
    info = {
        "description": "Written by partwise",
        "predicted": output.predicted,
        **output.provenance,
    }
    head = {"info": info, "licenses": [], "categories": [category_of(output.skeleton)]}
    # Images and annotations are separate lists, so one waits on disk while the other is written.
    with output.open() as file, scratch_file(output.path.parent) as rest:
        file.write(_encode(head)[:-1] + ',\n"images":[')
        count = 0
        for image_id, image in enumerate(output.images, 1):
            file.write((",\n" if image_id > 1 else "\n") + _encode(_image_entry(image_id, image)))
            for instance in image.instances:
                count += 1
                ids = {"id": count, "image_id": image_id}
                entry = ids | _annotation(instance, output.predicted)
                rest.write((",\n" if count > 1 else "\n") + _encode(entry))
        file.write('\n],\n"annotations":[')
        rest.seek(0)
        file.writelines(rest)
        file.write("\n]}\n")


def _image_entry(image_id: int, image: LabelledImage) -> Entry:
    width, height = map(int, image.size) if image.size else (None, None)
    entry = {
        "id": image_id,
        "file_name": image.source.name,
        "width": width,
        "height": height,
        "frame_index": image.source.frame,
        "group": image.group,
        "scale": make_number(image.scale),
    }
    return {key: value for key, value in entry.items() if value is not None}


def _annotation(instance: Instance, predicted: bool) -> Entry:
    flags = flags_of(instance).tolist()
    keypoints: list[float] = []
    points = written_points(instance, predicted).tolist()
    for (x, y, _), flag in zip(points, flags, strict=True):
        keypoints += (x, y, flag) if flag else (0, 0, 0)
    box = [round(float(value), 4) for value in box_of(instance)]
    entry = {
        "category_id": 1,
        "keypoints": keypoints,
        "num_keypoints": len(flags) - flags.count(0),
        "bbox": box,
        "area": round(box[2] * box[3], 4),
        "iscrowd": 0,
    }
    if instance.identity is not None:
        entry["identity"] = instance.identity
    if predicted:
        scores = [make_number(score) or 0.0 for _, _, score in points]
        score = make_number(instance.score)
        entry["score"] = sum(scores) / len(scores) if score is None else score
        entry["keypoint_scores"] = scores
    return entry
