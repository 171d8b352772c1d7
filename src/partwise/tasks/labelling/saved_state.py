"""What a restart should remember beyond the labels, in a hidden file beside them."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from partwise.data.labels import ImageSource, LabelledImage
from partwise.formats.common.documents import read_json
from partwise.formats.common.image_files import named_from
from partwise.formats.common.requests import well_formed
from partwise.support.files import text_file


@dataclass
class Origin:
    """The label file that the labels started from, as it was when it was last opened.

    Attributes
    ----------
    path
        From the folder of the labels.
    digests
        Of each of its labels, by the picture's name.
    """

    path: str
    category: str
    names: list[str] = field(default_factory=list)
    digests: dict[str, str] = field(default_factory=dict)


class SavedState:
    """The user's decisions that are not labels, and the history of the model's error.

    Attributes
    ----------
    confirmed
        The revisions of objects that were accepted again, unchanged, after the audit listed them.
    curve
        Mean held-out error in pixels, by the number of labelled images.
    copies
        The revisions of labels that came from ``origin`` and have not been edited since.
    renamed
        What each point of an opened file is called here, with None if it was removed. Empty
        until the points or edges are edited.
    """

    def __init__(self, labels_path: Path) -> None:
        folder = labels_path.parent
        self._path = folder / f".{labels_path.stem}.notes"
        with well_formed(self._path, "notes on labelling"):
            notes = read_json(self._path) if self._path.exists() else {}
            self.skipped = [
                ImageSource(name, folder / name, frame) for name, frame in notes.get("skipped", ())
            ]
            self.confirmed: set[str] = set(notes.get("confirmed", ()))
            self.curve = {int(count): float(error) for count, error in notes.get("curve", ())}
            # These describe the labels, so they lapse if those are deleted.
            notes = notes if labels_path.exists() else {}
            self.origin = Origin(**notes["origin"]) if notes.get("origin") else None
            self.copies: set[str] = set(notes.get("copies", ()))
            self.renamed: dict[str, str | None] = dict(notes.get("renamed", ()))

    def save(self) -> None:
        skipped = named_from(self._path.parent, map(LabelledImage, self.skipped))
        notes = {
            "skipped": [(image.source.name, image.source.frame) for image in skipped],
            "confirmed": sorted(self.confirmed),
            "curve": sorted(self.curve.items()),
            "origin": self.origin and asdict(self.origin),
            "copies": sorted(self.copies),
            "renamed": self.renamed,
        }
        with text_file(self._path) as file:
            json.dump(notes, file)
