"""Ultralytics YOLO pose: a text file for each image, in fractions of its width and height.

Each line is a class, a box's centre and size, then x, y and perhaps a flag for each point. The
data set's YAML file says how many points there are.
"""

import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.formats.common.arrays import (
    box_of,
    flags_of,
    leave_out_placeholders,
    make_box,
    make_flip_indices,
    make_instances,
    make_number,
    make_skeleton,
    numbered,
)
from partwise.formats.common.documents import read_text, read_yaml, text_of
from partwise.formats.common.image_files import copied, other_labels, unique_stems
from partwise.formats.common.image_search import split_suffix
from partwise.formats.common.requests import ReadRequest, WriteRequest
from partwise.formats.common.spreadsheets import parse_numbers
from partwise.media.folders import walk_files
from partwise.support.errors import InputError
from partwise.support.limits import MAX_CONFIG_BYTES, require_points

Config = dict[Any, Any]

_YAML = (".yaml", ".yml")
_BOX_FIELDS = 5
LINE = re.compile(r"\s*\d+(\.0*)?([ \t]+[-+.,\deE]+){4,}[ \t]*(\n|$)")
_NOT_LABELS = ("classes", "readme", "license", "train", "val", "valid", "test")
#: Points may lie a little outside their image, but not this many times its size away.
_FARTHEST_FRACTION = 4


def dataset_files(path: Path, config: Config) -> list[Path]:
    """The label files of every split that a YAML file names, or else all that lie below it."""
    stated = config.get("path")
    roots = [path.parent / stated, path.parent] if isinstance(stated, str) else [path.parent]
    splits = [config.get(key) for key in ("train", "val", "test")]
    entries = [one for split in splits for one in (split if isinstance(split, list) else [split])]
    folders = []
    for entry in (entry for entry in entries if isinstance(entry, str)):
        steps = _swapped(entry.replace("\\", "/"), "images", "labels")
        # Roboflow starts its paths one folder too high.
        places = [root / step for step in (steps, steps.removeprefix("../")) for root in roots]
        folders += [place for place in places if place.is_dir()][:1]
    # A split may be a file that lists its images, which could lie in any folder.
    lists = [path.parent / entry for entry in entries if isinstance(entry, str) and _is_text(entry)]
    searched = dict.fromkeys([path.parent] if lists or not folders else folders)
    found = (file for folder in searched for file in walk_files(folder, _is_text))
    return [file for file in dict.fromkeys(found) if file not in lists]


def _is_text(name: str) -> bool:
    return name.lower().endswith(".txt")


