"""The sidecar: a small JSON file beside the labels, for what their format has no place for.

It is written only when something would otherwise be lost. Other tools ignore it. If they edit the
labels, a note about a point or an object that moved lapses.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from partwise.data.labels import DETAILS, Instance, LabelledImage, Labels
from partwise.data.pose import reordered
from partwise.data.skeleton import Skeleton
from partwise.formats.coco import category_of, skeleton_of
from partwise.formats.common.arrays import box_of, make_flip_indices, make_number, numbered
from partwise.formats.common.documents import read_json, text_of
from partwise.formats.common.identity_runs import IdentityRuns, apply_runs
from partwise.formats.common.image_search import split_suffix
from partwise.formats.common.registry import FORMATS, Format, Holds
from partwise.formats.common.requests import ReadRequest, WriteRequest, well_formed

Note = dict[str, Any]

SIDECAR_SUFFIX = ".partwise.json"
_SAME_PLACE = 0.01
#: Details that a video's frames share. Results note them once, however many frames there are.
_SHARED = ("group", "scale", "unit")


class Sidecar:
    """Collects what an output's format cannot hold while its images are written."""

    def __init__(self, output: WriteRequest, spool: IO[str]) -> None:
        self._output, self._format = output, FORMATS[output.format]
        self._images: dict[str, Note] = {}
        self._shared: Note = {}
        self._runs = IdentityRuns(spool)
        self._count = 0
        self._ids_in_order = True

    def add(self, image: LabelledImage, held: LabelledImage) -> None:
        """Note one image, of which ``held`` is written. Both are in our own coordinates."""
        holds, predicted = self._format.holds, self._output.predicted
        note = {k: v for k, v in image.details.items() if k not in self._format.details}
        if note.get("category_id") == 1:
            del note["category_id"]
        if extra := self._unheld(image.extra or {}):
            note["extra"] = extra
        if predicted and not self._count and image.source.frame is not None:
            self._shared = {key: note[key] for key in _SHARED if key in note}
        for key, value in self._shared.items():
            if note.setdefault(key, None) == value:
                del note[key]
        if Holds.IDENTITY_CONFIDENCE not in holds:
            self._runs.add(image, self._count)
        self._count += 1
        self._ids_in_order &= image.image_id == self._count
        # A model's hidden points show in their confidence, and there may be millions of them.
        hidden = [
            [int(point), *one.xy[point].tolist()]
            for one in (() if Holds.HIDDEN in holds else held.instances)
            if not predicted or one.confidence is None
            for point in np.flatnonzero(one.located & ~one.visible)
        ]
        pairs = zip(image.instances, held.instances, strict=True)
        objects = list(filter(None, (self._object_note(image, *pair) for pair in pairs)))
        note |= {key: some for key, some in (("hidden", hidden), ("objects", objects)) if some}
        if note:
            self._images[_key(image)] = note

    def _unheld(self, extra: Note) -> Note:
        holds = getattr(self._format.module, "holds_extra", lambda key, value: False)
        return {k: value for k, value in extra.items() if not (value is None or holds(k, value))}

    def _object_note(self, image: LabelledImage, whole: Instance, held: Instance) -> Note | None:
        holds, note = self._format.holds, Note()
        if Holds.IDENTITY not in holds and whole.identity not in (None, image.specimen):
            note["identity"] = whole.identity
        if Holds.AREA not in holds and whole.area is not None:
            _, _, width, height = box_of(replace(whole, box=None))
            if abs(whole.area - width * height) > _SAME_PLACE:
                note["area"] = whole.area
        if self._output.predicted and whole.confidence is not None:
            if Holds.PREDICTED not in holds:
                note["confidence"] = np.nan_to_num(whole.confidence).round(4).tolist()
        elif held is not whole and (left_out := np.flatnonzero(whole.located & ~held.located)).size:
            note["left_out"] = [
                [int(point), *whole.xy[point].tolist(), bool(whole.visible[point])]
                for point in left_out
            ]
        if not (note and held.located.any()):
            return None
        first = int(held.located.argmax())
        return {"at": [first, *held.xy[first].tolist()], **note}

    def save(self) -> None:
        """Write the notes, or remove those of an earlier output if none are needed."""
        output, holds, images = self._output, self._format.holds, self._images
        path, names = sidecar_path(output.path, self._format), output.skeleton.names
        if self._ids_in_order:  # Writing COCO numbers them so anyway.
            for note in images.values():
                note.pop("image_id", None)
            images = {key: note for key, note in images.items() if note}
        content: Note = {}
        if output.provenance and Holds.PROVENANCE not in holds:
            content["provenance"] = output.provenance
        if (
            images
            or self._shared
            or self._runs
            or (Holds.FLIPS not in holds and output.flip_indices)
            or (Holds.NAMES | Holds.ORDER not in holds and names != numbered(len(names)))
            or (Holds.PREDICTED not in holds and output.predicted)
            # Its record says what a folder of .pts files was made from.
            or (output.format == "pts" and output.path.is_dir())
        ):
            category = category_of(output.skeleton, output.flip_indices)
            content |= {"category": category, "predicted": output.predicted, "images": images}
            content |= {"every_image": self._shared} if self._shared else {}
        if content:
            with output.open(path) as file:
                file.write(json.dumps(content)[:-1])
                if self._runs:
                    file.write(', "identity_confidence": ')
                    file.writelines(self._runs.json_lines())
                file.write("}")
        elif path.exists():
            output.discard(path)


