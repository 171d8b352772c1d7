"""CSV files as people and spreadsheets save them, and as we write them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, islice
from operator import not_
from pathlib import Path
from typing import Any

import numpy as np

from partwise.formats.common.arrays import not_pixels
from partwise.formats.common.documents import as_file, read_text
from partwise.formats.common.image_search import split_suffix
from partwise.support.errors import InputError
from partwise.support.limits import require_total

Row = list[str]
HeaderTest = Callable[[Row], bool]
ImpliedHeader = Callable[[Row], Row | None]

_SEPARATORS = ",;\t|"
#: How much may come above a header: a title, notes, blank rows.
_PREAMBLE_ROWS = 40
_HEAD_CHARACTERS = 2_000_000
_BLANKS = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "."))
_SUMMARIES = frozenset(("total", "sum", "mean", "average", "sd", "min", "max"))
_UNIT_CELL = re.compile(r"\s*([(\[].{0,20}[)\]]\s*|px|pixels?|-)?", re.IGNORECASE)
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NEEDS_QUOTES = re.compile(r'[,;|"\t\r\n]')
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.'\u2019\s])\d{3}(?:\1\d{3})*(?:(?!\1)[,.]\d+)?")


@dataclass
class Sheet:
    """The cells below a header, without blank rows, summaries or repeats of the header.

    Attributes
    ----------
    above
        The rows above the header.
    cells
        Row after row, each as long as the header. A list for each row would be much slower.
    lines
        The line of the file on which each row ends.
    """

    path: Path
    separator: str
    above: list[Row]
    header: Row
    cells: list[str]
    lines: list[int]

    def __len__(self) -> int:
        return len(self.lines)

    def keep(self, rows: list[int]) -> None:
        width = len(self.header)
        self.cells = [cell for row in rows for cell in self.cells[row * width : (row + 1) * width]]
        self.lines = [self.lines[row] for row in rows]

    def texts(self, column: int) -> list[str]:
        cells = self.cells[column :: len(self.header)]
        changed = {cell: text for cell in set(cells) if (text := read_cell(cell)) != cell}
        return list(map(changed.get, cells, cells)) if changed else cells

    def counts(self, column: int, rows: Sequence[int] | None = None) -> list[int | None]:
        """Whole numbers from 0, such as frames, in some or all rows; None for an empty cell."""
        texts, rows = self.texts(column), range(len(self)) if rows is None else rows

        def place(index: int) -> str:
            return f"{self.path}, line {self.lines[rows[index]]}"

        cells = without_thousands_marks([texts[row] for row in rows])
        values = parse_numbers(cells, place, comma_is_decimal=True)
        wrong = ~np.isnan(values) & (values != values.clip(0, 1e9).round())
        for index in np.flatnonzero(wrong)[:1]:
            raise InputError(f"{place(index)}: {cells[index]!r} is not a whole number. Correct it.")
        return [None if value != value else int(value) for value in values.tolist()]

    def numbers(self, columns: Sequence[int], words: Mapping[str, str] | None = None) -> np.ndarray:
        """(rows, columns) floats, NaN where a cell is empty. ``words`` stand for numbers."""
        cells = [""] * (len(self) * len(columns))
        for place, column in enumerate(columns):
            cells[place :: len(columns)] = self.cells[column :: len(self.header)]
        values = parse_numbers(
            [words.get(cell.lower(), cell) for cell in cells] if words else cells,
            lambda index: f"{self.path}, line {self.lines[index // len(columns)]}",
            comma_is_decimal=self.separator != ",",
        )
        return values.reshape(len(self), len(columns))


def find_header(
    text: str, is_header: HeaderTest, implied: ImpliedHeader | None = None
) -> tuple[str, int, Row] | None:
    """The separator under which an early row is a header, that row's index, and the row.

    If there is none, ``implied`` may give one from a row of data, and its index is then -1.
    """
    head = text[:_HEAD_CHARACTERS]
    for separator in _SEPARATORS:
        for index, row in enumerate(_first_rows(head, separator)):
            if is_header([read_cell(cell) for cell in row]):
                return separator, index, row
    for separator in f"{_SEPARATORS} " if implied else "":
        if implied and (header := _implied_by(_first_rows(head, separator), implied)):
            return separator, -1, header
    return None


def _implied_by(rows: Iterable[Row], implied: ImpliedHeader) -> Row | None:
    """The header that some row implies, if those above it are a title or only lack a number."""
    above: list[Row] = []
    for row in rows:
        cells = without_last_blanks(list(map(read_cell, row)))
        if header := implied(cells):
            return header if all(len(one) >= len(header) for one in above) else None
        if any(is_number(cell) or cell.lower() in _BLANKS for cell in cells) and any(cells):
            above.append(row)
        elif len(cells) > 1:
            break
    return None


def without_last_blanks(row: Row) -> Row:
    return list(dropwhile(not_, reversed(row)))[::-1]


def _first_rows(head: str, separator: str) -> Iterator[Row]:
    with suppress(csv.Error):
        yield from islice(_reader(as_file(head), separator), _PREAMBLE_ROWS)


def refuse_depth(sheet: Sheet, columns: Sequence[int]) -> None:
    """Refuse points whose z ``columns`` differ. One value throughout is only a placeholder."""
    depths = sheet.numbers(columns)
    if len(np.unique(depths[~np.isnan(depths)])) > 1:
        raise not_pixels(sheet.path, "3-D points")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def read_sheet(path: Path, is_header: HeaderTest, implied: ImpliedHeader | None = None) -> Sheet:
    text = read_text(path)
    found = find_header(text, is_header, implied)
    if found is None:
        raise InputError(f"{path} has no header row like the other files. Move it elsewhere.")
    return _sheet(path, as_file(text), *found)


def _sheet(path: Path, file: Iterable[str], separator: str, start: int, header: Row) -> Sheet:
    reader = _reader(file, separator)
    width, cells, lines = len(header), list[str](), list[int]()
    try:
        above = [row for row in islice(reader, max(start, 0)) if any(map(str.strip, row))]
        headings = [header, *above]  # They come again where files were joined.
        for row in reader:
            if not (len(row) > 2 and row[0].strip() and row[2].strip()) and _is_remark(row):
                continue
            if len(row) != width:
                if any(map(str.strip, row[width:])):
                    raise InputError(
                        f"{path}, line {reader.line_num} has more cells than its header. Remove "
                        "the extra ones, or use semicolons between cells that hold commas."
                    )
                # Short rows under a very wide header would make a small file fill the memory.
                require_total(path, len(cells) // 3)
                row = row[:width] + [""] * (width - len(row))
            if row not in headings:
                cells += row
                lines.append(reader.line_num)
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
    if all(map(_UNIT_CELL.fullmatch, cells[:width])):
        del cells[:width], lines[:1]
    while lines and _ends_in_summary(cells, width):
        del cells[-width:], lines[-1]
    return Sheet(path, separator, above, list(map(read_cell, header)), cells, lines)


def _is_remark(row: Row) -> bool:
    """Whether a row is blank, or a lone piece of text that names neither an image nor a frame."""
    cells = [cell for cell in map(str.strip, row) if cell]
    if len(cells) != 1:
        return not cells
    return not (cells[0].isdecimal() or split_suffix(cells[0].partition("#")[0])[1])


def _ends_in_summary(cells: list[str], width: int) -> bool:
    """Whether the last row is a total, or one of those that ImageJ's Summarize adds."""
    for column, cell in enumerate(cells[-width:][:2]):
        words = [one.strip().lower().rstrip(":") for one in cells[-2 * width :][column::width]]
        # On its own, "Max" is as likely to be an animal.
        if words[-1] in _SUMMARIES and (words[-1] != "max" or _SUMMARIES.issuperset(words)):
            return cells[column::width].count(cell) == 1
        if cell.strip() and not cell.strip().isdecimal():
            break
    return False


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def parse_numbers(
    cells: Sequence[str], place: Callable[[int], str], *, comma_is_decimal: bool
) -> np.ndarray:
    """Floats from text with either decimal mark. ``place`` names a cell's position for errors.

    ``comma_is_decimal`` says how to take "1,234" if no other cell settles it. If that or "1.234"
    would as well be one of the whole numbers around it, it is refused.
    """
    try:
        filled = [cell or "nan" for cell in cells] if "" in cells else cells
        values = np.fromiter(map(float, filled), np.float64, len(cells))
    except ValueError:
        values = _typed_numbers(cells, place, comma_is_decimal)
    marked = []
    for index, cell in enumerate(cells):
        if ("." in cell or "," in cell) and not np.isnan(values[index]):
            if not (_GROUPED.fullmatch(cell.strip()) and abs(values[index]) < 100):
                return values
            marked.append(index)
    if marked:
        largest = np.nanmax(np.abs(np.delete(values, marked)), initial=0)
        # They are fractions if the others are small too, or if their thousands would be far larger.
        if largest >= 10 and np.abs(values[marked]).max() < max(10, largest / 30):
            raise _unclear(place(marked[0]), cells[marked[0]].strip())
    return values


