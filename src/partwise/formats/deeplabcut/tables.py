"""One of DeepLabCut's tables, in CSV or HDF5.

Header rows name the scorer, the individual (if there are several), the body part and the
coordinate. Each further row is one image, named in one or three columns, or one video frame.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import not_
from pathlib import Path

import numpy as np

from partwise.formats.common.spreadsheets import (
    Row,
    Sheet,
    read_cell,
    read_sheet,
    text_cell,
    without_thousands_marks,
)
from partwise.formats.deeplabcut.hdf import read_frame, write_frame
from partwise.support.errors import InputError
from partwise.support.files import text_file

log = logging.getLogger(__name__)

#: An individual, or "" if the table has none; a body part; and a coordinate.
Column = tuple[str, str, str]

HDF_SUFFIXES = (".h5", ".hdf5")
SCORER = "partwise"
#: The owner of the parts that belong to no animal, and where an image's ``extra`` keeps them.
SINGLE, UNIQUE_PARTS = "single", "unique_parts"
_PATH_COLUMNS = 3
_COORDINATES = ("x", "y", "z", "likelihood", "visible")
#: What a spreadsheet makes of a folder named like a number or a date: 001, 2021-03-04.
_RETYPED = re.compile(r"labeled-data/([0-9][-+0-9.,/: E]*)/([^/]+)")


@dataclass
class Table:
    """One file: ``values[row, column]`` under an (individual, part, coordinate) for each column."""

    path: Path
    scorer: str
    columns: list[Column]
    index: list[str]
    values: np.ndarray

    def cells(self) -> dict[tuple[str, Column], float]:
        """The numbers of each picture's file name and column."""
        names = [name.replace("\\", "/").rpartition("/")[2] for name in self.index]
        known = np.argwhere(~np.isnan(self.values)).tolist()
        return {(names[r], self.columns[c]): self.values[r, c] for r, c in known}


def is_header(row: Row) -> bool:
    """Whether ``row`` is the last of the header rows: "coords", then x and y for every part."""
    cells = [cell.lower() for cell in row]
    return min(cells.count("x"), cells.count("y")) + ("coords" in cells) > 1


def read_collected(path: Path) -> Table:
    """A project's table: the .h5 if there is one, which is all that DeepLabCut reads."""
    stored, text = path.with_suffix(".h5"), path.with_suffix(".csv")
    if not (stored.is_file() and text.is_file()):
        return read_table(path)
    try:
        table = read_table(stored)
    except InputError as error:
        log.warning("Read %s, which DeepLabCut ignores and may be out of date. %s", text, error)
        return read_table(text)
    try:
        ours, theirs = table.cells(), read_table(text).cells()
    except InputError:
        return table
    if ours.keys() != theirs.keys() or any(abs(ours[key] - theirs[key]) > 0.01 for key in ours):
        log.warning(
            "%s disagrees with the .h5 beside it. The .h5 was read, as DeepLabCut does. "
            "If the CSV is right, run deeplabcut.convertcsv2h5.",
            text,
        )
    return table


def read_table(path: Path) -> Table:
    if path.suffix.lower() in HDF_SUFFIXES:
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


def write_table(
    path: Path,
    scorer: str,
    columns: Sequence[Column],
    rows: Iterable[tuple[str | int, str]],
    path_columns: int = 1,
) -> None:
    """Write each row's index and its numbers, which are joined by commas."""
    headings = "scorer", "individuals", "bodyparts", "coords"
    cells = zip(*((scorer, *column) for column in columns), strict=True)
    levels = dict(zip(headings, cells, strict=True))
    if not any(levels["individuals"]):
        del levels["individuals"]
    if path.suffix.lower() in HDF_SUFFIXES:
        write_frame(path, levels, rows)
        return
    with text_file(path) as file:
        for level, names in levels.items():
            file.write(level + "," * path_columns + ",".join(map(text_cell, names)) + "\n")
        for index, numbers in rows:
            steps = str(index).split("/", path_columns - 1)
            file.write(",".join([*map(text_cell, steps), numbers]) + "\n")
