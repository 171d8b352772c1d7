"""Writing DeepLabCut's table, on its own, in flat memory if it is CSV."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import IO

from partwise.data.labels import Instance, LabelledImage
from partwise.formats.common.arrays import written_points
from partwise.formats.common.requests import WriteRequest
from partwise.formats.common.spreadsheets import number_cells
from partwise.formats.deeplabcut.tables import SCORER, SINGLE, UNIQUE_PARTS, write_table
from partwise.support.files import scratch_file

#: With more identities than this they are specimens or broken tracks, not columns.
_MOST_INDIVIDUALS = 200


@dataclass
class Survey:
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
    unique_parts: dict[str, None] = field(default_factory=dict)

    def add(self, image: LabelledImage, names: list[str | None]) -> None:
        """Take in an image whose objects are those individuals."""
        self.most_objects = max(self.most_objects, len(names))
        self.unique_parts |= dict.fromkeys(unique_parts_of(image))
        self.most_nameless = max(self.most_nameless, names.count(None))
        if self.by_identity:
            self.found |= {name: None for name in names if name and name not in self.given}
        if len(self.files) < 2:
            self.files.add(None if image.source.frame is None else image.source.name)

    @property
    def by_identity(self) -> bool:
        return len(self.found) <= _MOST_INDIVIDUALS

    @property
    def individuals(self) -> list[str]:
        """An object without a name takes a column that was asked for, but never another's."""
        named = [*self.given, *(self.found if self.by_identity else ())]
        if self.most_objects == 1 and not (named or self.unique_parts):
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
    temporary = output.stage(output.path)
    with scratch_file(temporary.parent) as spool:
        survey = _spool(output, spool)
        owned = [(owner, part) for owner in survey.individuals for part in output.skeleton.names]
        owned += [(SINGLE, part) for part in survey.unique_parts]
        columns = [(*pair, coordinate) for pair in owned for coordinate in coordinates]
        write_table(temporary, scorer, columns, _rows(output, spool, survey, len(coordinates)))


def _spool(output: WriteRequest, spool: IO[str]) -> Survey:
    survey = Survey(dict.fromkeys(output.individuals))
    for image in output.images:
        source, present = image.source, image.objects
        if output.predicted and image.extra:
            image = replace(image, extra=None)
        survey.add(image, names := individuals_in(image, present))
        objects = list(zip(names, (_cells(one, output.predicted) for one in present), strict=True))
        spool.write(json.dumps((source.name, source.frame, objects, unique_parts_of(image))) + "\n")
    spool.seek(0)
    return survey


def holds_extra(key: str, value: object) -> bool:
    return key == UNIQUE_PARTS


def unique_parts_of(image: LabelledImage) -> dict[str, list[float]]:
    """The positions of the parts that belong to no animal."""
    parts = (image.extra or {}).get(UNIQUE_PARTS)
    return parts if isinstance(parts, dict) else {}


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
    output: WriteRequest, spool: IO[str], survey: Survey, coordinates: int
) -> Iterator[tuple[str | int, str]]:
    """Each row's index, and its numbers joined by commas."""
    slots = {name: slot for slot, name in enumerate(survey.individuals)}
    blank = "," * (len(output.skeleton) * coordinates - 1)
    order = sorted(slots, key=survey.found.__contains__)
    for name, frame, objects, unique in map(json.loads, spool):
        cells = [blank] * len(slots)
        named = {one for one, _ in objects if one in slots and survey.by_identity}
        free = (one for one in order if one not in named)
        for identity, numbers in objects:
            cells[slots[identity if identity in named else next(free)]] = numbers
        for part in survey.unique_parts:
            cells += number_cells(unique.get(part, (None, None)))
        if frame is not None:
            name = frame if survey.one_video and output.predicted else f"{name}#{frame}"
        yield name, ",".join(cells)
