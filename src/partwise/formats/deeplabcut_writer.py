"""Writing DeepLabCut's table, as CSV in flat memory or as HDF5."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from partwise.data.labels import Instance
from partwise.formats.common.arrays import written_points
from partwise.formats.common.requests import WriteRequest
from partwise.formats.common.spreadsheets import number_cells, text_cell
from partwise.support.files import scratch_file, text_file

HDF_SUFFIXES = (".h5", ".hdf5")
SCORER = "partwise"

#: With more identities than this they are specimens or broken tracks, not columns.
_MOST_INDIVIDUALS = 200


@dataclass
class _Survey:
    """What the header depends on, which is known only once every image has been seen."""

    most_objects: int
    identities: dict[str | None, None] = field(default_factory=dict)
    files: set[str | None] = field(default_factory=set)

    @property
    def by_identity(self) -> bool:
        return None not in self.identities and len(self.identities) <= _MOST_INDIVIDUALS

    @property
    def individuals(self) -> list[str]:
        if self.most_objects == 1:
            return [""]
        named = [str(name) for name in self.identities] if self.by_identity else []
        spare = (f"individual{number}" for number in range(1, 2 * self.most_objects + 1))
        return [*named, *(n for n in spare if n not in named)][: max(self.most_objects, len(named))]

    @property
    def one_video(self) -> bool:
        return len(self.files) == 1 and None not in self.files


def write(output: WriteRequest) -> None:
    coordinates = ("x", "y", "likelihood") if output.predicted else ("x", "y")
    prefix, _, scorer = output.path.stem.partition("_")
    scorer = scorer if prefix == "CollectedData" and scorer else SCORER
    if output.path.suffix.lower() in HDF_SUFFIXES:
        from partwise.formats.hdf import write_frame as write_table
    else:
        write_table = _write_csv
    temporary = output.stage(output.path)
    with scratch_file(temporary.parent) as spool:
        survey = _spool(output, spool)
        columns = [
            (scorer, individual, part, coordinate)
            for individual in survey.individuals
            for part in output.skeleton.names
            for coordinate in coordinates
        ]
        headings = "scorer", "individuals", "bodyparts", "coords"
        levels = dict(zip(headings, zip(*columns, strict=True), strict=True))
        if survey.most_objects == 1:
            del levels["individuals"]
        write_table(temporary, levels, _rows(output, spool, survey, len(coordinates)))


def _spool(output: WriteRequest, spool: IO[str]) -> _Survey:
    survey = _Survey(max(output.individuals, 1))
    for image in output.images:
        source = image.source
        objects = [(one.identity, _cells(one, output.predicted)) for one in image.objects]
        survey.most_objects = max(survey.most_objects, len(objects))
        if survey.by_identity:
            identities = dict.fromkeys(identity for identity, _ in objects)
            survey.identities |= identities if len(identities) == len(objects) else {None: None}
        if len(survey.files) < 2:
            survey.files.add(None if source.frame is None else source.name)
        spool.write(json.dumps((source.name, source.frame, objects)) + "\n")
    spool.seek(0)
    return survey


def _cells(instance: Instance, predicted: bool) -> str:
    values = written_points(instance, predicted)[:, : 3 if predicted else 2]
    return ",".join(number_cells(values.ravel().tolist()))


def _rows(
    output: WriteRequest, spool: IO[str], survey: _Survey, coordinates: int
) -> Iterator[tuple[str | int, str]]:
    """Each row's index, and its numbers joined by commas."""
    slots = {name: slot for slot, name in enumerate(survey.individuals)}
    blank = "," * (len(output.skeleton) * coordinates - 1)
    by_identity = survey.by_identity and len(slots) > 1
    for name, frame, objects in map(json.loads, spool):
        cells = [blank] * len(slots)
        for order, (identity, numbers) in enumerate(objects):
            cells[slots[identity] if by_identity else order] = numbers
        if frame is not None:
            name = frame if survey.one_video and output.predicted else f"{name}#{frame}"
        yield name, ",".join(cells)


def _write_csv(
    path: Path, levels: dict[str, tuple[str, ...]], rows: Iterator[tuple[str | int, str]]
) -> None:
    with text_file(path) as file:
        for level, cells in levels.items():
            file.write(",".join([level, *map(text_cell, cells)]) + "\n")
        file.writelines(f"{text_cell(str(index))},{numbers}\n" for index, numbers in rows)
