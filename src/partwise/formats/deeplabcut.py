"""DeepLabCut and Lightning Pose tables: labels, predictions and whole projects.

Header rows name the scorer, the individual (if there are several), the body part and the
coordinate. Each further row is one image, named in one or three columns, or one video frame.
"""

import logging
import re
from dataclasses import dataclass
from itertools import takewhile
from operator import not_
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.formats.common.arrays import (
    leave_out_placeholders,
    make_frame,
    make_instances,
    make_skeleton,
    named_edges,
)
from partwise.formats.common.documents import read_yaml, text_of
from partwise.formats.common.image_search import split_suffix
from partwise.formats.common.requests import ReadRequest
from partwise.formats.common.spreadsheets import (
    Row,
    Sheet,
    read_cell,
    read_sheet,
    without_thousands_marks,
)
from partwise.formats.deeplabcut_writer import HDF_SUFFIXES, SCORER, write
from partwise.media.folders import walk_files
from partwise.support.errors import InputError
from partwise.support.limits import require_points

__all__ = ["is_header", "project_files", "read", "write"]

log = logging.getLogger(__name__)

#: DeepLabCut's name for the owner of the parts that belong to no animal.
_SINGLE = "single"
_ANIMAL = "animal"
_PATH_COLUMNS = 3
_COORDINATES = ("x", "y", "likelihood", "visible")
_FRAME_NAME = re.compile(r"(.+\.\w+)#([0-9]+)")
#: What a spreadsheet makes of a folder named like a number or a date: 001, 2021-03-04.
_RETYPED = re.compile(r"labeled-data/([0-9][-+0-9.,/: E]*)/([^/]+)")


@dataclass
class Table:
    """One file: ``values[row, column]`` under an (individual, part, coordinate) for each column."""

    path: Path
    scorer: str
    columns: list[tuple[str, str, str]]
    index: list[str]
    values: np.ndarray


def is_header(row: Row) -> bool:
    """Whether ``row`` is the last of the header rows: "coords", then x and y for every part."""
    cells = [cell.lower() for cell in row]
    return min(cells.count("x"), cells.count("y")) + ("coords" in cells) > 1


def project_files(root: Path) -> list[Path]:
    """The label files of a project, or of one of its folders: one for each scorer and folder."""
    frames = root / "labeled-data"
    if frames.is_dir():
        beside = [path for path in sorted(root.iterdir()) if _is_collected(path.name)]
        candidates = [*beside, *walk_files(frames, _is_collected)]
    else:
        candidates = list(walk_files(root, _is_collected))
    files: dict[Path, Path] = {}
    for path in candidates:
        if path.suffix.lower() == ".csv":
            files[path.with_suffix("")] = path
        elif path.suffix.lower() in HDF_SUFFIXES:
            files.setdefault(path.with_suffix(""), path)
    return list(files.values())


def _is_collected(name: str) -> bool:
    return name.lower().startswith("collecteddata")


def read(request: ReadRequest) -> Labels:
    config = _config(request)
    tables = [_read_table(file) for file in _of_scorer(request.files, config.get("scorer"))]
    unique = _reads_unique_parts(request, tables)
    for table in tables:
        kept = [i for i, (owner, _, _) in enumerate(table.columns) if (owner == _SINGLE) == unique]
        table.columns, table.values = [table.columns[i] for i in kept], table.values[:, kept]
    names = list(dict.fromkeys(part for table in tables for _, part, _ in table.columns))
    pairs = [pair for pair in config.get("skeleton") or () if len(pair) == 2]
    edges = named_edges(names, [(text_of(start), text_of(end)) for start, end in pairs])
    skeleton = make_skeleton(request.path, names, edges, category=_SINGLE if unique else None)
    images: dict[ImageSource, LabelledImage] = {}
    for table in tables:
        for image in _images(table, names):
            source = image.source
            earlier = images.setdefault(source, image)
            if earlier is image or not earlier.instances:
                images[source] = image
                if table.path.parent != request.base:
                    request.aliases[source.name] = request.name_beside(
                        table.path, source.name.rpartition("/")[2]
                    )
            elif image.instances and not _agree(earlier, image):
                request.problems.append(
                    f"{table.path} labels {source} twice, with different points. Remove one row."
                )
    predicted = any(column[2] == "likelihood" for table in tables for column in table.columns)
    return Labels(skeleton, list(images.values()), predicted=predicted)


def _config(request: ReadRequest) -> dict:
    if request.path.suffix.lower() in (".yaml", ".yml"):
        return read_yaml(request.path)
    config = request.path / "config.yaml"
    return read_yaml(config) if config.is_file() else {}


def _of_scorer(files: list[Path], scorer: object) -> list[Path]:
    """Where a folder has the file of the project's own scorer, DeepLabCut reads only that."""
    if not isinstance(scorer, str):
        return files
    own = {file.parent: file for file in files if file.stem == f"CollectedData_{scorer}"}
    return [file for file in files if own.get(file.parent, file) == file]


def _read_table(path: Path) -> Table:
    if path.suffix.lower() in HDF_SUFFIXES:
        from partwise.formats.hdf import read_frame

        return Table(path, *read_frame(path))
    sheet = read_sheet(path, is_header)
    coordinates = [cell.lower() for cell in sheet.header]
    headers = [_filled(list(map(read_cell, row)), len(coordinates)) for row in sheet.above[-3:]]
    start = coordinates.index("coords") if "coords" in coordinates else 0
    if not headers or headers[-1][start].lower() in ("scorer", "individuals"):
        raise InputError(f"{path} has no 'bodyparts' row above its row of x and y. Restore it.")
    levels = {row[start].lower(): row for row in headers[:-1]}
    blank = [""] * len(coordinates)
    owners, parts = levels.get("individuals", blank), headers[-1]
    wanted = [i for i, cell in enumerate(coordinates) if cell in _COORDINATES]
    index = _in_own_folder(path, _row_names(sheet, coordinates, start))
    if "" in index or len(index) < len(sheet):
        line = sheet.lines[index.index("") if index else 0]
        raise InputError(f"{path}, line {line} names no image. Name it or remove the row.")
    columns = [(owners[i], parts[i], coordinates[i]) for i in wanted]
    scorer = levels.get("scorer", blank)[wanted[0]]
    return Table(path, scorer, columns, index, sheet.numbers(wanted))


