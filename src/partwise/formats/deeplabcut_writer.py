"""Writing DeepLabCut's table, as CSV in flat memory or as HDF5."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from typing import IO

from partwise.data.labels import Instance, LabelledImage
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
    """What the header depends on, which is known only once every image has been seen.

    Attributes
    ----------
    given, found
        The individuals that were asked for, and any others that objects are named.
    most_objects, most_nameless
        In one image.
    """

    given: dict[str, None]
    found: dict[str, None] = field(default_factory=dict)
    most_objects: int = 1
    most_nameless: int = 0
    files: set[str | None] = field(default_factory=set)

    @property
    def by_identity(self) -> bool:
        return len(self.found) <= _MOST_INDIVIDUALS

    @property
    def individuals(self) -> list[str]:
        """An object without a name takes a column that was asked for, but never another's."""
        named = [*self.given, *(self.found if self.by_identity else ())]
        if self.most_objects == 1 and not named:
            return [""]
        lacking = max(self.most_objects - len(named), 0 if self.given else self.most_nameless)
        spare = (name for number in count(1) if (name := f"individual{number}") not in named)
        return [*named, *islice(spare, lacking)]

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
        if survey.individuals == [""]:
            del levels["individuals"]
        write_table(temporary, levels, _rows(output, spool, survey, len(coordinates)))


def _spool(output: WriteRequest, spool: IO[str]) -> _Survey:
    survey = _Survey(dict.fromkeys(output.individuals))
    for image in output.images:
        source, present = image.source, image.objects
        names = individuals_in(image, present)
        objects = list(zip(names, (_cells(one, output.predicted) for one in present), strict=True))
        survey.most_objects = max(survey.most_objects, len(objects))
        survey.most_nameless = max(survey.most_nameless, names.count(None))
        if survey.by_identity:
            survey.found |= {name: None for name in names if name and name not in survey.given}
        if len(survey.files) < 2:
            survey.files.add(None if source.frame is None else source.name)
        spool.write(json.dumps((source.name, source.frame, objects)) + "\n")
    spool.seek(0)
    return survey


def individuals_in(image: LabelledImage, objects: list[Instance]) -> list[str | None]:
    """Each object's individual. A specimen's ID is none, and a name counts once in an image."""
    taken, names = {None, "", image.specimen}, list[str | None]()
    for one in objects:
        names.append(None if one.identity in taken else one.identity)
        taken.add(one.identity)
    return names


def _cells(instance: Instance, predicted: bool) -> str:
    values = written_points(instance, predicted)[:, : 3 if predicted else 2]
    return ",".join(number_cells(values.ravel().tolist()))


def _rows(
    output: WriteRequest, spool: IO[str], survey: _Survey, coordinates: int
) -> Iterator[tuple[str | int, str]]:
    """Each row's index, and its numbers joined by commas."""
    slots = {name: slot for slot, name in enumerate(survey.individuals)}
    blank = "," * (len(output.skeleton) * coordinates - 1)
    order = sorted(slots, key=survey.found.__contains__)
    for name, frame, objects in map(json.loads, spool):
        cells = [blank] * len(slots)
        named = {one for one, _ in objects if one in slots and survey.by_identity}
        free = (one for one in order if one not in named)
        for identity, numbers in objects:
            cells[slots[identity if identity in named else next(free)]] = numbers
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
