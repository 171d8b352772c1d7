"""The sidecar: a small JSON file beside the labels, for what their format has no place for.

It is written only when names, hidden flags, a scale, the mark of predictions or their provenance
would otherwise be lost. Other tools ignore it. If they edit the labels, a note about a point that
moved lapses.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from partwise.data.labels import LabelledImage, Labels
from partwise.data.pose import reordered
from partwise.data.skeleton import Skeleton
from partwise.formats.coco import category_of, skeleton_of
from partwise.formats.common.arrays import make_number, numbered
from partwise.formats.common.documents import read_json
from partwise.formats.common.image_search import split_suffix
from partwise.formats.common.registry import Format, Holds
from partwise.formats.common.requests import ReadRequest, WriteRequest, well_formed

SIDECAR_SUFFIX = ".partwise.json"
_SAME_PLACE = 0.01


class Sidecar:
    """Collects what ``format`` cannot hold while images are written."""

    def __init__(self, format: Format) -> None:
        self._format = format
        self._images: dict[str, dict[str, Any]] = {}

    def add(self, image: LabelledImage, predicted: bool) -> None:
        """Note one image, named as it is written and in our own coordinates."""
        holds, note = self._format.holds, dict[str, Any]()
        if Holds.SCALE not in holds and image.scale is not None:
            note["scale"] = image.scale
        # A model's hidden points show in their confidence, and there may be millions of them.
        if Holds.HIDDEN not in holds:
            hidden = [
                [int(point), *instance.xy[point].tolist()]
                for instance in image.instances
                if not predicted or instance.confidence is None
                for point in np.flatnonzero(instance.located & ~instance.visible)
            ]
            if hidden:
                note["hidden"] = hidden
        if note:
            self._images[_key(image)] = note

    def save(self, output: WriteRequest) -> None:
        """Write the notes, or remove those of an earlier output if none are needed."""
        holds, names = self._format.holds, output.skeleton.names
        path = sidecar_path(output.path, self._format)
        content: dict[str, Any] = {}
        if output.provenance and Holds.PROVENANCE not in holds:
            content["provenance"] = output.provenance
        if (
            self._images
            or (Holds.NAMES | Holds.ORDER not in holds and names != numbered(len(names)))
            or (Holds.PREDICTED not in holds and output.predicted)
            # Its record says what a folder of .pts files was made from.
            or (output.format == "pts" and output.path.is_dir())
        ):
            category = category_of(output.skeleton)
            content |= {"category": category, "predicted": output.predicted, "images": self._images}
        if content:
            with output.open(path) as file:
                json.dump(content, file)
        elif path.exists():
            output.discard(path)


def apply_sidecar(labels: Labels, request: ReadRequest, format: Format) -> None:
    """Restore what was noted beside the labels, as far as it still fits them."""
    if Holds.EVERYTHING not in format.holds:
        places = [request.path, request.base] if format.folder else request.files
        for path in dict.fromkeys(sidecar_path(place, format) for place in places):
            if path.is_file():
                _apply(labels, path, format)


def _apply(labels: Labels, path: Path, format: Format) -> None:
    with well_formed(path, "notes on labels"):
        notes = read_json(path)
        if notes.keys() == {"provenance"}:
            return
        labels.predicted |= bool(notes["predicted"])
        skeleton = skeleton_of(path, notes["category"])
        if not _restore_skeleton(labels, skeleton, format):
            return
        # DeepLabCut's results for one video number its frames, and do not name it.
        by_frame = {key.rpartition("#")[2]: note for key, note in notes["images"].items()}
        for image in labels.images:
            unnamed = labels.predicted and image.source.path is None
            note = notes["images"].get(_key(image)) or {}
            note = note or (by_frame.get(str(image.source.frame), {}) if unnamed else {})
            image.scale = image.scale or make_number(note.get("scale"))
            for point, *xy in note.get("hidden", ()):
                for instance in image.instances:
                    if np.abs(instance.xy[point] - xy).max() < _SAME_PLACE:
                        instance.visible[point] = False


def _restore_skeleton(labels: Labels, skeleton: Skeleton, format: Format) -> bool:
    """Give the labels the noted skeleton if it describes the same points."""
    names = labels.skeleton.names
    if Holds.NAMES not in format.holds:
        if len(names) != len(skeleton):
            return False
    elif not set(names) <= set(skeleton.names):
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
