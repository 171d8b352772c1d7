"""COCO keypoints JSON.

Beyond the standard keys, a category may have ``sticks`` and ``flip_idx``; an image ``frame_index``,
``scale`` and the details in ``_TEXTS``; an annotation ``identity``, ``identity_confidence``,
``score`` and ``keypoint_scores``; and ``info.predicted`` marks a model's output, whose ``info``
also names the model and the video.
"""

import json
import logging
from collections.abc import Iterator
from itertools import compress, count
from typing import Any

import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.formats.common.arrays import (
    box_of,
    flags_of,
    leave_out_placeholders,
    make_box,
    make_flip_indices,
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

log = logging.getLogger(__name__)

Entry = dict[str, Any]

_TEXTS = ("group", "unit", "specimen", "comment")
_IMAGE_KEYS = {"id", "file_name", "width", "height", "frame_index", "scale", *_TEXTS}

_encode = json.JSONEncoder(separators=(",", ":")).encode


def read(request: ReadRequest) -> Labels:
    (file,) = request.files
    content = read_json(file)
    category, annotations = _chosen(request, content)
    if not category.get("keypoints"):
        points = max(len(annotation.get("keypoints") or ()) for annotation in annotations) // 3
        require_points(file, points)
        category["keypoints"] = numbered(points)
    skeleton = skeleton_of(file, category)
    images: dict[str, LabelledImage] = {}
    for entry in content["images"]:
        image = _image(entry, _id(category))
        if images.setdefault(text_of(entry["id"]), image) is not image:
            raise InputError(f"{file} gives two images the id {entry['id']}. Renumber them.")
    keyframes = [_attributes(annotation).get("keyframe", True) for annotation in annotations]
    interpolated = set[str]()
    if any(keyframes) and not all(keyframes):
        interpolated = {text_of(annotation["image_id"]) for annotation in annotations}
        annotations = list(compress(annotations, keyframes))
        interpolated -= {text_of(annotation["image_id"]) for annotation in annotations}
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
        skeleton,
        [image for key, image in images.items() if key not in interpolated],
        predicted=bool(has_scores if marked is None else marked),
        flip_indices=make_flip_indices(file, category.get("flip_idx"), len(skeleton)),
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
    if by_name and not categories:
        raise InputError(
            f"{request.path} is COCO with boxes or outlines but no keypoints. "
            "Export it as COCO keypoints."
        )
    name = request.choose(list(categories))
    return categories[name], by_name.get(name, [])


def skeleton_of(file: object, category: Entry) -> Skeleton:
    """The skeleton that a COCO category describes. Edges to no point are dropped."""
    names = [text_of(name) for name in category["keypoints"]]
    index: dict[object, int] = {name: position for position, name in enumerate(names)}
    pairs = category.get("skeleton") or []
    # The standard counts from 1, but many exporters count from 0.
    first = 0 if any(0 in pair for pair in pairs) else 1

    def point(end: Any, first: int) -> int:
        if end is None or (isinstance(end, str) and not end.isdecimal()):
            return index.get(end, -1)
        return index[end] if end in index else int(end) - first

    ends = [[point(end, first) for end in pair] for pair in pairs]
    edges = [(e[0], e[1]) for e in ends if len(e) == 2 and min(e) >= 0 and max(e) < len(names)]
    if dropped := len(ends) - len(edges):
        log.warning("Dropped %d of the edges in %s, which join points it lacks.", dropped, file)
    sticks = [(text_of(n), point(a, 1), point(b, 1)) for n, a, b in category.get("sticks") or ()]
    return make_skeleton(file, names, edges, sticks, text_of(category.get("name") or ""))


def _attributes(annotation: Entry) -> Entry:
    """What CVAT adds to an annotation."""
    attributes = annotation.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def _id(entry: Entry) -> int | str:
    value = entry["id"]
    return int(value) if isinstance(value, (int, float)) and value % 1 == 0 else text_of(value)


def _image(entry: Entry, category_id: int | str) -> LabelledImage:
    image = LabelledImage(
        ImageSource(text_of(entry["file_name"]), frame=make_frame(entry.get("frame_index"))),
        size=make_size(entry.get("width"), entry.get("height")),
        scale=make_number(entry.get("scale")),
        image_id=_id(entry),
        category_id=category_id,
        extra={key: value for key, value in entry.items() if key not in _IMAGE_KEYS} or None,
    )
    for key in _TEXTS:
        if entry.get(key) is not None:
            setattr(image, key, str(entry[key]))
    return image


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
    leave_out_placeholders(triples[..., :2], flags != 1)
    instances = make_instances(file, triples[..., :2], visible, confidence)
    for annotation, instance in zip(annotations, instances, strict=True):
        instance.box = make_box(annotation.get("bbox"))
        instance.score = make_number(annotation.get("score"))
        instance.identity_confidence = make_number(annotation.get("identity_confidence"))
        if isinstance(area := annotation.get("area"), (int, float)) and area > 0:
            instance.area = make_number(area)
        track = annotation.get("track_id", _attributes(annotation).get("track_id"))
        if (identity := annotation.get("identity", track)) is not None:
            instance.identity = text_of(identity)
        if scores := annotation.get("keypoint_scores"):
            instance.confidence = np.array(scores, np.float64).reshape(points)
    return instances


def category_of(skeleton: Skeleton, flip_indices: tuple[int, ...]) -> Entry:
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
    optional = {"sticks": sticks, "flip_idx": flip_indices}
    return category | {key: value for key, value in optional.items() if value}


def write(output: WriteRequest) -> None:
    info = {
        "description": "Written by partwise",
        "predicted": output.predicted,
        **output.provenance,
    }
    folder, category = output.path.parent, category_of(output.skeleton, output.flip_indices)
    # Which ids are free is known only at the end, so both lists wait on disk without theirs.
    with scratch_file(folder) as images, scratch_file(folder) as annotations:
        given: dict[str, int | str] = {}
        for image in output.images:
            own = "" if image.image_id is None else _encode(image.image_id)
            if own in given:
                own = ""
            elif image.image_id is not None:
                if not given and image.category_id is not None:
                    category["id"] = image.category_id
                given[own] = image.image_id
            images.write(f"{own}\t{len(image.instances)}\t{_encode(_image_entry(image))[1:]}\n")
            for instance in image.instances:
                annotations.write(_encode(_annotation(instance, output.predicted))[1:] + "\n")
        highest = max((one for one in given.values() if isinstance(one, int)), default=0)

        def spooled() -> Iterator[tuple[str, int, str]]:
            """Each image's id, its number of annotations, and the rest of its entry."""
            images.seek(0)
            free = count(highest + 1)
            for own, objects, rest in (line[:-1].split("\t") for line in images):
                yield own or str(next(free)), int(objects), rest

        with output.open() as file:
            head = {"info": info, "licenses": [], "categories": [category]}
            file.write(_encode(head)[:-1] + ',\n"images":[')
            for number, (image_id, _, rest) in enumerate(spooled()):
                file.write(f'{"," if number else ""}\n{{"id":{image_id},{rest}')
            file.write('\n],\n"annotations":[')
            annotations.seek(0)
            owners = (image_id for image_id, objects, _ in spooled() for _ in range(objects))
            category_id = _encode(category["id"])
            for number, (image_id, line) in enumerate(zip(owners, annotations, strict=True), 1):
                ids = f'"id":{number},"image_id":{image_id},"category_id":{category_id}'
                file.write(f"{',' if number > 1 else ''}\n{{{ids},{line[:-1]}")
            file.write("\n]}\n")


def holds_extra(key: str, value: object) -> bool:
    return True


def _image_entry(image: LabelledImage) -> Entry:
    width, height = map(int, image.size) if image.size else (None, None)
    entry = {
        "file_name": image.source.name,
        "width": width,
        "height": height,
        "frame_index": image.source.frame,
        "scale": make_number(image.scale),
        **{key: getattr(image, key) for key in _TEXTS},
    }
    extra = {key: value for key, value in (image.extra or {}).items() if key not in _IMAGE_KEYS}
    return {key: value for key, value in entry.items() if value is not None} | extra


def _annotation(instance: Instance, predicted: bool) -> Entry:
    flags = flags_of(instance).tolist()
    keypoints: list[float] = []
    points = written_points(instance, predicted).tolist()
    for (x, y, _), flag in zip(points, flags, strict=True):
        keypoints += (x, y, flag) if flag else (0, 0, 0)
    box = [round(float(value), 4) for value in box_of(instance)]
    entry: Entry = {
        "keypoints": keypoints,
        "num_keypoints": len(flags) - flags.count(0),
        "bbox": box,
        "area": make_number(instance.area) or round(box[2] * box[3], 4),
        "iscrowd": 0,
    }
    if instance.identity is not None:
        entry["identity"] = instance.identity
    if (sureness := make_number(instance.identity_confidence)) is not None:
        entry["identity_confidence"] = sureness
    if predicted:
        scores = [make_number(score) or 0.0 for _, _, score in points]
        score = make_number(instance.score)
        entry["score"] = sum(scores) / len(scores) if score is None else score
        entry["keypoint_scores"] = scores
    return entry