def without_thousands_marks(cells: list[str]) -> list[str]:
    """Cells that can only be whole numbers, with "1.046" or "1 046" as "1046"."""
    distinct = set(cells) - {""}
    grouped = {c: c.replace(match[1], "") for c in distinct if (match := _GROUPED.fullmatch(c))}
    # A program that writes three decimals writes them in every cell.
    if not grouped or all(cell.endswith((".000", ",000")) for cell in distinct):
        return cells
    return list(map(grouped.get, cells, cells))


def _typed_numbers(
    cells: Sequence[str], place: Callable[[int], str], comma_is_decimal: bool
) -> np.ndarray:
    cells = [cell.strip().replace("\u2212", "-") for cell in cells]
    decimal = _decimal_mark(cells, place, comma_is_decimal)
    grouping = "," if decimal == "." else "."
    values = np.empty(len(cells))
    for index, cell in enumerate(cells):
        try:
            if grouping in cell:
                raise ValueError
            values[index] = float(cell.replace(",", ".") or "nan")
        except ValueError:
            grouped = _GROUPED.fullmatch(cell)
            if grouped and grouped[1] != decimal:
                values[index] = float(cell.replace(grouped[1], "").replace(",", "."))
            elif cell.lower() in _BLANKS:
                values[index] = np.nan
            else:
                raise InputError(
                    f"{place(index)}: {cell[:40]!r} is not a number with {decimal!r} as its "
                    "decimal mark. Correct it, or leave the cell empty."
                ) from None
    return values


