"""What a restart should remember beyond the labels, in a hidden file beside them."""

import json
from pathlib import Path

from partwise.data.labels import ImageSource, LabelledImage
from partwise.formats.common.documents import read_json
from partwise.formats.common.image_files import named_from
from partwise.formats.common.requests import well_formed
from partwise.support.files import text_file

_FILE_NAME = ".partwise-labels.notes"


class SavedState:
    """The user's decisions that are not labels, and the history of the model's error.

    Attributes
    ----------
    confirmed
        The revisions of labels that were accepted again, unchanged, after the audit listed them.
    curve
        Mean held-out error in pixels, by the number of labelled images.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / _FILE_NAME
        with well_formed(self._path, "notes on labelling"):
            notes = read_json(self._path) if self._path.exists() else {}
            self.skipped = [
                ImageSource(name, folder / name, frame) for name, frame in notes.get("skipped", ())
            ]
            self.confirmed: set[str] = set(notes.get("confirmed", ()))
            self.curve = {int(count): float(error) for count, error in notes.get("curve", ())}

    def save(self) -> None:
        skipped = named_from(self._path.parent, map(LabelledImage, self.skipped))
        notes = {
            "skipped": [(image.source.name, image.source.frame) for image in skipped],
            "confirmed": sorted(self.confirmed),
            "curve": sorted(self.curve.items()),
        }
        with text_file(self._path) as file:
            json.dump(notes, file)
