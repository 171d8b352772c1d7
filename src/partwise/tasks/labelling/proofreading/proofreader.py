"""Correcting a video's tracks. Each step is saved at once, and can be undone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import count
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.pose import DOUBTFUL
from partwise.data.provenance import sources_of
from partwise.formats import output_format, write_predictions
from partwise.formats.common.image_files import named_from
from partwise.formats.common.output_files import check_labels_output
from partwise.formats.common.registry import FORMATS, Holds
from partwise.support.errors import InputError, listing
from partwise.support.outputs import Guard, OccupiedError, Source
from partwise.tasks.labelling.active_learning import format_like
from partwise.tasks.labelling.catalogue import Catalogue
from partwise.tasks.labelling.decisions import Decisions, as_label
from partwise.tasks.labelling.proofreading.doubts import DoubtfulPlace, Place, find_doubts
from partwise.tasks.labelling.proofreading.edits import Edit, EditLog, as_instances, as_objects
from partwise.tasks.labelling.proofreading.tracks import Tracks
from partwise.tasks.labelling.results import numbered
from partwise.tasks.labelling.store import ConflictError, revision_of_objects
from partwise.tasks.prediction.destinations import MAX_SAVED_FRAMES


class Proofreader:
    """The tracks of one video, with the corrections so far. Threads may share one.

    A step that is given a ``version`` raises `ConflictError` if another has been made since.

    Attributes
    ----------
    doubts
        The places that deserve a look and have not had one, in order of time.
    version
        Rises with every step.
    format
        That of the file which was opened, if it can be written.
    """

    def __init__(self, given: Labels, pictures: Catalogue, decisions: Decisions) -> None:
        decisions.start_with(given.skeleton)
        if decisions.labels.skeleton.names != given.skeleton.names:
            raise InputError(
                f"{given.origin} tracks {listing(given.skeleton.names)}, but the labels have "
                f"{listing(decisions.labels.skeleton.names)}. Leave the labels out."
            )
        self._given, self._pictures, self._decisions = given, pictures, decisions
        self._original = Tracks.of(given)
        self._log = EditLog(decisions.path.parent, self._original)
        self.format, self.version = format_like(given), 0
        self._undone: list[Edit] = []
        self.tracks = self._replayed(self._log.edits)
        self._found = find_doubts(self.tracks)
        self._show(self.tracks)

    @property
    def steps(self) -> int:
        """How many can be undone."""
        return len(self._log.edits)

    @property
    def undone(self) -> int:
        """How many can be made again."""
        return len(self._undone)

    @property
    def changes(self) -> int:
        """How many of the steps altered the tracks."""
        return len(self._log.changes)

    @property
    def saved(self) -> Path | None:
        """The file that holds the tracks as they are now, if one does."""
        name, digest = self._log.exported or ("", "")
        path = self._decisions.path.parent / name
        return path if digest == self._log.digest and path.exists() else None

    def doubts_at(self, frame: int) -> list[DoubtfulPlace]:
        """Those that include ``frame``, the worst first."""
        here = (doubt for doubt in self.doubts if doubt.start <= frame < doubt.stop)
        return sorted(here, key=lambda doubt: -doubt.score)

    def swap(self, frame: int, first: str, second: str, version: int | None = None) -> None:
        """Exchange two identities from ``frame`` to the end."""
        if first == second or not {first, second} <= set(self.tracks.names):
            raise InputError(f"Name two of the tracks to swap: {listing(self.tracks.names)}.")
        # Jumps and trades are looked for anew, so they go only if the swap has mended them.
        both = {self.tracks.names.index(first), self.tracks.names.index(second)}
        settled = [
            doubt.place
            for doubt in self.doubts_at(frame)
            if doubt.kind in ("identity", "contact") and both.issuperset(doubt.tracks)
        ]
        self._add(Edit("swap", frame, [first, second], checked=settled), version)

    def rename(self, old: str | None, new: str, version: int | None = None) -> None:
        """Give a track another name throughout."""
        if old not in self.tracks.names or new in self.tracks.names or not new.strip():
            raise InputError(f"Cannot rename {old} to {new!r}. Give a name that no track has.")
        self._add(Edit("rename", 0, [old, new]), version)

    def correct(self, frame: int, objects: Sequence[Instance], version: int | None = None) -> None:
        """Put ``objects`` in the place of a frame's. They also become its label for training.

        Points whose confidence is still in doubt stay so in the tracks, and are not labelled.
        """
        labels = [_as_corrected(one, len(self._given.skeleton)) for one in objects]
        if not all(one.located.any() for one in labels):
            raise InputError("An object has no points placed. Place some, or remove it.")
        names = [one.identity for one in labels]
        if len(set(names)) < len(names) or (None in names and None not in self.tracks.names):
            raise InputError("Each object in a frame needs a name of its own. Name them.")
        with self._decisions.lock:
            earlier = self._decisions.get(self._source(frame))
            before = as_objects(earlier.objects if earlier else [])
            self._add(Edit("correct", frame, objects=as_objects(labels), earlier=before), version)

    def check(self, doubt: Place, version: int | None = None) -> None:
        """Note that a doubtful place is right as it is."""
        if found := next((one for one in self.doubts if one.place == doubt), None):
            self._add(Edit("check", found.frame, checked=[doubt]), version)

    def undo(self, version: int | None = None) -> int:
        """Take back the latest step, and return its frame."""
        with self._decisions.lock:
            self._require(version)
            if not self._log.edits:
                raise InputError("There is nothing to undo.")
            *edits, last = self._log.edits
            tracks = self._replayed(edits)
            if last.kind == "correct":
                self._label(last.frame, as_instances(last.earlier))
            self._commit(edits, tracks, last)
            self._undone.append(last)
            return last.frame

    def redo(self, version: int | None = None) -> int:
        """Make the step that was last undone again, and return its frame."""
        with self._decisions.lock:
            if not self._undone:
                raise InputError("There is nothing to redo.")
            *rest, last = self._undone
            self._add(last, version)
            self._undone = rest
            return last.frame

    def save(self, format: str | None = None) -> Path:
        """Write the corrected tracks to a new file beside the labels, and return its path."""
        folder = self._decisions.path.parent
        format = output_format(folder, format or self.format)
        if Holds.FRAMES not in FORMATS[format].holds and len(self._given) > MAX_SAVED_FRAMES:
            raise InputError(
                f"{FORMATS[format].title} would need each of the {len(self._given):,} frames as "
                f"an image file, and the limit is {MAX_SAVED_FRAMES:,}. Choose another format."
            )
        with self._decisions.lock:
            self._decisions.refresh()
            tracks, digest = self.tracks, self._log.digest
        given, video = Path(self._given.origin), replace(self._pictures[0], frame=None)
        guard = Guard(inputs=[given, video.path])
        sources = sources_of([video]) | {Source(str(given.resolve()))}
        for run in count(1):
            path = numbered(folder, f"{given.stem}-corrected", format, run)
            try:
                check_labels_output(path, format, guard, sources, predicted=True)
            except OccupiedError:
                continue
            break
        (named,) = named_from(path.parent, [LabelledImage(video)])
        write_predictions(
            path,
            self._given.skeleton,
            self._rows(tracks),
            individuals=[name for n in np.unique(tracks.track) if (name := tracks.names[n])],
            format=format,
            guard=guard,
            sources=sources,
            provenance={"video": named.source.name},
        )
        with self._decisions.lock:
            self._log.save(self._log.edits, (path.relative_to(folder).as_posix(), digest))
        return path

    def _add(self, edit: Edit, version: int | None) -> None:
        with self._decisions.lock:
            self._require(version)
            self._source(edit.frame)
            if edit.kind == "correct":
                self._label(edit.frame, _for_training(as_instances(edit.objects)))
            self._commit([*self._log.edits, edit], edit.applied(self.tracks), edit)
            self._undone = []

    def _commit(self, edits: list[Edit], tracks: Tracks, step: Edit) -> None:
        self._log.save(edits, self._log.exported)
        if step.kind in ("swap", "rename"):
            self._rename_labels(tracks)
        self._show(tracks)
        self.version += 1

    def _show(self, tracks: Tracks) -> None:
        if tracks is not self.tracks:
            self.tracks, self._found = tracks, find_doubts(tracks)
        checked = {tuple(place) for edit in self._log.edits for place in edit.checked}
        self.doubts = [doubt for doubt in self._found if doubt.place not in checked]

    def _replayed(self, edits: list[Edit]) -> Tracks:
        return reduce(lambda tracks, edit: edit.applied(tracks), edits, self._original)

    def _label(self, frame: int, objects: list[Instance]) -> None:
        source, size = self._source(frame), self._given.images[0].size
        image = self._decisions.get(source) or LabelledImage(source, size=size)
        self._decisions.restore(source, replace(image, instances=objects) if objects else None)

    def _rename_labels(self, tracks: Tracks) -> None:
        """Give the labels that corrections made the names that their objects have now."""
        for frame in {edit.frame for edit in self._log.edits if edit.kind == "correct"}:
            image = self._decisions.get(self._source(frame))
            objects = _for_training(tracks.objects(frame))
            if image and revision_of_objects(image.objects) != revision_of_objects(objects):
                self._label(frame, objects)

    def _rows(self, tracks: Tracks) -> Iterator[LabelledImage]:
        listed = {image.source.frame or 0: image for image in self._given}
        size = self._given.images[0].size
        for frame in sorted({*listed, *np.unique(tracks.frame).tolist()}):
            image = listed.get(frame) or LabelledImage(self._source(frame), size=size)
            yield replace(image, instances=tracks.objects(frame))

    def _require(self, version: int | None) -> None:
        self._decisions.refresh()
        if version not in (None, self.version):
            raise ConflictError("Another tab has changed the tracks. Look at them again.")

    def _source(self, frame: int) -> ImageSource:
        if not 0 <= frame < len(self._pictures):
            raise InputError(f"There is no frame {frame}. Use 0 to {len(self._pictures) - 1}.")
        return self._pictures[frame]


def _as_corrected(one: Instance, points: int) -> Instance:
    """A person's object, in which only the points that nobody vouched for keep a confidence."""
    label = as_label(replace(one, confidence=None), points)
    if one.confidence is None or not (one.confidence[label.visible] < DOUBTFUL).any():
        return label
    confidence = np.where(one.confidence < DOUBTFUL, one.confidence, 1) * label.visible
    return replace(label, confidence=confidence)


def _for_training(objects: list[Instance]) -> list[Instance]:
    labels = []
    for one in objects:
        unsure = one.visible & (False if one.confidence is None else one.confidence < DOUBTFUL)
        xy = np.where(unsure[:, None], np.nan, one.xy)
        labels.append(Instance(xy, one.visible & ~unsure, identity=one.identity))
    return [one for one in labels if one.located.any()]
