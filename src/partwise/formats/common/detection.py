"""Recognising the format of a label file, a project or a folder from what it holds."""

import os
import re
from functools import partial
from pathlib import Path

from partwise.formats.common.documents import read_json, read_text, read_yaml, xml_root_tag
from partwise.formats.common.other_tools import (
    OTHER_SUFFIXES,
    OtherToolError,
    refuse_by_content,
    refuse_by_name,
)
from partwise.formats.common.registry import FORMATS
from partwise.formats.common.sidecar import SIDECAR_SUFFIX
from partwise.formats.common.spreadsheets import find_header
from partwise.media.folders import is_image, is_video, walk_files
from partwise.support.errors import InputError, listing

_BY_SUFFIX = {
    ".tps": "tps",
    ".pts": "pts",
    ".slp": "sleap",
    ".h5": "deeplabcut",
    ".hdf5": "deeplabcut",
}
_YAML = (".yaml", ".yml")
_SUFFIXES = (*_BY_SUFFIX, *_YAML, *OTHER_SUFFIXES, ".json", ".xml", ".csv", ".tsv", ".txt", ".xls")
#: Formats whose labels are spread over many files.
_MULTI_FILE = ("pts", "labelme", "yolo", "imagej", "tps", "stereomorph")
_HEAD_CHARACTERS = 65_536
_TPS = re.compile(r"^\s*LM3?\s*=", re.IGNORECASE | re.MULTILINE)
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{"])')
_KNOWN = (
    "COCO, DeepLabCut, SLEAP, TPS, StereoMorph, dlib, .pts, YOLO, LabelMe, CVAT, Label Studio "
    "or ImageJ"
)


def is_label_file(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` is named like a label file, in any letter case. A folder is not."""
    return Path(path).suffix.lower() in _SUFFIXES and not Path(path).is_dir()


def detect_format(path: Path) -> tuple[str, list[Path]]:
    """The name of the format, and the label files to read."""
    if path.is_dir():
        return _detect_folder(path)
    if not path.is_file():
        raise InputError(f"Cannot find the labels {path}. Check the path.")
    if path.suffix.lower() in _YAML:
        return _detect_project(path)
    return _file_format(path), [path]


def _file_format(path: Path, headless: bool = True) -> str:
    suffix = path.suffix.lower()
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    refuse_by_name(path)
    if is_image(path) or is_video(path):
        raise InputError(f"{path} is a picture or video, not labels. Give the label file.")
    text = read_text(path)
    head = text[:_HEAD_CHARACTERS]
    if not head.strip():
        raise InputError(f"{path} is empty. Export the labels again.")
    if re.match(r"\s*<shapes[ >]", head):
        return "stereomorph"
    if suffix == ".json" or _JSON.match(head):
        return _json_format(path, text)
    refuse_by_content(path, head)
    if suffix == ".xml":
        return _xml_format(path)
    if _TPS.search(head):
        return "tps"
    if FORMATS["yolo"].module.LINE.match(head):
        return "yolo"
    if '""keypointlabels""' in head:
        return "label-studio"
    for name in ("deeplabcut", "table", "imagej"):
        if find_header(text, FORMATS[name].module.is_header):
            return name
    for name in ("table", "imagej") if headless else ():
        if find_header(text, lambda _: False, FORMATS[name].module.implied_header):
            return name
    raise InputError(
        f"{path} is in no format that partwise reads: not labels from {_KNOWN}, nor a table with "
        "a header such as image,point,x,y or image,nose_x,nose_y. Export it as one of those."
    )


def _xml_format(path: Path) -> str:
    formats = {"dataset": "dlib", "annotations": "cvat"}
    if (tag := xml_root_tag(path)) not in formats:
        raise InputError(f"{path} is XML from neither dlib nor CVAT. Export it as one of those.")
    return formats[tag]


def _json_format(path: Path, whole: str) -> str:
    """Decided from the keys, so that a large file is parsed only once."""
    head = whole[:_HEAD_CHARACTERS]
    for text in (head, whole):
        has = partial(_has_key, text)
        if has("shapes") and (has("shape_type") or has("imagePath") or has("points")):
            return "labelme"
        if has("keypointlabels") or has("from_name"):
            return "label-studio"
        if not (has("categories") and has("image_id")):
            refuse_by_content(path, head)
        if head.lstrip().startswith("[") and has("image_id"):
            raise InputError(
                f"{path} is a list of COCO results, which names no images or points. "
                "Put it under 'annotations' in a COCO file that has 'images' and 'categories'."
            )
        if head.lstrip().startswith("{") and (has("categories") or has("file_name")):
            return "coco"
    read_json(path)  # If it is not JSON at all, that is the cause to name.
    raise InputError(
        f"{path} is not COCO keypoints, LabelMe or Label Studio JSON. Export it as one of those."
    )


def _has_key(text: str, key: str) -> bool:
    return re.search(f'"{key}"\\s*:', text) is not None


def _detect_project(path: Path) -> tuple[str, list[Path]]:
    config = read_yaml(path)
    if "kpt_shape" in config:
        return "yolo", FORMATS["yolo"].module.dataset_files(path, config)
    if files := FORMATS["deeplabcut"].module.project_files(path.parent):
        return "deeplabcut", files
    if "names" in config and "train" in config:
        raise InputError(
            f"{path} is a YOLO data set with no kpt_shape, so of boxes or outlines. "
            "Export it for pose, or add its kpt_shape."
        )
    raise InputError(
        f"{path} has no YOLO kpt_shape, and no DeepLabCut CollectedData files lie below it. "
        "Give the label file itself."
    )


def _is_candidate(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not name.endswith(SIDECAR_SUFFIX)


def _detect_folder(folder: Path, headless: bool = False) -> tuple[str, list[Path]]:
    if files := FORMATS["deeplabcut"].module.project_files(folder):
        return "deeplabcut", files
    candidates = list(walk_files(folder, _is_candidate))
    # Once one file shows a format, its siblings are read as that, so that none is quietly missed.
    found: dict[str, list[Path]] = {}
    multi_file: dict[str, str] = {}
    siblings: dict[str, list[Path]] = {}
    refusals = []
    for path in candidates:
        suffix = path.suffix.lower()
        siblings.setdefault(suffix, []).append(path)
        if suffix in _YAML or suffix in multi_file:
            continue
        try:
            name = _file_format(path, headless)
        except InputError as error:
            refusals += [error] if isinstance(error, OtherToolError) else []
            continue
        if name in _MULTI_FILE:
            multi_file[suffix] = name
        else:
            found.setdefault(name, []).append(path)
    for suffix, name in multi_file.items():
        found.setdefault(name, []).extend(siblings[suffix])
    choices = [
        path
        for name, paths in found.items()
        for path in paths[: 1 if name in _MULTI_FILE else None]
    ]
    if len(choices) > 1:
        names = listing([path.relative_to(folder) for path in choices])
        raise InputError(f"{folder} holds several sets of labels ({names}). Give one of them.")
    # Bare numbers could be anything, so they count only where nothing else does.
    if not (choices or headless):
        return _detect_folder(folder, headless=True)
    if refusals and not choices:
        raise refusals[0]
    if not choices:
        raise InputError(f"{folder} holds no labels from {_KNOWN}. Give the label file.")
    return next(iter(found.items()))
