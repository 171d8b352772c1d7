"""ibug's .pts: one object in each file, counted from 1, beside the image of the same name."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.formats.common.arrays import (
    leave_out_placeholders,
    make_instances,
    make_skeleton,
    numbered,
)
from partwise.formats.common.documents import read_text
from partwise.formats.common.image_files import copied, unique_stems
from partwise.formats.common.image_search import split_suffix
from partwise.formats.common.requests import ReadRequest, WriteRequest
from partwise.formats.common.spreadsheets import parse_numbers
from partwise.support.errors import InputError

_COUNT = re.compile(r"n_points\s*:\s*([0-9]+)", re.IGNORECASE)


def read(request: ReadRequest) -> Labels:
    points = {}
    for file in request.files:
        with request.record(file):
            points[file] = _points(file)
    if not points:
        raise request.no_points()
    ((count, _),) = Counter(map(len, points.values())).most_common(1)
    request.problems += [
        f"{file} has {len(xy)} points where the others have {count}. Move it to another folder."
        for file, xy in points.items()
        if len(xy) != count
    ]
    files = [file for file, xy in points.items() if len(xy) == count]
    xy = np.array([points[file] for file in files])
    leave_out_placeholders(xy)
    images = [
        LabelledImage(ImageSource(request.name_beside(file, file.stem)), [instance])
        for file, instance in zip(files, make_instances(request.path, xy), strict=True)
    ]
    return Labels(make_skeleton(request.path, numbered(count)), images)


def _points(file: Path) -> np.ndarray:
    head, opening, rest = read_text(file).partition("{")
    stated = _COUNT.search(head)
    if not opening or not stated:
        raise InputError(
            f"{file} is not an ibug .pts file, which has 'n_points:' and points in braces. "
            "If it is from elastix, save its points as a table with the columns image, point, x, y."
        )
    cells = rest.partition("}")[0].split()
    if len(cells) != 2 * int(stated[1]):
        raise InputError(
            f"{file} states {stated[1]} points but has {len(cells)} numbers. "
            "Give each point a line with its x and y."
        )
    return parse_numbers(cells, lambda _: str(file), comma_is_decimal=True).reshape(-1, 2)


def label_files(path: Path) -> list[Path]:
    """The label files that are already in the output ``path``, if it is a folder."""
    return sorted(path.glob("*.pts"))


def place(output: WriteRequest) -> list[LabelledImage]:
    """One image for each object, copied to where its file will be.

    One object goes to the .pts file named. More need a folder, which takes that name.
    """
    images = [replace(image, instances=[one]) for image in output.images for one in image.objects]
    if len(images) == 1 and output.path.suffix.lower() == ".pts" and not output.path.is_dir():
        return copied(images, output.path.parent, [output.path.stem])
    if not images:
        raise InputError(f"There are no objects to write to {output.path}. Use another format.")
    stems = unique_stems([image.source for image in images])
    if output.path.is_file():
        raise InputError(f"{output.path} is a file, and several objects need a folder. Name one.")
    output.path.mkdir(parents=True, exist_ok=True)
    # An earlier run may have found more objects in an image.
    for file in set(label_files(output.path)) - {output.path / f"{stem}.pts" for stem in stems}:
        output.discard(file)
    return copied(images, output.path, stems)


def write(output: WriteRequest) -> None:
    for image in output.images:
        stem = split_suffix(image.source.name)[0]
        (instance,) = image.instances
        lines = "".join(f"{x:.6f} {y:.6f}\n" for x, y in instance.xy.tolist())
        text = f"version: 1\nn_points: {len(instance.xy)}\n{{\n{lines}}}\n"
        with output.open(output.path / f"{stem}.pts" if output.path.is_dir() else None) as file:
            file.write(text)