def read(request: ReadRequest) -> Labels:
    config = _config(request)
    lines = {}
    for file in filter(_may_be_labels, request.files):
        with request.record(file):
            lines[file] = [cells for line in read_text(file).split("\n") if (cells := line.split())]
    widths = Counter(len(cells) for rows in lines.values() for cells in rows)
    if not widths:
        raise request.no_points()
    if (width := widths.most_common(1)[0][0]) < _BOX_FIELDS + 2:
        raise InputError(f"{request.path} has YOLO's boxes but no points. Export it for pose.")
    for file, rows in list(lines.items()):
        if odd := next((len(cells) for cells in rows if len(cells) != width), None):
            del lines[file]
            request.problems.append(
                f"{file} has a line of {odd} numbers where the others have {width}. Correct it."
            )
    owners = [file for file, rows in lines.items() for _ in rows]
    table = parse_numbers(
        [cell for rows in lines.values() for cells in rows for cell in cells],
        lambda index: str(owners[index // width]),
        comma_is_decimal=True,
    ).reshape(-1, width)
    classes = {_class_name(config, int(number)): int(number) for number in np.unique(table[:, 0])}
    by_number = {str(number): name for name, number in classes.items()}
    if request.category not in classes:
        request.category = by_number.get(request.category or "", request.category)
    category = request.choose(list(classes))
    rows_kept = np.flatnonzero(table[:, 0] == classes[category])
    points, values = _shape(request, config, table)
    instances, kept = _instances(request, table[rows_kept], points, values, len(classes) > 1)
    images = {file: LabelledImage(ImageSource(_image_name(request, file))) for file in lines}
    for row, instance in zip(rows_kept.tolist(), instances, strict=True):
        images[owners[row]].instances.append(instance)
    names = _point_names(config, classes[category], category, points)
    label = None if category.isdecimal() else category
    skeleton = make_skeleton(request.path, [names[index] for index in kept], category=label)
    predicted = any(one.confidence is not None or one.score is not None for one in instances)
    flips = make_flip_indices(request.path, config.get("flip_idx"), points)
    own = [flips[point] for point in kept] if flips else []
    flips = tuple(map(kept.index, own)) if set(own) == set(kept) else ()
    return Labels(skeleton, list(images.values()), predicted=predicted, flip_indices=flips)


def _may_be_labels(file: Path) -> bool:
    """Data sets also hold read-me files and lists of classes or images."""
    if file.name.lower().partition(".")[0] not in _NOT_LABELS:
        return True
    with suppress(InputError, OSError):  # An image may be called test.jpg, too.
        return LINE.match(read_text(file)) is not None
    return False


def _config(request: ReadRequest) -> Config:
    """The nearest YAML file that describes a pose data set. Its folder becomes the base."""
    if request.path.suffix.lower() in _YAML:
        return read_yaml(request.path)
    start = Path(os.path.abspath(request.base))  # noqa: PTH100
    for folder in (start, *start.parents[:3]):
        for path in sorted(folder.glob("*.y*ml")):
            if _mentions_points(path) and "kpt_shape" in (config := read_yaml(path)):
                request.base = folder
                return config
    return {}


def _mentions_points(path: Path) -> bool:
    """Other programs' YAML files lie about too, and their faults are not ours to report."""
    with suppress(InputError, OSError):
        return path.stat().st_size <= MAX_CONFIG_BYTES and "kpt_shape" in read_text(path)
    return False


def _class_name(config: Config, number: int) -> str:
    # Where the entries under "names" are not indented, they land at the top level.
    names = config.get("names") or config
    name = (dict(enumerate(names)) if isinstance(names, list) else names).get(number)
    return str(number) if name is None else text_of(name)


def _point_names(config: Config, number: int, category: str, points: int) -> tuple[str, ...]:
    names = config.get("kpt_names") or ()
    if isinstance(names, dict):
        names = names.get(number) or names.get(category) or ()
    return tuple(map(text_of, names)) if len(names) == points else numbered(points)


def _shape(request: ReadRequest, config: Config, table: np.ndarray) -> tuple[int, int]:
    """The number of points, and of values for each."""
    spare = table.shape[1] - _BOX_FIELDS
    if "kpt_shape" in config:
        points, values = map(int, config["kpt_shape"])
        require_points(request.path, points)
        # Predictions may end with the object's score.
        if values not in (2, 3) or points < 1 or spare - points * values not in (0, 1):
            raise InputError(
                f"{request.path} has {spare} numbers after each box, which does not fit kpt_shape "
                f"[{points}, {values}]. Correct kpt_shape."
            )
        return points, values
    if spare % 3 == 0 and np.isin(table[:, _BOX_FIELDS + 2 :: 3], (0, 1, 2)).all():
        return spare // 3, 3
    raise InputError(
        f"{request.path} could hold points of two values, or of three, or an outline. "
        "Put the data set's YAML file, with its kpt_shape, beside or above it."
    )


def _instances(
    request: ReadRequest, table: np.ndarray, points: int, values: int, shared: bool
) -> tuple[list[Instance], list[int]]:
    """The objects, and which points they use if several classes share one list."""
    end = _BOX_FIELDS + points * values
    numbers = table[:, _BOX_FIELDS:end].reshape(len(table), points, values)
    xy = numbers[..., :2]
    flags = numbers[..., 2] if values == 3 else np.where((xy <= 0).all(axis=2), 0, 2)
    # Some exporters mark a hidden point with -1, and keep its position.
    flags = np.where((flags == -1) & (xy > 0).any(axis=2), 1, flags)
    xy[~(flags > 0)] = np.nan
    leave_out_placeholders(xy, flags != 1)
    if (np.abs(xy) > _FARTHEST_FRACTION).any():
        raise InputError(
            f"{request.path} has the coordinate {np.nanmax(np.abs(xy)):g}, but YOLO's are "
            "fractions of the image's size. Divide them by its width and height."
        )
    kept = np.flatnonzero((flags > 0).any(axis=0)) if shared else np.arange(points)
    xy, flags = xy[:, kept], flags[:, kept]
    estimated = bool(((flags > 0) & (flags < 1)).any())
    visible, confidence = (None, flags) if estimated else (flags != 1, None)
    instances = make_instances(request.path, xy, visible, confidence)
    boxes = np.column_stack([table[:, 1:3] - table[:, 3:5] / 2, table[:, 3:5]]).tolist()
    for instance, box, score in zip(instances, boxes, table[:, end:].tolist(), strict=True):
        instance.box, instance.score = make_box(box), make_number(score[0]) if score else None
    return instances, kept.tolist()


def _image_name(request: ReadRequest, file: Path) -> str:
    beside = request.name_beside(file, file.stem)
    if "labels" in beside.split("/")[:-1]:
        name = _swapped(beside, "labels", "images")
    elif "labels" in (folder := file.absolute().parent).parts[-2:]:
        name = f"{_swapped(folder.as_posix(), 'labels', 'images')}/{file.stem}"
    else:
        return beside
    request.aliases[name] = beside
    return name


def _swapped(path: str, old: str, new: str) -> str:
    """``path`` with its last step called ``old`` renamed, as Ultralytics pairs its folders."""
    before, found, after = f"/{path}/".rpartition(f"/{old}/")
    return f"{before}/{new}/{after}"[1:-1] if found else path


def description(path: Path) -> Path:
    """The YAML file of the output ``path``, which is that file or the data set's folder."""
    return path if path.suffix.lower() in _YAML else path / "data.yaml"


def label_files(path: Path) -> list[Path]:
    """The label files that are already in the output ``path``."""
    return sorted((description(path).parent / "labels" / "train").glob("*.txt"))


def place(output: WriteRequest) -> list[LabelledImage]:
    """The images, copied into the data set's folder."""
    root, images = description(output.path).parent, list(output.images)
    stems = unique_stems([image.source for image in images])
    ours = set(stems)
    if others := [file for file in label_files(output.path) if file.stem not in ours]:
        raise other_labels(others[0])
    return [
        replace(image, source=replace(image.source, name=f"images/train/{image.source.name}"))
        for image in copied(images, root / "images" / "train", stems)
    ]


def write(output: WriteRequest) -> None:
    import yaml

    config_file, skeleton = description(output.path), output.skeleton
    for image in output.images:
        name = _swapped(split_suffix(image.source.name)[0] + ".txt", "images", "labels")
        with output.open(config_file.parent / name) as file:
            file.writelines(map(_line, image.objects))
    config = {
        "train": "images/train",
        "val": "images/train",
        "kpt_shape": [len(skeleton), 3],
        **({"flip_idx": list(output.flip_indices)} if output.flip_indices else {}),
        "names": {0: skeleton.category},
        "kpt_names": {0: list(skeleton.names)},
    }
    with output.open(config_file) as file:
        yaml.safe_dump(config, file, sort_keys=False, allow_unicode=True)


def _line(instance: Instance) -> str:
    left, top, width, height = box_of(instance)
    # Ultralytics rejects a box that leaves the image.
    left, top, right, bottom = np.clip([left, top, left + width, top + height], 0, 1).tolist()
    box = ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
    points = zip(instance.xy.clip(0, 1).tolist(), flags_of(instance).tolist(), strict=True)
    cells = (f"{x:.9f} {y:.9f} {flag}" if flag else "0 0 0" for (x, y), flag in points)
    return " ".join(["0", *(f"{value:.9f}" for value in box), *cells]) + "\n"