def _decimal_mark(cells: list[str], place: Callable[[int], str], comma_is_decimal: bool) -> str:
    unclear = None
    for index, cell in enumerate(cells):
        last = max(cell.rfind(","), cell.rfind("."))
        if last < 0 or not cell[last + 1 :][:1].isdigit():
            continue
        grouped = _GROUPED.fullmatch(cell)
        if not (grouped and grouped[1] == cell[last]):
            return cell[last]
        if unclear is None:
            unclear = index
        elif cell[last] not in cells[unclear]:
            comma_is_decimal = False
    if unclear is None or not any("," in cell for cell in cells):
        return "."
    if comma_is_decimal:
        return ","
    raise _unclear(place(unclear), cells[unclear])


def _unclear(place: str, cell: str) -> InputError:
    return InputError(
        f"{place}: {cell!r} could have a decimal mark or a thousands mark. Save the numbers "
        f"without thousands marks, or write a fraction as {cell}0."
    )


def read_cell(cell: str) -> str:
    """A name as it was before ``text_cell`` or a spreadsheet wrote it."""
    cell = cell.rstrip("\0").strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def text_cell(text: str) -> str:
    """A name that a spreadsheet will not run as a formula or split at its own separator."""
    text = f"'{text}" if _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def number_cells(values: Iterable[float | None]) -> list[str]:
    """Numbers in full, and empty cells for None and NaN."""
    return ["" if value is None or value != value else str(value) for value in values]
