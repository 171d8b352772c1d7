"""The corrections made to one file of tracks, kept in order so that a restart replays them."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from partwise.data.labels import Instance
from partwise.formats.common.documents import read_json
from partwise.formats.common.requests import well_formed
from partwise.support.files import text_file
from partwise.tasks.labelling.proofreading.doubts import Place
from partwise.tasks.labelling.proofreading.tracks import Tracks

Objects = list[dict[str, Any]]


@dataclass(frozen=True)
class Edit:
    """One step.

    Attributes
    ----------
    names
        The two that are swapped, or a track's old and new name.
    objects
        A corrected frame's.
    earlier
        The label that the frame had before, to go back to.
    checked
        The doubtful places that the step settles.
    """

    kind: Literal["swap", "rename", "correct", "check"]
    frame: int
    names: list[Any] = field(default_factory=list)
    objects: Objects = field(default_factory=list)
    earlier: Objects = field(default_factory=list)
    checked: list[Place] = field(default_factory=list)

    def applied(self, tracks: Tracks) -> Tracks:
        if self.kind == "swap":
            return tracks.swapped(self.frame, *self.names)
        if self.kind == "rename":
            return tracks.renamed(*self.names)
        if self.kind == "correct":
            return tracks.corrected(self.frame, as_instances(self.objects))
        return tracks


class EditLog:
    """In a hidden file named after the tracks' content, so that other tracks never get them.

    Attributes
    ----------
    exported
        The file that the tracks were last saved in, and a digest of the changes it holds.
    """

    def __init__(self, folder: Path, tracks: Tracks) -> None:
        content = hashlib.sha256(ascii(tracks.names).encode())
        for column in (tracks.frame, tracks.track, np.nan_to_num(tracks.xy)):
            content.update(column.tobytes())
        self._path = folder / f".partwise-tracks-{content.hexdigest()[:16]}.notes"
        with well_formed(self._path, "notes on proofreading"):
            notes = read_json(self._path) if self._path.exists() else {}
            self.edits = [Edit(**edit) for edit in notes.get("edits", ())]
            self.exported: tuple[str, str] | None = notes.get("exported")

    @property
    def changes(self) -> list[Edit]:
        """The steps that alter the tracks."""
        return [edit for edit in self.edits if edit.kind != "check"]

    @property
    def digest(self) -> str:
        steps = [(edit.kind, edit.frame, edit.names, edit.objects) for edit in self.changes]
        return hashlib.sha256(json.dumps(steps).encode()).hexdigest()[:16]

    def save(self, edits: list[Edit], exported: tuple[str, str] | None) -> None:
        with text_file(self._path) as file:
            json.dump({"edits": list(map(asdict, edits)), "exported": exported}, file)
        self.edits, self.exported = edits, exported


def as_objects(instances: list[Instance]) -> Objects:
    return [
        {
            "xy": one.xy.tolist(),
            "visible": one.visible.tolist(),
            "identity": one.identity,
            "confidence": None if one.confidence is None else one.confidence.tolist(),
        }
        for one in instances
    ]


def as_instances(objects: Objects) -> list[Instance]:
    return [Instance(**one) for one in objects]