def _row_names(sheet: Sheet, coordinates: Row, start: int) -> list[str]:
    """Each row's path, joined from the columns around ``start`` that have no heading of their own.

    A workbook puts "coords" over the last of three path columns, and merges repeated folders.
    """
    blank = [cell in ("coords", "") or cell.startswith("unnamed:") for cell in coordinates]
    end = start + len(list(takewhile(bool, blank[start:])))
    start -= len(list(takewhile(bool, reversed(blank[:start]))))
    columns = [texts for texts in map(sheet.texts, range(start, end)) if any(texts)]
    if len(columns) > 1 and all(map(str.isdecimal, columns[0])) and len(columns) != _PATH_COLUMNS:
        del columns[0]  # Row numbers.
    if len(columns) == 1 and columns[0][0][:1].isdecimal():
        frames = without_thousands_marks(columns[0])
        if all(map(str.isdecimal, frames)):
            return frames
    names, above = [], [""] * len(columns)
    for steps in zip(*columns, strict=True):
        merged = len(list(takewhile(not_, steps[:-1])))
        above = [*above[:merged], *steps[merged:]]
        names.append("/".join(filter(None, above)) if steps[-1] else "")
    return names


def _in_own_folder(path: Path, names: list[str]) -> list[str]:
    """Undo a spreadsheet's retyping of the name of the video folder that the file lies in."""
    folder = path.absolute().parent
    matches = list(takewhile(bool, map(_RETYPED.fullmatch, names)))
    stated = {match[1] for match in matches if match}
    if folder.parent.name != "labeled-data" or len(matches) < len(names) or len(stated) != 1:
        return names
    (video,) = stated
    if video != folder.name.lstrip("0") and (folder.parent / video).is_dir():
        return names
    return [f"labeled-data/{folder.name}/{name.rpartition('/')[2]}" for name in names]


def _filled(row: Row, width: int) -> Row:
    """A header row whose merged cells a spreadsheet saved as one name and then blanks."""
    filled = row[:1]
    for cell in [*row, *[""] * width][1:width]:
        filled.append(cell or filled[-1])
    return filled


def _reads_unique_parts(request: ReadRequest, tables: list[Table]) -> bool:
    unique = {owner == _SINGLE for table in tables for owner, _, _ in table.columns}
    if len(unique) < 2:
        return True in unique
    if request.category is None:
        log.warning(
            "%s also has parts that belong to no animal; --category single reads those instead.",
            request.path,
        )
        return False
    return request.choose([_ANIMAL, _SINGLE]) == _SINGLE


def _images(table: Table, names: list[str]) -> list[LabelledImage]:
    images = [LabelledImage(_source(table, name)) for name in table.index]
    position = {column: index for index, column in enumerate(table.columns)}
    if len(position) < len(table.columns):
        part = next(c[1] for index, c in enumerate(table.columns) if position[c] != index)
        raise InputError(f"{table.path} has two parts named {part!r}. Give each its own name.")
    for owner, part, _ in table.columns:
        if (owner, part, "x") not in position or (owner, part, "y") not in position:
            raise InputError(f"{table.path} lacks the x or y column of {part!r}. Restore it.")
    owners = list(dict.fromkeys(owner for owner, _, _ in table.columns))
    require_points(table.path, len(names), len(owners) * max(len(images), 100))
    padded = np.column_stack([table.values, np.full(len(images), np.nan)])

    def column(owner: str, coordinate: str) -> np.ndarray:
        return padded[:, [position.get((owner, name, coordinate), -1) for name in names]]

    has_scores = any(coordinate == "likelihood" for _, _, coordinate in table.columns)
    for owner in owners:
        xy = np.stack([column(owner, "x"), column(owner, "y")], axis=2)
        flags = column(owner, "visible")  # Lightning Pose's, with COCO's meanings.
        xy[flags == 0] = np.nan
        leave_out_placeholders(xy)
        rows = np.flatnonzero((~np.isnan(xy).any(axis=2)).any(axis=1))
        confidence = column(owner, "likelihood")[rows] if has_scores else None
        instances = make_instances(table.path, xy[rows], flags[rows] != 1, confidence)
        for row, instance in zip(rows.tolist(), instances, strict=True):
            instance.identity = owner or None
            images[row].instances.append(instance)
    return images


def _source(table: Table, name: str) -> ImageSource:
    if name.isdecimal():
        # DeepLabCut names its results after the video and the scorer. Ours have any name, and a
        # video with that name is more likely their overlay.
        video, scorer, _ = table.path.stem.partition(table.scorer or "DLC")
        named = video and scorer and table.scorer != SCORER
        return ImageSource(
            f"{video}.mp4" if named else f"video of {table.path.name}", frame=make_frame(name)
        )
    if "#" in name and (match := _FRAME_NAME.fullmatch(name)) and split_suffix(match[1])[1]:
        return ImageSource(match[1], frame=make_frame(match[2]))
    return ImageSource(name.replace("\\", "/"))


def _agree(first: LabelledImage, second: LabelledImage) -> bool:
    ones, others = ([instance.xy for instance in image.instances] for image in (first, second))
    return np.array_equal(ones, others, equal_nan=True)