def apply_sidecar(labels: Labels, request: ReadRequest, format: Format) -> None:
    """Restore what was noted beside the labels, as far as it still fits them."""
    if format.suffixes is not None and format.details != DETAILS:
        places = [request.path, request.base] if format.folder else request.files
        if format.module_name == "deeplabcut" and request.path not in request.files:
            places = [request.base, *places]
        for path in dict.fromkeys(sidecar_path(place, format) for place in places):
            if path.is_file():
                _apply(labels, path, format)


def _apply(labels: Labels, path: Path, format: Format) -> None:
    with well_formed(path, "notes on labels"):
        notes = read_json(path)
        if notes.keys() == {"provenance"}:
            return
        labels.predicted |= bool(notes["predicted"])
        fits = _restore_skeleton(labels, skeleton_of(path, notes["category"]), format)
        if fits and Holds.FLIPS not in format.holds:
            stated = notes["category"].get("flip_idx")
            labels.flip_indices = make_flip_indices(path, stated, len(labels.skeleton))
        # DeepLabCut's results for one video number its frames, and do not name it.
        by_frame = {key.rpartition("#")[2]: note for key, note in notes["images"].items()}
        for index, image in enumerate(labels.images):
            unnamed = labels.predicted and image.source.path is None
            note = notes["images"].get(_key(image)) or {}
            note = note or (by_frame.get(str(image.source.frame), {}) if unnamed else {})
            note = notes.get("every_image", {}) | note
            if extra := note.get("extra"):
                image.extra = dict(extra) | (image.extra or {})
            if details := {key: note[key] for key in DETAILS if key in note}:
                labels.images[index] = replace(image, **details | image.details)
            for instance in image.instances if fits else ():
                _restore_object(instance, note)
        apply_runs(labels, notes.get("identity_confidence", []))


def _restore_object(instance: Instance, image_note: Note) -> None:
    def lies_at(point: int, *xy: float) -> bool:
        return bool(np.abs(instance.xy[point] - xy).max() < _SAME_PLACE)

    for place in image_note.get("hidden", ()):
        if lies_at(*place):
            instance.visible[place[0]] = False
    note: Note = next((one for one in image_note.get("objects", ()) if lies_at(*one["at"])), {})
    if "identity" in note:
        instance.identity = text_of(note["identity"])
    if "area" in note:
        instance.area = make_number(note["area"])
    if "confidence" in note:
        instance.confidence = np.array(note["confidence"], float).reshape(len(instance.xy))
    for point, x, y, visible in note.get("left_out", ()):
        if not instance.located[point]:
            instance.xy[point], instance.visible[point] = (x, y), visible


def _restore_skeleton(labels: Labels, skeleton: Skeleton, format: Format) -> bool:
    """Give the labels the noted skeleton if it describes the same points."""
    names = labels.skeleton.names
    if Holds.NAMES not in format.holds:
        if len(names) != len(skeleton):
            return False
    elif not set(names) <= set(skeleton.names):
        return False
    elif Holds.ORDER in format.holds:  # Its own list is whole, and may have been edited.
        if names != skeleton.names:
            return False
    elif names != skeleton.names:
        for image in labels:
            image.instances = [reordered(one, labels.skeleton, skeleton) for one in image.instances]
    labels.skeleton = skeleton
    return True


def sidecar_path(labels: Path, format: Format) -> Path:
    """Where the notes on a label file or folder lie."""
    if labels.is_dir():
        return labels / f"labels{SIDECAR_SUFFIX}"
    if format.module_name == "yolo":
        file = labels if labels.exists() else format.module.description(labels)
        return file.with_name(f"labels{SIDECAR_SUFFIX}")
    return labels.with_name(labels.name + SIDECAR_SUFFIX)


def _key(image: LabelledImage) -> str:
    stem = split_suffix(image.source.name)[0]
    return stem if image.source.frame is None else f"{stem}#{image.source.frame}"
